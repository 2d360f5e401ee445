"""What changed between two models of a training run, component by component."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from nnetkit.backends.interface import working
from nnetkit.base.devices import to_host
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.nnet.arithmetic import add_nnet, scale_nnet
from nnetkit.nnet.component import Property
from nnetkit.nnet.network import Nnet
from nnetkit.train.egs.example import Example
from nnetkit.train.gradients import Gradients
from nnetkit.train.objectives.frames import FrameObjective
from nnetkit.train.objectives.objective import Score
from nnetkit.train.runner import Runner, RunOptions, in_row_order
from nnetkit.train.updates.natural_gradient import NotFinite


def weighted_sum(first_weight: float, first: Nnet, second_weight: float, second: Nnet) -> Nnet:
    result = copy.deepcopy(first)
    scale_nnet(result, first_weight)
    add_nnet(result, second_weight, second)
    return result


def parameter_norms(nnet: Nnet) -> dict[str, float]:
    """The Euclidean norm of each updatable component's parameters."""
    norms = {}
    for name, component in zip(nnet.component_names, nnet.components):
        if Property.UPDATABLE in component.properties:
            tensors = map(component.tensor, component.parameter_names)
            norms[name] = float(
                sum(np.square(each, dtype=np.float64).sum() for each in tensors) ** 0.5
            )
    return norms


def objective_slopes(
    nnet: Nnet, direction: Nnet, minibatches: Sequence[tuple[str, Example]], options: RunOptions
) -> tuple[Score, dict[str, float]]:
    """The objective of `output`, and how fast it rises as each component moves along `direction`.

    The slopes are per frame, like the objective's mean.
    """
    runner, objective = Runner(nnet, options), FrameObjective(nnet)
    gradients = Gradients(nnet, natural=False)
    total, slopes = Score(), dict.fromkeys(parameter_norms(direction), 0.0)
    runner.backend.refresh()
    for number, (key, example) in enumerate(minibatches):
        with (
            located(f"minibatch {quoted(key, 200)}"),
            working(runner.backend),
            np.errstate(all="ignore"),
        ):
            minibatch = in_row_order(example)
            loaded = runner.load(minibatch, objective, True, False)
            try:
                scores, _ = runner.forward(loaded, minibatch, objective, number)
            except NotFinite as where:
                raise NnetkitError(f"NaN or infinity in {where}") from None
            total += scores.get("output", Score())
            for (owner, tensor), gradient in gradients.backward(
                loaded.plan, loaded.executable, number
            ).items():
                slopes[owner] += float(np.vdot(to_host(gradient), direction.tensor(owner, tensor)))
    if not total.weight:
        raise NnetkitError("the examples have no targets for the node 'output'")
    return total, {name: slope / total.weight for name, slope in slopes.items()}
