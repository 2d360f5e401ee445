"""Turns gradients into changes of parameters. Any model whose parameters are arrays can use it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import all_to_host, beside, to_host
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.train.updates.natural_gradient import NotFinite
from nnetkit.train.updates.state import State, stored_like

WHOLE_MODEL = ""  # the name under which the limit on all parameters is counted


@dataclass
class UpdateOptions:
    optimizer: str = option(
        "sgd",
        "sgd uses natural gradient where a component has it; adam uses plain gradients",
        choices=("sgd", "adam"),
    )
    momentum: float = option(0.0, "For sgd: how much of a step carries on into the next")
    max_param_change: float = option(2.0, "Limit on the norm of a whole step; 0 for none")
    adam_beta1: float = option(0.9, "Decay of Adam's mean of the gradients")
    adam_beta2: float = option(0.999, "Decay of Adam's mean of their squares")
    adam_epsilon: float = option(1e-8, "Added to the denominator of Adam's step")

    def validate(self) -> None:
        for name in ("momentum", "adam_beta1", "adam_beta2"):
            if not 0 <= getattr(self, name) < 1:
                raise UsageError(f"--{name.replace('_', '-')} must be at least 0 and less than 1")
        if self.max_param_change < 0 or self.adam_epsilon <= 0:
            raise UsageError("--max-param-change cannot be negative, nor --adam-epsilon up to 0")
        if self.optimizer not in ("sgd", "adam"):
            raise UsageError(f"there is no optimizer {quoted(self.optimizer)}; use sgd or adam")
        if self.optimizer == "adam" and self.momentum:
            raise UsageError("--momentum is for sgd; Adam has --adam-beta1")


class Group(NamedTuple):
    """Parameters that share their settings, such as a layer's. The arrays are changed in place."""

    name: str
    parameters: Mapping[Any, FloatArray]  # under the keys of the gradients
    learning_rate: float
    max_change: float = 0.0  # limit on the norm of the group's step; 0 for none
    l2: float = 0.0  # the objective gains -l2 times the sum of squares


class _SquareSums:
    """A sum for each group of arrays. A GPU is waited for once, when they are read."""

    def __init__(self) -> None:
        self._groups: dict[int, list[tuple[FloatArray, Any]]] = {}

    def measure(self, number: int, arrays: Iterable[FloatArray]) -> None:
        self._groups[number] = [(each, np.vdot(each, each)) for each in arrays]

    def read(self) -> list[float]:
        groups = self._groups.values()
        totals = map(float, all_to_host([total for group in groups for _, total in group]))
        return [sum(_widened(next(totals), values) for values, _ in group) for group in groups]


def _widened(total: float, values: FloatArray) -> float:
    return total if total < math.inf else float(np.square(values, dtype=np.float64).sum())


class Updater:
    """Plain gradient ascent, with Kaldi's max-change. `limited` counts where that was applied."""

    def __init__(self, options: UpdateOptions) -> None:
        options.validate()
        self.options = options
        self.steps = 0
        self.limited: Counter[str] = Counter()
        self._memory: State = {}

    def step(
        self, groups: Sequence[Group], gradients: Mapping[Any, FloatArray], factor: float = 1.0
    ) -> None:
        """Go up the gradients, which are used as scratch space. A missing one counts as zero.

        `factor` scales the step and its limits. NotFinite is raised before anything has changed.
        """
        pairs = [
            [
                (key, values, gradients[key] if key in gradients else np.zeros_like(values))
                for key, values in group.parameters.items()
            ]
            for group in groups
        ]
        sums = _SquareSums()
        for number, (group, members) in enumerate(zip(groups, pairs)):
            for _, values, gradient in members if group.l2 else ():
                gradient -= (2 * group.l2) * values
            sums.measure(number, (gradient for _, _, gradient in members))
        squares = sums.read()
        for group, square in zip(groups, squares):
            if not square < np.finfo(np.float32).max:
                raise NotFinite(f"the gradient of {quoted(group.name)}")
        self.steps += 1
        rates, stale = [], False
        for number, (group, members) in enumerate(zip(groups, pairs)):
            rate = self._direct(group, [(key, gradient) for key, _, gradient in members])
            if rate is not None and (group.max_change or self.options.max_param_change):
                sums.measure(number, (gradient for _, _, gradient in members))
                stale = True
            rates.append(group.learning_rate if rate is None else rate)
        squares = sums.read() if stale else squares
        for members, rate in zip(pairs, self._limited(groups, rates, squares)):
            for _, values, direction in members:
                direction *= factor * rate
                values += direction

    def _direct(self, group: Group, gradients: list[tuple[Any, FloatArray]]) -> float | None:
        """Overwrite the gradients with a direction and return its factor, or leave them."""
        return None

    def _limited(
        self, groups: Sequence[Group], rates: list[float], squares: list[float]
    ) -> list[float]:
        total = 0.0
        for number, group in enumerate(groups):
            norm = abs(rates[number]) * math.sqrt(squares[number])
            if 0 < group.max_change < norm:
                rates[number] *= group.max_change / norm
                norm = group.max_change
                self.limited[group.name] += 1
            total += norm * norm
        if 0 < self.options.max_param_change < math.sqrt(total):
            self.limited[WHOLE_MODEL] += 1
            return [rate * self.options.max_param_change / math.sqrt(total) for rate in rates]
        return rates

    def _remembered(self, kind: str, key: Any, like: FloatArray) -> FloatArray:
        name = f"{kind} {key}"
        if name not in self._memory:
            self._memory[name] = np.zeros_like(like)
        self._memory[name] = beside(like, stored_like(self._memory, name, like))
        return self._memory[name]

    def state(self) -> State:
        """All that `restore` needs. The arrays are copies only if they come from a GPU."""
        memory = {name: to_host(values) for name, values in self._memory.items()}
        return {**memory, "steps": np.array(self.steps)}

    def restore(self, state: State) -> None:
        self.steps = int(stored_like(state, "steps", np.array(0)))
        from_adam = any(name.startswith("square ") for name in state)
        if self.steps and from_adam != isinstance(self, Adam):
            raise NnetkitError(f"this is the state of --optimizer={'adam' if from_adam else 'sgd'}")
        self._memory = {name: values.copy() for name, values in state.items() if name != "steps"}


class Momentum(Updater):
    """Scaled so that a steady gradient gives the same step as without it."""

    def _direct(self, group: Group, gradients: list[tuple[Any, FloatArray]]) -> float:
        for key, gradient in gradients:
            velocity = self._remembered("velocity", key, gradient)
            gradient *= group.learning_rate
            gradient += velocity
            np.multiply(gradient, self.options.momentum, out=velocity)
        return 1 - self.options.momentum


class Adam(Updater):
    def _direct(self, group: Group, gradients: list[tuple[Any, FloatArray]]) -> float:
        beta1, beta2 = self.options.adam_beta1, self.options.adam_beta2
        unbias = math.sqrt(1 - beta2**self.steps)
        for key, gradient in gradients:
            mean, square = (self._remembered(kind, key, gradient) for kind in ("mean", "square"))
            mean *= beta1
            mean += (1 - beta1) * gradient
            gradient *= gradient
            gradient *= 1 - beta2
            square *= beta2
            square += gradient
            np.sqrt(square, out=gradient)
            gradient += self.options.adam_epsilon * unbias
            np.divide(mean, gradient, out=gradient)
        return group.learning_rate * unbias / (1 - beta1**self.steps)


def make_updater(options: UpdateOptions) -> Updater:
    kind = Adam if options.optimizer == "adam" else Momentum if options.momentum else Updater
    return kind(options)
