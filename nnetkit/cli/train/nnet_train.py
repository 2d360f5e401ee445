from __future__ import annotations

from nnetkit.cli.tool import tool
from nnetkit.cli.train._objectives import ObjectiveOptions
from nnetkit.cli.train._training import TrainToolOptions, train
from nnetkit.nnet.loading import load_model
from nnetkit.train.egs.formats import EXAMPLE
from nnetkit.train.trainer import TrainOptions


@tool(
    usage="<model-in> <egs-rspecifier> <model-out>",
    example="nnet-train 1.raw 'ark:nnet-merge-egs ark:1.egs ark:- |' 2.raw",
    arguments=3,
    options=[ObjectiveOptions, TrainOptions, TrainToolOptions],
    kaldi_name="nnet3-train",
)
def main(
    arguments: list[str], kind: ObjectiveOptions, options: TrainOptions, job: TrainToolOptions
) -> None:
    """Train a network with one pass over minibatches, as nnet-merge-egs makes them."""
    model = load_model(arguments[0])
    train(model, kind.make(model.nnet), EXAMPLE, arguments, options, job)
