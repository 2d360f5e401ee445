"""Self-repair: small extra derivatives that revive units which are saturated or never active.

A component adds them in its backward pass, from the values that `Builder.repair` stands for. Here
these are worked out, for each minibatch, from the statistics that the component has stored.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.components.nonlinear import UNSET_THRESHOLD
from nnetkit.nnet.network import Nnet
from nnetkit.train.members import Key, members

_CHANCE = 0.5  # most types are repaired in this share of minibatches, and that much more strongly


# Each rule below gives one type's values. `is_due` is whether this minibatch is one of those.


def _threshold(value: float, default: float) -> float:
    return default if value == UNSET_THRESHOLD else value


def _sigmoid_or_tanh(component: Any, default: float, is_due: bool) -> FloatArray | float:
    component.num_dims_processed += component.dim
    if not (is_due and component.count and component.deriv_sum.size):
        return 0
    saturated = (
        component.deriv_sum
        < _threshold(component.self_repair_lower_threshold, default) * component.count
    )
    component.num_dims_self_repaired += float(saturated.sum())
    return np.asarray(saturated * component.self_repair_scale / _CHANCE)


def _rectifier(component: Any, is_due: bool) -> FloatArray | float:
    if not (is_due and component.count and component.deriv_sum.size):
        return 0
    # The mean derivative of a ReLU is how often it is on. Push the dead up and the stuck down.
    share = component.deriv_sum.reshape(-1, component.block_dim).mean(0) / component.count
    push = 1.0 * (share <= _threshold(component.self_repair_lower_threshold, 0.05))
    push -= share > _threshold(component.self_repair_upper_threshold, 0.95)
    component.num_dims_processed += component.block_dim
    component.num_dims_self_repaired += float(np.count_nonzero(push))
    return np.tile(
        push * component.self_repair_scale / _CHANCE, component.dim // component.block_dim
    )


def _lstm(component: Any, is_due: bool) -> FloatArray:
    """A row for each of the cell's five nonlinearities. It is repaired in every minibatch."""
    thresholds, scales = component.self_repair_config.reshape(2, 5, 1)
    return np.asarray((component.deriv_sum / (1 + component.count) < thresholds) * scales)


def _gru(component: Any, is_due: bool) -> FloatArray | float:
    if not (is_due and component.count):
        return 0
    saturated = component.deriv_sum < component.self_repair_threshold * component.count
    component.self_repair_total += float(saturated.sum())
    return np.asarray(saturated * component.self_repair_scale / _CHANCE)


def _clip_gradient(component: Any, is_due: bool) -> FloatArray:
    """The backward pass decides, from the share of the derivatives that were clipped."""
    return np.array(
        [is_due * component.self_repair_scale / _CHANCE, component.num_clipped, component.count]
    )


_RULES: dict[str, Callable[[Any, bool], FloatArray | float]] = {
    "SigmoidComponent": lambda component, is_due: _sigmoid_or_tanh(component, 0.05, is_due),
    "TanhComponent": lambda component, is_due: _sigmoid_or_tanh(component, 0.2, is_due),
    "RectifiedLinearComponent": _rectifier,
    "LstmNonlinearityComponent": _lstm,
    "GruNonlinearityComponent": _gru,
    "OutputGruNonlinearityComponent": _gru,
    "ClipGradientComponent": _clip_gradient,
}


def _shape(component: Any) -> tuple[int, int] | None:
    """The shape of a component's values, or None if it does not repair itself."""
    if component.type_name == "LstmNonlinearityComponent":
        return (5, component.cell_dim) if component.self_repair_config[5:].any() else None
    if component.type_name not in _RULES or not component.self_repair_scale:
        return None
    if component.type_name == "ClipGradientComponent":
        return 1, 3
    return 1, getattr(component, "cell_dim", component.input_dim)


class SelfRepair:
    """Plans read `values` where they lie, so these arrays are never replaced."""

    def __init__(self, nnet: Nnet) -> None:
        self._members = members(nnet)
        shapes = {key: _shape(component) for key, component in self._members.items()}
        self.values: dict[Key, FloatArray] = {
            key: np.zeros(shape, np.float32) for key, shape in shapes.items() if shape
        }

    def prepare(self, rng: np.random.Generator) -> None:
        for key, values in self.values.items():
            component = self._members[key]
            values[...] = _RULES[component.type_name](component, rng.random() < _CHANCE)

    def count(self, key: Key, rows: float) -> None:
        """Note that the backward pass of a component took some rows."""
        component = self._members[key]
        if key in self.values and component.type_name == "LstmNonlinearityComponent":
            repaired = np.count_nonzero(self.values[key], axis=1)
            component.self_repair_total = component.self_repair_total + rows * repaired
