from __future__ import annotations

from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.cli.train._objectives import chain_objectives
from nnetkit.cli.train._scoring import CombineOptions, combine_models
from nnetkit.train.egs.formats import CHAIN_EXAMPLE
from nnetkit.train.objectives.chain import ChainOptions


@tool(
    usage="<denominator-fst> <newest-model> [<older-model> ...] <egs-rspecifier> <model-out>",
    example="nnet-chain-combine den.fst 9.raw 8.raw 7.raw ark:combine.cegs final.raw",
    arguments=(4, ANY_NUMBER),
    options=[ChainOptions, CombineOptions],
    kaldi_name="nnet3-chain-combine",
)
def main(arguments: list[str], chain: ChainOptions, options: CombineOptions) -> None:
    """Average as many of the newest models as scores best with LF-MMI.

    The statistics of batch norm are then computed anew on the examples.
    """
    combine_models(arguments[1:], chain_objectives(arguments[0], chain), CHAIN_EXAMPLE, options)
