from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.cli.train._objectives import ObjectiveOptions
from nnetkit.cli.train._scoring import ProbOptions, log_overall, scores_of
from nnetkit.nnet.collapse import collapse
from nnetkit.nnet.loading import load_model
from nnetkit.train.egs.formats import EXAMPLE
from nnetkit.train.objectives.frames import FrameObjective


@dataclass
class Options(ProbOptions):
    compute_accuracy: bool = option(True, "Also log how often the best class is the label")
    compute_per_dim_accuracy: bool = option(False, "Also log that for each class; -1 if unseen")
    collapse_model: bool = option(True, "First merge consecutive affine layers, to save time")


@tool(
    usage="<model> <egs-rspecifier>",
    example="nnet-compute-prob final.raw 'ark:nnet-merge-egs --minibatch-size=1:64 "
    "ark:valid.egs ark:- |'",
    arguments=2,
    options=[ObjectiveOptions, Options],
    kaldi_name="nnet3-compute-prob",
)
def main(arguments: list[str], kind: ObjectiveOptions, options: Options) -> None:
    """Log a network's objective and accuracy on examples."""
    nnet = load_model(arguments[0]).nnet
    if options.collapse_model:
        collapse(nnet)
    frames = FrameObjective(nnet, options.compute_accuracy)
    objective = frames if kind.objective == "frames" else kind.make(nnet)
    for name, score in scores_of(nnet, objective, arguments[1], EXAMPLE, options).items():
        what = "log-likelihood" if frames.is_linear(name) else "objective"
        log_overall(main.kaldi_name, what, name, score, score.weight)
    for name, (right, seen) in frames.correct.items():
        total = float(seen.sum())
        log_overall(main.kaldi_name, "accuracy", name, f"{right.sum() / (total or 1):g}", total)
        if options.compute_per_dim_accuracy:
            shares = np.divide(right, seen, out=np.full(len(seen), -1.0), where=seen != 0)
            listed = " ".join(f"{each:g}" for each in shares)
            log_overall(main.kaldi_name, "per-dim accuracy vector", name, f"[ {listed} ]", total)
