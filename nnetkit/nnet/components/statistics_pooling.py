"""The second stage of pooling: means and standard deviations over a long context."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import (
    read_dim,
    read_end,
    read_field,
    require,
    require_multiple,
    write_tagged,
)
from nnetkit.nnet.components.time_windows import WindowedComponent, checked_ranges, readers_of
from nnetkit.nnet.config_line import MAX_DIM, ConfigLine
from nnetkit.plan.primitives import Op, SumRanges

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class PoolingIndexes(NamedTuple):
    """The input rows of each output, and for Kaldi's backward pass the outputs of each input."""

    ranges: IntArray
    backward_ranges: IntArray

    def write(self, writer: Writer) -> None:
        tag = "StatisticsPoolingComponentPrecomputedIndexes"
        write_tagged(writer, tag, ForwardIndexes=self.ranges, BackwardIndexes=self.backward_ranges)


class StatisticsPoolingComponent(WindowedComponent):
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
        """Only a t that is a multiple of the period has an output."""
        first = t - self.left_context
        return first, np.where(t % self.input_period, first - 1, t + self.right_context)

    def precompute(self, inputs: Indexes, outputs: Indexes, backward: bool) -> PoolingIndexes:
        ranges = self.input_ranges(inputs, outputs)
        return PoolingIndexes(ranges, readers_of(ranges, len(inputs) if backward else 0))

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
        ranges = checked_ranges(precomputed, PoolingIndexes, x.height, y.height)
        sums = b.temporary(y.height, x.cols)
        b.emit(SumRanges(sums, x, ranges))
        counts = sums.col_range(0, 1)
        moments = b.map(self._moments(y), Op.DIV, sums.col_range(1, x.cols - 1), counts)
        if self.num_log_count_features:
            b.map(y.col_range(0, self.num_log_count_features), Op.LOG, counts)
        if self.output_stddevs:
            mean, stddev = self._halves(moments)  # the second half starts as the mean square
            b.map(stddev, Op.MUL, mean, mean, alpha=-1, accumulate=True)
            b.map(stddev, Op.SQRT, b.map(stddev, Op.MAX, stddev, self.variance_floor))

    def backward(self, b: Builder, step: Backward) -> None:
        """The counts are taken as constants, and so get no derivative."""
        dx, dy = step.dx, self._moments(step.dy)
        if not dx:
            return
        ranges = checked_ranges(step.precomputed, PoolingIndexes, dx.height, dy.height)
        counts = b.temporary(dy.height, 1)
        if self.num_log_count_features and step.y:
            b.map(counts, Op.EXP, step.y.col_range(0, 1))
        elif step.x:
            b.emit(SumRanges(counts, step.x.col_range(0, 1), ranges))
        input_derivs = b.map(b.like(dy), Op.DIV, dy, counts)
        if self.output_stddevs and step.y:
            mean, stddev = self._halves(self._moments(step.y))
            sum_derivs, square_derivs = self._halves(input_derivs)
            b.map(square_derivs, Op.DIV, square_derivs, stddev, alpha=0.5)
            b.map(sum_derivs, Op.MUL, mean, square_derivs, alpha=-2, accumulate=True)
        b.emit(
            SumRanges(
                dx.col_range(1, dy.cols),
                input_derivs,
                readers_of(ranges, dx.height),
                accumulate=True,
            )
        )
