from __future__ import annotations

from nnetkit.cli.tool import tool
from nnetkit.cli.train._regrouping import SubsetOptions, subset_examples
from nnetkit.train.egs.formats import EXAMPLE


@tool(
    usage="<egs-rspecifier> <egs-wspecifier>",
    example="nnet-subset-egs --n=300 ark:egs.ark ark:-",
    arguments=2,
    options=[SubsetOptions],
    kaldi_name="nnet3-subset-egs",
)
def main(arguments: list[str], options: SubsetOptions) -> None:
    """Keep a random subset of training examples."""
    subset_examples(arguments, EXAMPLE, options)
