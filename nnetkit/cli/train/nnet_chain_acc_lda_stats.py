from __future__ import annotations

from nnetkit.cli.tool import tool
from nnetkit.cli.train._lda import LdaOptions, accumulate_lda_stats
from nnetkit.train.egs.formats import CHAIN_EXAMPLE


@tool(
    usage="<model> <egs-rspecifier> <stats-out>",
    example="nnet-chain-acc-lda-stats init.raw ark:1.cegs 1.lda_stats",
    arguments=3,
    options=[LdaOptions],
    kaldi_name="nnet3-chain-acc-lda-stats",
)
def main(arguments: list[str], options: LdaOptions) -> None:
    """Sum a network's output by the class in chain examples, for nnet-get-feature-transform."""
    accumulate_lda_stats(arguments, CHAIN_EXAMPLE, options)
