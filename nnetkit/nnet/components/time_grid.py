"""Lays rows out on a regular grid of times, so that a shift in time is a shift in rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray, IntArray
from nnetkit.base.errors import NnetkitError
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Component
from nnetkit.nnet.components.fields import require_fit

if TYPE_CHECKING:
    from nnetkit.plan.views import View


MAX_GRID_ROWS = 1 << 26


class TimeGrid(NamedTuple):
    """Kaldi's ConvolutionComputationIo. An image is one (n, x) pair.

    Rows go by time and then by image. On the input side, `interleave` consecutive times of one
    image stand together, so the inputs of outputs that skip frames are evenly spaced.
    """

    num_images: int
    start_in: int
    step_in: int
    num_in: int
    start_out: int
    step_out: int
    num_out: int
    interleave: int

    def rows(self, inputs: Indexes, outputs: Indexes) -> tuple[Indexes, Indexes]:
        """The rows of the two matrices. Those that the sets do not hold are blank."""
        images = _images(outputs)
        times_in = self.start_in + self.step_in * np.arange(self.num_in)
        times_out = self.start_out + self.step_out * np.arange(self.num_out)
        return (
            _lay_out(images, times_in.reshape(-1, 1, self.interleave), inputs),
            _lay_out(images, times_out.reshape(-1, 1, 1), outputs),
        )

    def first_row(self, offset: int) -> int:
        """The input row that the first output reads at this offset in time."""
        group, place_in_group = divmod(
            (self.start_out + offset - self.start_in) // self.step_in, self.interleave
        )
        return group * self.interleave * self.num_images + place_in_group


def _images(indexes: Indexes) -> Indexes:
    """One index for each (n, x) pair, ordered by n first."""
    found = ix.unique(ix.with_t(indexes, 0))
    return found[np.argsort(ix.n_of(found), kind="stable")]


def _lay_out(images: Indexes, times: IntArray, present: Indexes) -> Indexes:
    """A row for each image at each time. Those that are not `present` are blank."""
    rows = ix.with_t(images[:, None], times)
    return np.where(ix.contains(ix.unique(present), rows), rows, ix.with_t(rows, ix.NO_TIME))


class SplicingComponent(Component):
    """An output reads the inputs at `time_offsets` from it, and needs `required_time_offsets`."""

    skips_frames = True  # whether the output's grid may be coarser than the input's

    @property
    def time_offsets(self) -> Sequence[int]:
        raise NotImplementedError

    @property
    def required_time_offsets(self) -> Sequence[int]:
        return self.time_offsets

    @property
    def reach(self) -> tuple[int, int] | None:
        if len(self.required_time_offsets) < len(self.time_offsets):
            return None
        return min(self.time_offsets), max(self.time_offsets)

    def dependencies(self, outputs: Indexes) -> Indexes:
        return ix.union([ix.shifted(outputs, offset) for offset in self.time_offsets])

    def computable(self, outputs: Indexes, available: Indexes) -> BoolArray:
        result = np.ones(outputs.size, bool)
        for offset in self.required_time_offsets:
            result &= ix.contains(available, ix.shifted(outputs, offset))
        return result

    def grid(self, outputs: Indexes) -> TimeGrid:
        """The coarsest grid that holds these outputs and every input that they read."""
        times = ix.unique(ix.t_of(outputs[~ix.is_blank(outputs)]))
        first, span = int(times[0]), int(times[-1] - times[0])
        low, high = min(self.time_offsets), max(self.time_offsets)
        step_out = int(np.gcd.reduce(times - first))
        step_in = math.gcd(step_out, *(offset - low for offset in self.time_offsets)) or 1
        if not (step_out and self.skips_frames):
            step_out = step_in
        interleave, num_images = step_out // step_in, len(_images(outputs))
        num_in = ((span + high - low) // step_out + 1) * interleave
        if num_in * num_images > MAX_GRID_ROWS:
            raise NnetkitError(f"its input would have more than {MAX_GRID_ROWS} rows")
        num_out = span // step_out + 1
        return TimeGrid(
            num_images, first + low, step_in, num_in, first, step_out, num_out, interleave
        )

    def reorder(self, inputs: Indexes, outputs: Indexes) -> tuple[Indexes, Indexes]:
        return self.grid(outputs).rows(inputs, outputs)


def spaced_rows(view: View, first: int, count: int, step: int) -> View:
    """Rows that precomputed indexes name, checked against the matrix."""
    require_fit(first >= 0 and step >= 1 and first + (count - 1) * step < view.rows)
    return view.row_range(first, count, step)
