from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.cli.features._utterances import map_features
from nnetkit.cli.tool import tool
from nnetkit.features.transforms import DeltaOptions, Deltas


@dataclass
class Options(DeltaOptions):
    truncate: int = option(0, "Keep only this many of the input's columns; 0 keeps all")


@tool(
    usage="<features-rspecifier> <features-wspecifier>",
    example="add-deltas --delta-order=2 ark:feats.ark ark:-",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Append time derivatives to features."""
    deltas = Deltas(options)

    def extended(_: str, features: FloatArray) -> FloatArray:
        if not 0 <= options.truncate <= features.shape[1]:
            raise NnetkitError(
                f"cannot keep --truncate={options.truncate} of {features.shape[1]} columns"
            )
        return deltas(features[:, : options.truncate or None])

    map_features(arguments, extended, may_be_empty=True)
