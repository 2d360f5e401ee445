from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.options import ignored_option
from nnetkit.cli.tool import tool
from nnetkit.cli.train._objectives import chain_objectives
from nnetkit.cli.train._scoring import ProbOptions, log_overall, scores_of
from nnetkit.nnet.loading import load_model
from nnetkit.train.egs.formats import CHAIN_EXAMPLE
from nnetkit.train.objectives.chain import ChainOptions


@dataclass
class Options(ProbOptions):
    compute_accuracy: bool = ignored_option(True, "Kaldi ignores it too")
    compute_per_dim_accuracy: bool = ignored_option(False, "Kaldi ignores it too")


@tool(
    usage="<model> <denominator-fst> <egs-rspecifier>",
    example="nnet-chain-compute-prob final.mdl den.fst ark:valid.cegs",
    arguments=3,
    options=[ChainOptions, Options],
    kaldi_name="nnet3-chain-compute-prob",
)
def main(arguments: list[str], chain: ChainOptions, options: Options) -> None:
    """Log a network's LF-MMI objective on chain examples."""
    nnet = load_model(arguments[0]).nnet
    objective = chain_objectives(arguments[1], chain)(nnet)
    for name, score in scores_of(nnet, objective, arguments[2], CHAIN_EXAMPLE, options).items():
        log_overall(main.kaldi_name, "log-probability", name, score, score.weight)
