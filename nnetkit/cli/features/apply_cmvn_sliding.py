from __future__ import annotations

from nnetkit.cli.features._utterances import map_features
from nnetkit.cli.tool import tool
from nnetkit.features.windowed_cmvn import SlidingCmvnOptions, sliding_cmvn


@tool(
    usage="<features-rspecifier> <features-wspecifier>",
    example="apply-cmvn-sliding --center=true --cmn-window=300 scp:feats.scp ark:-",
    arguments=2,
    options=[SlidingCmvnOptions],
)
def main(arguments: list[str], options: SlidingCmvnOptions) -> None:
    """Normalize each frame by a window around it or before it."""
    options.check()
    map_features(arguments, lambda key, features: sliding_cmvn(features, options, key))
