from __future__ import annotations

from nnetkit.cli.tool import tool
from nnetkit.cli.train._regrouping import MergeOptions, merge_examples
from nnetkit.train.egs.formats import CHAIN_EXAMPLE


@tool(
    usage="<egs-rspecifier> <egs-wspecifier>",
    example="nnet-chain-merge-egs --minibatch-size=1:64 ark:egs.ark ark:-",
    arguments=2,
    options=[lambda: MergeOptions("1:64")],
    kaldi_name="nnet3-chain-merge-egs",
)
def main(arguments: list[str], options: MergeOptions) -> None:
    """Merge chain examples of the same shape into minibatches."""
    merge_examples(arguments, CHAIN_EXAMPLE, options)
