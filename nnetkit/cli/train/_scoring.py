"""What the tools that score and combine models share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, located
from nnetkit.base.options import option
from nnetkit.base.threads import ThreadOptions, use_threads
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.tables import TableReader
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.network import Nnet
from nnetkit.runtime.backends import GpuOptions
from nnetkit.train.egs.example import Example
from nnetkit.train.evaluation import evaluate
from nnetkit.train.objectives.objective import Objective, Score
from nnetkit.train.runner import Runner, RunOptions


@dataclass
class ProbOptions(ThreadOptions, RunOptions):
    batchnorm_test_mode: bool = option(True, "Use batch norm's stored statistics")
    dropout_test_mode: bool = option(True, "Switch dropout off")
    debug_computation: bool = option(False, "The same as --computation.debug")


@dataclass
class CombineOptions(ThreadOptions, GpuOptions):
    binary: bool = option(True, "Write the model in binary")
    max_objective_evaluations: int = option(30, "Score about this many averages at most")
    batchnorm_test_mode: bool = option(False, "Use batch norm's stored statistics while scoring")
    dropout_test_mode: bool = option(True, "Switch dropout off while scoring")


def scores_of(
    nnet: Nnet,
    objective: Objective,
    rspecifier: str,
    holder: ObjectHolder[Example],
    options: ProbOptions,
) -> dict[str, Score]:
    options.computation.debug |= options.debug_computation
    modes = options.batchnorm_test_mode, options.dropout_test_mode
    with use_threads(options.num_threads), TableReader(rspecifier, holder) as reader:
        runner = Runner(nnet, options, stores_plans=True)
        totals = evaluate(runner, objective, log.progress(reader, "eg"), *modes)
    if not any(score.weight for score in totals.scores.values()):
        raise NnetkitError(f"{reader.name} has no frames that could be scored")
    if totals.skipped:
        log.warn(f"{len(totals.skipped)} minibatches with NaN or infinity are left out")
    return totals.scores


def log_overall(kaldi_name: str, what: str, output: str, value: object, frames: float) -> None:
    """Kaldi's scripts make accuracy.report from this line.

    They find it by the program, the function and the source file that write it in Kaldi.
    """
    log.info(
        f"Overall {what} for '{output}' is {value} per frame, over {frames:g} frames.",
        origin=f"{kaldi_name}[nnetkit]:PrintTotalStats():nnet-diagnostics.cc:0",
    )


def combine_models(
    arguments: list[str],
    objective_for: Callable[[Nnet], Objective],
    holder: ObjectHolder[Example],
    options: CombineOptions,
) -> None:
    """`arguments` are the models, the examples and the output."""
    from nnetkit.train.combining import combine  # it loads LF-MMI, which scoring may not need

    if options.max_objective_evaluations < 1:
        raise UsageError("--max-objective-evaluations must be at least 1")
    first, *others, rspecifier, output = arguments
    model = load_model(first)
    with TableReader(rspecifier, holder) as reader:
        minibatches = list(reader)
    if not minibatches:
        raise NnetkitError(f"{reader.name} has no examples")
    nnets = chain([model.nnet], (load_model(name).nnet for name in others))
    stride = -(-(1 + len(others)) // options.max_objective_evaluations)
    modes = options.batchnorm_test_mode, options.dropout_test_mode
    running = RunOptions(options.use_gpu)
    running.backend_name()
    with use_threads(options.num_threads), located("combining"):
        model.nnet = combine(nnets, objective_for, minibatches, stride, *modes, running)
    save_model(model, output, options.binary)
