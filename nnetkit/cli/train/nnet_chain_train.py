from __future__ import annotations

from nnetkit.cli.tool import tool
from nnetkit.cli.train._objectives import chain_objectives
from nnetkit.cli.train._training import TrainToolOptions, train
from nnetkit.nnet.loading import load_model
from nnetkit.train.egs.formats import CHAIN_EXAMPLE
from nnetkit.train.objectives.chain import ChainOptions
from nnetkit.train.trainer import TrainOptions


@tool(
    usage="<model-in> <denominator-fst> <egs-rspecifier> <model-out>",
    example="nnet-chain-train --xent-regularize=0.1 1.raw den.fst "
    "'ark:nnet-chain-merge-egs ark:1.cegs ark:- |' 2.raw",
    arguments=4,
    options=[ChainOptions, TrainOptions, TrainToolOptions],
    kaldi_name="nnet3-chain-train",
)
def main(
    arguments: list[str], chain: ChainOptions, options: TrainOptions, job: TrainToolOptions
) -> None:
    """Train a network with LF-MMI, in one pass over chain minibatches."""
    model = load_model(arguments[0])
    objective = chain_objectives(arguments[1], chain)(model.nnet)
    train(model, objective, CHAIN_EXAMPLE, arguments, options, job)
