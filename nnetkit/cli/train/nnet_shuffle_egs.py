from __future__ import annotations

from nnetkit.cli.tool import tool
from nnetkit.cli.train._regrouping import ShuffleOptions, shuffle_examples
from nnetkit.train.egs.formats import EXAMPLE


@tool(
    usage="<egs-rspecifier> <egs-wspecifier>",
    example="nnet-shuffle-egs --srand=1 --buffer-size=5000 ark:egs.ark ark:-",
    arguments=2,
    options=[ShuffleOptions],
    kaldi_name="nnet3-shuffle-egs",
)
def main(arguments: list[str], options: ShuffleOptions) -> None:
    """Put training examples in random order."""
    shuffle_examples(arguments, EXAMPLE, options)
