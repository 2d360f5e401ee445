"""Means and standard deviations over windows of time, in two stages."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray, IntArray
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Backward, Component, Property
from nnetkit.nnet.components.fields import (
    check_size,
    read_dim,
    read_end,
    read_field,
    require,
    require_fit,
    require_multiple,
    write_tagged,
)
from nnetkit.nnet.config_line import MAX_DIM, ConfigLine
from nnetkit.plan.primitives import Op, SumRanges

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


_WINDOW_BITS = 26  # holds any t


def _lane_order(indexes: Indexes, t: IntArray | None = None) -> Indexes:
    """Keys that sort by n, x and then t, which may be replaced."""
    lane = ix.n_of(indexes) * (2 * ix.MAX_X + 2) + ix.x_of(indexes) + ix.MAX_X
    times = ix.t_of(indexes) if t is None else t.clip(-ix.MAX_T, ix.MAX_T)
    keys: Indexes = (lane << _WINDOW_BITS) + times + ix.MAX_T
    return keys


def _readers(ranges: IntArray, rows: int) -> IntArray:
    """For each input row, the range of outputs whose own ranges hold it."""
    each = np.arange(rows)
    return np.stack([ranges[:, side].searchsorted(each, "right") for side in (1, 0)], axis=1)


def _checked_ranges(precomputed: Any, kind: type, rows_in: int, rows_out: int) -> IntArray:
    require_fit(isinstance(precomputed, kind))
    ranges: IntArray = precomputed.ranges
    require_fit(len(ranges) == rows_out and (np.diff(ranges, axis=0) >= 0).all())
    require_fit((ranges >= 0).all() and (ranges <= rows_in).all() and (np.diff(ranges) > 0).all())
    return ranges


class _Windowed(Component):
    """An output sums whichever inputs exist in its window, and needs at least one."""

    input_dim = 0
    input_period = 1
    reach = None

    def _window(self, t: IntArray) -> tuple[IntArray, IntArray]:
        """The first and last time for each output; the last is lower if there is none."""
        raise NotImplementedError

    def _ranges(self, ordered_inputs: Indexes, outputs: Indexes) -> IntArray:
        first, last = (_lane_order(outputs, t) for t in self._window(ix.t_of(outputs)))
        ends = ordered_inputs.searchsorted(first), ordered_inputs.searchsorted(last, "right")
        return np.stack(ends, axis=1)

    def dependencies(self, outputs: Indexes) -> Indexes:
        first, last = self._window(ix.t_of(outputs))
        used = np.flatnonzero(first <= last)
        used = used[_lane_order(outputs[used]).argsort()]
        outputs, first, last = outputs[used], first[used], last[used]
        # Windows overlap, so each lists only what lies beyond the one before it.
        lanes = ix.with_t(outputs, 0)
        follows = np.flatnonzero(lanes[1:] == lanes[:-1]) + 1
        first[follows] = np.maximum(first[follows], last[follows - 1] + self.input_period)
        counts = (last - first) // self.input_period + 1
        check_size(int(counts.sum()))
        steps = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        times = first.repeat(counts) + steps * self.input_period
        return ix.unique(ix.with_t(outputs.repeat(counts), times))

    def computable(self, outputs: Indexes, available: Indexes) -> BoolArray:
        usable = available[ix.t_of(available) % self.input_period == 0]
        ranges = self._ranges(np.sort(_lane_order(usable)), outputs)
        return ranges[:, 0] < ranges[:, 1]

    def reorder(self, inputs: Indexes, outputs: Indexes) -> tuple[Indexes, Indexes]:
        return inputs[_lane_order(inputs).argsort()], outputs[_lane_order(outputs).argsort()]


class ExtractionIndexes(NamedTuple):
    """The input rows of each output, and for Kaldi's backward pass the output of each input."""

    ranges: IntArray
    backward_rows: IntArray

    def write(self, writer: Writer) -> None:
        write_tagged(
            writer,
            "StatisticsExtractionComponentPrecomputedIndexes",
            ForwardIndexes=self.ranges,
            Counts=np.diff(self.ranges).ravel().astype(np.float32),
            BackwardIndexes=self.backward_rows,
        )


class StatisticsExtractionComponent(_Windowed):
    """Gives the count, the sums and the sums of squares over each `output_period` frames."""

    def __init__(
        self, input_dim: int, input_period: int, output_period: int, include_variance: bool
    ) -> None:
        self.input_dim = input_dim
        self.input_period = input_period
        self.output_period = output_period
        self.include_variance = include_variance

    @property
    def output_dim(self) -> int:
        return 1 + self.input_dim * (1 + self.include_variance)

    @property
    def properties(self) -> Property:
        flags = Property.PROPAGATE_ADDS | Property.REORDERS_INDEXES
        return flags | Property.BACKPROP_NEEDS_INPUT if self.include_variance else flags

    @classmethod
    def from_config(
        cls, line: ConfigLine, rng: np.random.Generator
    ) -> StatisticsExtractionComponent:
        dim, periods = (
            line.dim("input-dim"),
            (line.dim("input-period", 1), line.dim("output-period", 1)),
        )
        require_multiple(line, output_period=periods[1], input_period=periods[0])
        return cls(dim, *periods, line.bool("include-variance", True))

    @classmethod
    def read(cls, reader: Reader) -> StatisticsExtractionComponent:
        dim = read_dim(reader, "<InputDim>")
        periods = read_dim(reader, "<InputPeriod>"), read_dim(reader, "<OutputPeriod>")
        require_multiple(reader, output_period=periods[1], input_period=periods[0])
        variance = read_field(reader, "<IncludeVarinance>", reader.bool)  # Kaldi's spelling
        return read_end(reader, cls(dim, *periods, variance))

    def write(self, writer: Writer) -> None:
        write_tagged(
            writer,
            self.type_name,
            InputDim=self.input_dim,
            InputPeriod=self.input_period,
            OutputPeriod=self.output_period,
            IncludeVarinance=self.include_variance,
        )

    def _window(self, t: IntArray) -> tuple[IntArray, IntArray]:
        first = t - t % self.output_period
        return first, first + (self.output_period - self.input_period)

    def precompute(self, inputs: Indexes, outputs: Indexes, backward: bool) -> ExtractionIndexes:
        ranges = self._ranges(_lane_order(inputs), outputs)
        return ExtractionIndexes(ranges, _readers(ranges, len(inputs) if backward else 0)[:, 0])

    @staticmethod
    def read_precomputed(reader: Reader) -> ExtractionIndexes:
        ranges = read_field(reader, "<ForwardIndexes>", reader.int_pair_vector)
        read_field(reader, "<Counts>", reader.vector)
        return ExtractionIndexes(ranges, read_field(reader, "<BackwardIndexes>", reader.int_vector))

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        ranges = _checked_ranges(precomputed, ExtractionIndexes, x.height, y.height)
        terms = [(0, b.copy(b.temporary(x.height, 1), 1)), (1, x)]
        if self.include_variance:
            terms.append((1 + x.cols, b.map(b.like(x), Op.MUL, x, x)))
        for col, term in terms:
            b.emit(SumRanges(y.col_range(col, term.cols), term, ranges, accumulate=True))

    def backward(self, b: Builder, step: Backward) -> None:
        dx, dy = step.dx, step.dy
        if not dx:
            return
        ranges = _checked_ranges(step.precomputed, ExtractionIndexes, dx.height, dy.height)
        readers = _readers(ranges, dx.height)
        b.emit(SumRanges(dx, dy.col_range(1, dx.cols), readers))
        if self.include_variance and step.x:
            by_square = b.like(dx)
            b.emit(SumRanges(by_square, dy.col_range(1 + dx.cols, dx.cols), readers))
            b.map(dx, Op.MUL, by_square, step.x, alpha=2, accumulate=True)


class PoolingIndexes(NamedTuple):
    """The input rows of each output, and for Kaldi's backward pass the outputs of each input."""

    ranges: IntArray
    backward_ranges: IntArray

    def write(self, writer: Writer) -> None:
        tag = "StatisticsPoolingComponentPrecomputedIndexes"
        write_tagged(writer, tag, ForwardIndexes=self.ranges, BackwardIndexes=self.backward_ranges)


class StatisticsPoolingComponent(_Windowed):
    """Turns extracted sums into log counts, means and standard deviations over a context."""

    num_log_count_features = 0
    output_stddevs = False
    variance_floor = 1e-10

    def __init__(
        self, input_dim: int, input_period: int, left_context: int, right_context: int
    ) -> None:
        self.input_dim = input_dim
        self.input_period = input_period
        self.left_context = left_context
        self.right_context = right_context

    @property
    def output_dim(self) -> int:
        return self.input_dim - 1 + self.num_log_count_features

    @property
    def properties(self) -> Property:
        flags = Property.REORDERS_INDEXES | Property.BACKPROP_ADDS
        if self.output_stddevs or self.num_log_count_features:
            flags |= Property.BACKPROP_NEEDS_OUTPUT
        return flags if self.num_log_count_features else flags | Property.BACKPROP_NEEDS_INPUT

    def _check(self, source: Reader | ConfigLine) -> StatisticsPoolingComponent:
        left, right = self.left_context, self.right_context
        fits = min(left, right) >= 0 and 0 < max(left, right) <= MAX_DIM
        require(source, fits, f"the contexts must be from 0 to {MAX_DIM}, and not both 0")
        require_multiple(source, left_context=left, input_period=self.input_period)
        require_multiple(source, right_context=right, input_period=self.input_period)
        fits = 0 <= self.num_log_count_features <= MAX_DIM
        require(source, fits, f"num-log-count-features must be from 0 to {MAX_DIM}")
        require(source, 0 < self.variance_floor < 1, "variance-floor must lie between 0 and 1")
        require(source, self.input_dim > 1, "input-dim must cover a count and at least one sum")
        fits = not self.output_stddevs or self.input_dim % 2 == 1
        require(source, fits, "output-stddevs needs an odd input-dim: a count, sums and squares")
        return self

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> StatisticsPoolingComponent:
        dim, period = line.dim("input-dim"), line.dim("input-period", 1)
        self = cls(dim, period, line.int("left-context"), line.int("right-context"))
        self.num_log_count_features = line.int("num-log-count-features", 0)
        self.output_stddevs = line.bool("output-stddevs", False)
        self.variance_floor = line.float("variance-floor", 1e-10)
        return self._check(line)

    @classmethod
    def read(cls, reader: Reader) -> StatisticsPoolingComponent:
        dim, period = read_dim(reader, "<InputDim>"), read_dim(reader, "<InputPeriod>")
        left = read_field(reader, "<LeftContext>", reader.int)
        self = cls(dim, period, left, read_field(reader, "<RightContext>", reader.int))
        self.num_log_count_features = read_field(reader, "<NumLogCountFeatures>", reader.int)
        self.output_stddevs = read_field(reader, "<OutputStddevs>", reader.bool)
        self.variance_floor = read_field(reader, "<VarianceFloor>", reader.float)
        return read_end(reader, self._check(reader))

    def write(self, writer: Writer) -> None:
        write_tagged(
            writer,
            self.type_name,
            InputDim=self.input_dim,
            InputPeriod=self.input_period,
            LeftContext=self.left_context,
            RightContext=self.right_context,
            NumLogCountFeatures=self.num_log_count_features,
            OutputStddevs=self.output_stddevs,
            VarianceFloor=float(self.variance_floor),
        )

    def _window(self, t: IntArray) -> tuple[IntArray, IntArray]:
        first = t - self.left_context
        return first, np.where(t % self.input_period, first - 1, t + self.right_context)

    def precompute(self, inputs: Indexes, outputs: Indexes, backward: bool) -> PoolingIndexes:
        ranges = self._ranges(_lane_order(inputs), outputs)
        return PoolingIndexes(ranges, _readers(ranges, len(inputs) if backward else 0))

    @staticmethod
    def read_precomputed(reader: Reader) -> PoolingIndexes:
        tags = ("<ForwardIndexes>", "<BackwardIndexes>")
        return PoolingIndexes(*(read_field(reader, tag, reader.int_pair_vector) for tag in tags))

    def _moments(self, view: View) -> View:
        return view.col_range(self.num_log_count_features, self.input_dim - 1)

    @staticmethod
    def _halves(view: View) -> tuple[View, View]:
        half = view.cols // 2
        return view.col_range(0, half), view.col_range(half, half)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        ranges = _checked_ranges(precomputed, PoolingIndexes, x.height, y.height)
        sums = b.temporary(y.height, x.cols)
        b.emit(SumRanges(sums, x, ranges))
        counts = sums.col_range(0, 1)
        moments = b.map(self._moments(y), Op.DIV, sums.col_range(1, x.cols - 1), counts)
        if self.num_log_count_features:
            b.map(y.col_range(0, self.num_log_count_features), Op.LOG, counts)
        if self.output_stddevs:
            mean, spread = self._halves(moments)
            b.map(spread, Op.MUL, mean, mean, alpha=-1, accumulate=True)
            b.map(spread, Op.SQRT, b.map(spread, Op.MAX, spread, self.variance_floor))

    def backward(self, b: Builder, step: Backward) -> None:
        """The counts are taken as constants, and so get no derivative."""
        dx, dy = step.dx, self._moments(step.dy)
        if not dx:
            return
        ranges = _checked_ranges(step.precomputed, PoolingIndexes, dx.height, dy.height)
        counts = b.temporary(dy.height, 1)
        if self.num_log_count_features and step.y:
            b.map(counts, Op.EXP, step.y.col_range(0, 1))
        elif step.x:
            b.emit(SumRanges(counts, step.x.col_range(0, 1), ranges))
        by_sums = b.map(b.like(dy), Op.DIV, dy, counts)
        if self.output_stddevs and step.y:
            mean, stddev = self._halves(self._moments(step.y))
            by_sum, by_square = self._halves(by_sums)
            b.map(by_square, Op.DIV, by_square, stddev, alpha=0.5)
            b.map(by_sum, Op.MUL, mean, by_square, alpha=-2, accumulate=True)
        b.emit(
            SumRanges(
                dx.col_range(1, dy.cols), by_sums, _readers(ranges, dx.height), accumulate=True
            )
        )
