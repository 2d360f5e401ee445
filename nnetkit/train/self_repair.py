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


def _threshold(value: float, default: float) -> float:
    return default if value == UNSET_THRESHOLD else value


def _squashing(unit: Any, default: float, active: bool) -> FloatArray | float:
    unit.num_dims_processed += unit.dim
    if not (active and unit.count and unit.deriv_sum.size):
        return 0
    flat = unit.deriv_sum < _threshold(unit.self_repair_lower_threshold, default) * unit.count
    unit.num_dims_self_repaired += float(flat.sum())
    return np.asarray(flat * unit.self_repair_scale / _CHANCE)


def _rectifier(unit: Any, active: bool) -> FloatArray | float:
    if not (active and unit.count and unit.deriv_sum.size):
        return 0
    share = unit.deriv_sum.reshape(-1, unit.block_dim).mean(0) / unit.count
    push = 1.0 * (share <= _threshold(unit.self_repair_lower_threshold, 0.05))
    push -= share > _threshold(unit.self_repair_upper_threshold, 0.95)
    unit.num_dims_processed += unit.block_dim
    unit.num_dims_self_repaired += float(np.count_nonzero(push))
    return np.tile(push * unit.self_repair_scale / _CHANCE, unit.dim // unit.block_dim)


def _lstm(unit: Any, active: bool) -> FloatArray:
    thresholds, scales = unit.self_repair_config.reshape(2, 5, 1)
    return np.asarray((unit.deriv_sum / (1 + unit.count) < thresholds) * scales)


def _gru(unit: Any, active: bool) -> FloatArray | float:
    if not (active and unit.count):
        return 0
    flat = unit.deriv_sum < unit.self_repair_threshold * unit.count
    unit.self_repair_total += float(flat.sum())
    return np.asarray(flat * unit.self_repair_scale / _CHANCE)


def _clipper(unit: Any, active: bool) -> FloatArray:
    return np.array([active * unit.self_repair_scale / _CHANCE, unit.num_clipped, unit.count])


_RULES: dict[str, Callable[[Any, bool], FloatArray | float]] = {
    "SigmoidComponent": lambda unit, active: _squashing(unit, 0.05, active),
    "TanhComponent": lambda unit, active: _squashing(unit, 0.2, active),
    "RectifiedLinearComponent": _rectifier,
    "LstmNonlinearityComponent": _lstm,
    "GruNonlinearityComponent": _gru,
    "OutputGruNonlinearityComponent": _gru,
    "ClipGradientComponent": _clipper,
}


def _shape(unit: Any) -> tuple[int, int] | None:
    """That of a component's values, if it repairs itself."""
    if unit.type_name == "LstmNonlinearityComponent":
        return (5, unit.cell_dim) if unit.self_repair_config[5:].any() else None
    if unit.type_name not in _RULES or not unit.self_repair_scale:
        return None
    if unit.type_name == "ClipGradientComponent":
        return 1, 3
    return 1, getattr(unit, "cell_dim", unit.input_dim)


class SelfRepair:
    """Plans read `values` where they lie, so these arrays are never replaced."""

    def __init__(self, nnet: Nnet) -> None:
        self._units = members(nnet)
        shapes = {key: _shape(unit) for key, unit in self._units.items()}
        self.values: dict[Key, FloatArray] = {
            key: np.zeros(shape, np.float32) for key, shape in shapes.items() if shape
        }

    def prepare(self, rng: np.random.Generator) -> None:
        for key, values in self.values.items():
            unit = self._units[key]
            values[...] = _RULES[unit.type_name](unit, rng.random() < _CHANCE)

    def count(self, key: Key, rows: float) -> None:
        """Note that the backward pass of a component took some rows."""
        unit = self._units[key]
        if key in self.values and unit.type_name == "LstmNonlinearityComponent":
            repaired = np.count_nonzero(self.values[key], axis=1)
            unit.self_repair_total = unit.self_repair_total + rows * repaired
