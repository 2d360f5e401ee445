from __future__ import annotations

from nnetkit.cli.features._utterances import map_features
from nnetkit.cli.tool import tool
from nnetkit.features.transforms import SpliceOptions, splice


@tool(
    usage="<features-rspecifier> <features-wspecifier>",
    example="splice-feats --left-context=3 --right-context=3 scp:feats.scp ark:-",
    arguments=2,
    options=[SpliceOptions],
)
def main(arguments: list[str], options: SpliceOptions) -> None:
    """Join each frame with its neighbours."""
    options.check()
    map_features(arguments, lambda _, features: splice(features, options), may_be_empty=True)
