"""Turns gradients into changes of parameters. Any model whose parameters are arrays can use it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import beside, on_device, to_host
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.train.updates.natural_gradient import NotFinite
from nnetkit.train.updates.state import State, stored_like

WHOLE_MODEL = ""  # the name under which the limit on all parameters is counted

_LARGEST = float(np.finfo(np.float32).max)

_Members = list[tuple[Any, FloatArray, FloatArray]]  # the key, the values and the gradient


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


def _square_sum(values: FloatArray) -> float:
    total = float(np.vdot(values, values))
    return total if total < math.inf else float(np.square(values, dtype=np.float64).sum())


def _check_square_sum(group: Group, total: float) -> None:
    if not total < _LARGEST:
        raise NotFinite(f"the gradient of {quoted(group.name)}")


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
        if self._stepped_on_gpu(groups, pairs, factor):
            return
        squares = []
        for group, members in zip(groups, pairs):
            for _, values, gradient in members if group.l2 else ():
                gradient -= (2 * group.l2) * values
            squares.append(sum(_square_sum(gradient) for _, _, gradient in members))
            _check_square_sum(group, squares[-1])
        self.steps += 1
        rates = []
        for number, (group, members) in enumerate(zip(groups, pairs)):
            rate = self._direct(group, [(key, gradient) for key, _, gradient in members])
            if rate is not None:
                squares[number] = sum(_square_sum(gradient) for _, _, gradient in members)
            rates.append(group.learning_rate if rate is None else rate)
        for members, rate in zip(pairs, self._limited(groups, rates, squares)):
            for _, values, direction in members:
                direction *= factor * rate
                values += direction

    def _stepped_on_gpu(
        self, groups: Sequence[Group], pairs: list[_Members], factor: float
    ) -> bool:
        """The same step, with each of its stages in one launch."""
        arrays = [array for members in pairs for member in members for array in member[1:]]
        if not (arrays and on_device(arrays[0])):
            return False
        from nnetkit.backends.cuda.updates import TensorTable

        if not TensorTable.takes(arrays):
            return False
        table = TensorTable([[member[1:] for member in members] for members in pairs])
        table.run("decay", [2 * group.l2 for group in groups])
        squares = table.square_sums()
        for group, total in zip(groups, squares):
            _check_square_sum(group, total)
        self.steps += 1
        if stage := self._stage():
            name, kinds, settings = stage
            table = TensorTable(
                [
                    [(v, g, *(self._remembered(kind, k, g) for kind in kinds)) for k, v, g in each]
                    for each in pairs
                ]
            )
            table.run(name, [group.learning_rate for group in groups], *settings)
            if self.options.max_param_change or any(group.max_change for group in groups):
                squares = table.square_sums()
        factors = ((self._direct(group, []), group.learning_rate) for group in groups)
        rates = [plain if own is None else own for own, plain in factors]
        table.run("add", [factor * rate for rate in self._limited(groups, rates, squares)])
        return True

    def _stage(self) -> tuple[str, tuple[str, ...], tuple[float, ...]] | None:
        """What `_direct` is on a GPU: a stage's name, what it remembers, and its settings."""
        return None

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

    def _stage(self) -> tuple[str, tuple[str, ...], tuple[float, ...]]:
        return "momentum", ("velocity",), (self.options.momentum,)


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

    def _stage(self) -> tuple[str, tuple[str, ...], tuple[float, ...]]:
        beta1, beta2 = self.options.adam_beta1, self.options.adam_beta2
        epsilon = self.options.adam_epsilon * math.sqrt(1 - beta2**self.steps)
        return "adam", ("mean", "square"), (beta1, 1 - beta1, beta2, 1 - beta2, epsilon)


def make_updater(options: UpdateOptions) -> Updater:
    kind = Adam if options.optimizer == "adam" else Momentum if options.momentum else Updater
    return kind(options)
