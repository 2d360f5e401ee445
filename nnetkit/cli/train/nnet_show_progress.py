from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, located
from nnetkit.base.options import ignored_option, option
from nnetkit.base.threads import ThreadOptions, use_threads
from nnetkit.cli.tool import tool
from nnetkit.io.files import input_name
from nnetkit.io.tables import TableReader
from nnetkit.nnet.loading import load_model
from nnetkit.nnet.network import Nnet
from nnetkit.report.info import network_info
from nnetkit.train.egs.formats import EXAMPLE
from nnetkit.train.progress import objective_slopes, parameter_norms, weighted_sum
from nnetkit.train.runner import RunOptions

_SEE_COMPUTE_PROB = "nnet-compute-prob gives the accuracy"


@dataclass
class Options(ThreadOptions, RunOptions):
    num_segments: int = option(1, "With examples: at how many points the gradient is taken")
    debug_computation: bool = option(False, "The same as --computation.debug")
    compute_accuracy: bool = ignored_option(True, _SEE_COMPUTE_PROB)
    compute_per_dim_accuracy: bool = ignored_option(False, _SEE_COMPUTE_PROB)


@tool(
    usage="<old-model> <new-model> [<egs-rspecifier>]",
    example="nnet-show-progress 8.raw 9.raw",
    arguments=(2, 3),
    options=[Options],
    kaldi_name="nnet3-show-progress",
)
def main(arguments: list[str], options: Options) -> None:
    """Log how far each component's parameters moved between two models.

    With examples, it also logs how much each one's move changed the objective.
    """
    old, new = (load_model(name).nnet for name in arguments[:2])
    if len({sum(each.num_parameters for each in nnet.components) for nnet in (old, new)}) > 1:
        # Scripts that add layers as they go call this too, and must not stop.
        return log.warn("the models differ in their number of parameters; nothing is compared")
    with located(input_name(arguments[1])):
        change = weighted_sum(-1, old, 1, new)
    if len(arguments) == 3:
        with use_threads(options.num_threads):
            _log_objective_change(old, new, change, arguments[2], options)
    if log.verbosity() >= 1:
        for line in network_info(change):
            log.detail(1, f"new minus old: {line}")
    distances, old_norms = parameter_norms(change), parameter_norms(old)
    with np.errstate(all="ignore"):
        relative = {name: np.divide(distances[name], old_norms[name]) for name in distances}
    _log_by_component("Parameter differences per layer are", distances)
    _log_by_component("Norms of parameter matrices from <new-nnet-in> are", parameter_norms(new))
    _log_by_component("Relative parameter differences per layer are", relative)


def _log_by_component(what: str, values: Mapping[str, float]) -> None:
    """Kaldi's scripts parse these lines."""
    log.info(" ".join([what, "[", *(f"{name}:{value:g}" for name, value in values.items()), "]"]))


def _log_objective_change(
    old: Nnet, new: Nnet, change: Nnet, rspecifier: str, options: Options
) -> None:
    """The gradient is integrated along the line between the models, by the midpoint rule."""
    if options.num_segments < 1:
        raise UsageError("--num-segments must be at least 1")
    options.computation.debug |= options.debug_computation
    with TableReader(rspecifier, EXAMPLE) as reader:
        minibatches = list(reader)
    if not minibatches:
        raise NnetkitError(f"{reader.name} has no examples")
    gains = dict.fromkeys(parameter_norms(change), 0.0)
    for segment in range(options.num_segments):
        middle = (segment + 0.5) / options.num_segments
        between = weighted_sum(middle, new, 1 - middle, old)
        with located(reader.name):
            score, slopes = objective_slopes(between, change, minibatches, options)
        log.info(f"At position {middle:g}, objf per frame is {score.mean:g}")
        for name, slope in slopes.items():
            gains[name] += slope / options.num_segments
    _log_by_component("Total objf change per component is", gains)
