from __future__ import annotations

from nnetkit.cli.features._utterances import SpeakerOptions, map_features, matrix_source
from nnetkit.cli.tool import tool
from nnetkit.features.transforms import transform
from nnetkit.io.holders import MATRIX


@tool(
    usage="<transform-rspecifier|rxfilename> <features-rspecifier> <features-wspecifier>",
    example="transform-feats final.mat ark:- ark:-",
    arguments=3,
    options=[SpeakerOptions],
)
def main(arguments: list[str], options: SpeakerOptions) -> None:
    """Multiply each frame by a matrix, whose extra last column, if any, is an offset."""
    with matrix_source(arguments[0], MATRIX, options.utt2spk) as matrix_of:
        map_features(arguments, lambda key, features: transform(features, matrix_of(key)))
