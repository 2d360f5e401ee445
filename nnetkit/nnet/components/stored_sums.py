"""The statistics that training sums up and a model's file keeps."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Component

if TYPE_CHECKING:
    from nnetkit.plan.builder import Builder


def stored_average(total: FloatArray, count: float) -> FloatArray:
    """A sum over its count, rounded as in Kaldi's files."""
    with np.errstate(all="ignore"):
        return total.astype(np.float32) * np.float32(1 / count if count else 1)


def count_rows(b: Builder, name: str, rows: int) -> None:
    """Add `rows` to a 1 x 1 statistic in every run."""
    b.copy(b.statistic(name, 1, 1), rows, accumulate=True)


class KeepsStatistics(Component):
    """Each of `statistic_names` is an attribute: a number, or float64 sums that may start empty."""

    statistic_names: tuple[str, ...] = ()

    def _scale_stats(self, factor: float) -> None:
        for name in self.statistic_names:
            old = getattr(self, name)
            zero = np.zeros_like(old) if isinstance(old, np.ndarray) else 0.0
            setattr(self, name, old * factor if factor else zero)

    def scale(self, factor: float) -> None:
        super().scale(factor)
        self._scale_stats(float(np.float32(factor)))

    def zero_stats(self) -> None:
        self._scale_stats(0)

    def add(self, factor: float, other: Any) -> None:
        super().add(factor, other)
        factor = float(np.float32(factor))
        self.absorb_stats({name: factor * getattr(other, name) for name in self.statistic_names})

    def absorb_stats(self, sums: Mapping[str, FloatArray]) -> None:
        """Arrays are replaced and not changed, so a trainer can go back to the old ones."""
        for name, given in sums.items():
            values, old = np.array(given, np.float64), getattr(self, name)
            if not isinstance(old, np.ndarray):
                setattr(self, name, old + values.item())
            elif values.size:
                values = values.ravel() if old.ndim == 1 else values
                setattr(self, name, old + values if old.size else values)
