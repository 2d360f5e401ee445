"""Turns gradients into changes of parameters. Any model whose parameters are arrays can use it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import on_device, to_device_of, to_host
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.base.threads import share_out
from nnetkit.train.updates.natural_gradient import NotFinite
from nnetkit.train.updates.state import State, stored_like

WHOLE_MODEL = ""  # the name under which the limit on all parameters is counted

_LARGEST = float(np.finfo(np.float32).max)
_FEWEST_SHARED_VALUES = 1 << 20  # with fewer, threads would mostly wait for the GIL


class _Tensor(NamedTuple):
    key: Any
    values: FloatArray
    gradient: FloatArray


class _GpuKernel(NamedTuple):
    """What `Updater._to_direction` does, as one launch for all tensors."""

    name: str
    remembers: tuple[str, ...]  # the kinds of arrays that it keeps for each tensor
    settings: tuple[float, ...]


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
    total = float(np.vdot(values, values))  # fast, but float32 may overflow
    return total if total < math.inf else float(np.square(values, dtype=np.float64).sum())


def _suit_gpu_kernels(tensors_by_group: list[list[_Tensor]]) -> bool:
    tensors = [tensor for each in tensors_by_group for tensor in each]
    if not (tensors and on_device(tensors[0].values)):
        return False
    from nnetkit.backends.cuda.updates import TensorTable

    return TensorTable.takes([array for _, *arrays in tensors for array in arrays])


def _check_square_sum(group: Group, total: float) -> None:
    if not total < _LARGEST:
        raise NotFinite(f"the gradient of {quoted(group.name)}")


class Updater:
    """Plain gradient ascent, with Kaldi's max-change. `limited` counts where that was applied."""

    _changes_direction = False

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
        tensors_by_group = [
            [
                _Tensor(key, values, gradients[key] if key in gradients else np.zeros_like(values))
                for key, values in group.parameters.items()
            ]
            for group in groups
        ]
        if _suit_gpu_kernels(tensors_by_group):
            self._step_on_gpu(groups, tensors_by_group, factor)
        else:
            self._step_on_arrays(groups, tensors_by_group, factor)

    def _step_on_arrays(
        self, groups: Sequence[Group], tensors_by_group: list[list[_Tensor]], factor: float
    ) -> None:
        numbered = [(n, tensor) for n, tensors in enumerate(tensors_by_group) for tensor in tensors]
        is_large = sum(tensor.values.size for _, tensor in numbered) >= _FEWEST_SHARED_VALUES

        def for_all(function: Callable[[int, _Tensor], Any]) -> list[Any]:
            if is_large:
                return share_out(lambda each: function(*each), numbered)
            return [function(*each) for each in numbered]

        def sum_by_group(function: Callable[[int, _Tensor], float]) -> list[float]:
            sums = [0.0] * len(groups)
            for (n, _), term in zip(numbered, for_all(function)):
                sums[n] += term
            return sums

        def decay(n: int, tensor: _Tensor) -> float:
            _, values, gradient = tensor
            if groups[n].l2:
                gradient -= (2 * groups[n].l2) * values
            return _square_sum(gradient)

        def turn(n: int, tensor: _Tensor) -> float:
            self._to_direction(groups[n], tensor.key, tensor.gradient)
            return _square_sum(tensor.gradient)

        def move(n: int, tensor: _Tensor) -> None:
            _, values, direction = tensor
            direction *= factor * rates[n]
            values += direction

        square_sums = sum_by_group(decay)
        for group, total in zip(groups, square_sums):
            _check_square_sum(group, total)
        self.steps += 1
        if self._changes_direction:
            square_sums = sum_by_group(turn)
        rates = self._limited_rates(groups, square_sums)
        for_all(move)

    def _step_on_gpu(
        self, groups: Sequence[Group], tensors_by_group: list[list[_Tensor]], factor: float
    ) -> None:
        """The same step, with each of its stages in one launch."""
        from nnetkit.backends.cuda.updates import TensorTable

        def table_with(remembers: tuple[str, ...] = ()) -> TensorTable:
            def row(tensor: _Tensor) -> tuple[FloatArray, ...]:
                memory = [self._remembered(kind, tensor.key, tensor.gradient) for kind in remembers]
                return tensor.values, tensor.gradient, *memory

            return TensorTable([list(map(row, tensors)) for tensors in tensors_by_group])

        table = table_with()
        table.run("decay", [2 * group.l2 for group in groups])
        square_sums = table.square_sums()
        for group, total in zip(groups, square_sums):
            _check_square_sum(group, total)
        self.steps += 1
        if self._changes_direction:
            kernel = self._gpu_kernel()
            table = table_with(kernel.remembers)
            table.run(kernel.name, [group.learning_rate for group in groups], *kernel.settings)
            if self.options.max_param_change or any(group.max_change for group in groups):
                square_sums = table.square_sums()
        table.run("add", [factor * rate for rate in self._limited_rates(groups, square_sums)])

    def _to_direction(self, group: Group, key: Any, gradient: FloatArray) -> None:
        """Overwrite a gradient with the direction to go in, where `_changes_direction` is set."""
        raise NotImplementedError

    def _gpu_kernel(self) -> _GpuKernel:
        raise NotImplementedError

    def _rate(self, group: Group) -> float:
        """The step is this times the direction, unless max-change limits it."""
        return group.learning_rate

    def _limited_rates(self, groups: Sequence[Group], square_sums: list[float]) -> list[float]:
        """Each group's step is limited first, and then that of all together."""
        rates, total = [], 0.0
        for group, square_sum in zip(groups, square_sums):
            rate = self._rate(group)
            norm = abs(rate) * math.sqrt(square_sum)
            if 0 < group.max_change < norm:
                rate *= group.max_change / norm
                norm = group.max_change
                self.limited[group.name] += 1
            rates.append(rate)
            total += norm * norm
        if 0 < self.options.max_param_change < math.sqrt(total):
            self.limited[WHOLE_MODEL] += 1
            return [rate * self.options.max_param_change / math.sqrt(total) for rate in rates]
        return rates

    def _remembered(self, kind: str, key: Any, like: FloatArray) -> FloatArray:
        """An array that lasts from step to step, such as a velocity. It starts as zeros."""
        name = f"{kind} {key}"
        if name not in self._memory:
            self._memory[name] = np.zeros_like(like)
        self._memory[name] = to_device_of(like, stored_like(self._memory, name, like))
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

    _changes_direction = True

    def _to_direction(self, group: Group, key: Any, gradient: FloatArray) -> None:
        velocity = self._remembered("velocity", key, gradient)
        gradient *= group.learning_rate
        gradient += velocity
        np.multiply(gradient, self.options.momentum, out=velocity)

    def _gpu_kernel(self) -> _GpuKernel:
        return _GpuKernel("momentum", ("velocity",), (self.options.momentum,))

    def _rate(self, group: Group) -> float:
        return 1 - self.options.momentum  # the learning rate is in the direction


class Adam(Updater):
    """Both bias corrections are in the rate and in epsilon, which saves passes over the arrays."""

    _changes_direction = True

    @property
    def _root_correction(self) -> float:
        return math.sqrt(1 - self.options.adam_beta2**self.steps)

    def _to_direction(self, group: Group, key: Any, gradient: FloatArray) -> None:
        beta1, beta2 = self.options.adam_beta1, self.options.adam_beta2
        mean = self._remembered("mean", key, gradient)
        square = self._remembered("square", key, gradient)
        mean *= beta1
        mean += (1 - beta1) * gradient
        gradient *= gradient
        gradient *= 1 - beta2
        square *= beta2
        square += gradient
        np.sqrt(square, out=gradient)
        gradient += self.options.adam_epsilon * self._root_correction
        np.divide(mean, gradient, out=gradient)

    def _gpu_kernel(self) -> _GpuKernel:
        beta1, beta2 = self.options.adam_beta1, self.options.adam_beta2
        epsilon = self.options.adam_epsilon * self._root_correction
        return _GpuKernel("adam", ("mean", "square"), (beta1, 1 - beta1, beta2, 1 - beta2, epsilon))

    def _rate(self, group: Group) -> float:
        mean_correction = 1 - self.options.adam_beta1**self.steps
        return group.learning_rate * self._root_correction / mean_correction


def make_updater(options: UpdateOptions) -> Updater:
    if options.optimizer == "adam":
        return Adam(options)
    return Momentum(options) if options.momentum else Updater(options)
