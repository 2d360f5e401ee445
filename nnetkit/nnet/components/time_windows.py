"""The base of components that sum over a window of time."""

from __future__ import annotations

from typing import Any

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray, IntArray
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Component
from nnetkit.nnet.components.fields import check_size, require_fit

_TIME_BITS = 26  # holds any t


def _sort_keys(indexes: Indexes, t: IntArray | None = None) -> Indexes:
    """Keys that sort by n, x and then t. If `t` is given, it stands for the indexes' own."""
    sequence = ix.n_of(indexes) * (2 * ix.MAX_X + 2) + ix.x_of(indexes) + ix.MAX_X
    times = ix.t_of(indexes) if t is None else t.clip(-ix.MAX_T, ix.MAX_T)
    keys: Indexes = (sequence << _TIME_BITS) + times + ix.MAX_T
    return keys


def readers_of(ranges: IntArray, rows: int) -> IntArray:
    """For each input row, the range of outputs whose own ranges hold it."""
    each = np.arange(rows)
    return np.stack([ranges[:, side].searchsorted(each, "right") for side in (1, 0)], axis=1)


def checked_ranges(precomputed: Any, kind: type, rows_in: int, rows_out: int) -> IntArray:
    """The ranges of input rows in precomputed indexes, which must rise and not be empty."""
    require_fit(isinstance(precomputed, kind))
    ranges: IntArray = precomputed.ranges
    require_fit(len(ranges) == rows_out and (np.diff(ranges, axis=0) >= 0).all())
    require_fit((ranges >= 0).all() and (ranges <= rows_in).all() and (np.diff(ranges) > 0).all())
    return ranges


class WindowedComponent(Component):
    """An output sums whichever inputs exist in its window, and needs at least one."""

    input_dim = 0
    input_period = 1
    reach = None

    def _window(self, t: IntArray) -> tuple[IntArray, IntArray]:
        """The first and last time for each output; the last is lower if there is none."""
        raise NotImplementedError

    def _ranges(self, ordered_inputs: Indexes, outputs: Indexes) -> IntArray:
        first, last = (_sort_keys(outputs, t) for t in self._window(ix.t_of(outputs)))
        ends = ordered_inputs.searchsorted(first), ordered_inputs.searchsorted(last, "right")
        return np.stack(ends, axis=1)

    def input_ranges(self, inputs: Indexes, outputs: Indexes) -> IntArray:
        """The rows that each output sums, where both are in the order of `reorder`."""
        return self._ranges(_sort_keys(inputs), outputs)

    def dependencies(self, outputs: Indexes) -> Indexes:
        first, last = self._window(ix.t_of(outputs))
        used = np.flatnonzero(first <= last)
        used = used[_sort_keys(outputs[used]).argsort()]
        outputs, first, last = outputs[used], first[used], last[used]
        # Windows overlap, so each lists only what lies beyond the one before it.
        sequences = ix.with_t(outputs, 0)
        follows = np.flatnonzero(sequences[1:] == sequences[:-1]) + 1
        first[follows] = np.maximum(first[follows], last[follows - 1] + self.input_period)
        counts = (last - first) // self.input_period + 1
        check_size(int(counts.sum()))
        # 0, 1, ... up to each count in turn
        steps = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        times = first.repeat(counts) + steps * self.input_period
        return ix.unique(ix.with_t(outputs.repeat(counts), times))

    def computable(self, outputs: Indexes, available: Indexes) -> BoolArray:
        usable = available[ix.t_of(available) % self.input_period == 0]
        ranges = self._ranges(np.sort(_sort_keys(usable)), outputs)
        return ranges[:, 0] < ranges[:, 1]

    def reorder(self, inputs: Indexes, outputs: Indexes) -> tuple[Indexes, Indexes]:
        return inputs[_sort_keys(inputs).argsort()], outputs[_sort_keys(outputs).argsort()]
