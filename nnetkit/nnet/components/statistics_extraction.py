"""The first stage of pooling: sums over short stretches of time."""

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
    require_multiple,
    write_tagged,
)
from nnetkit.nnet.components.time_windows import WindowedComponent, checked_ranges, readers_of
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Op, SumRanges

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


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


class StatisticsExtractionComponent(WindowedComponent):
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
        dim = line.dim("input-dim")
        periods = line.dim("input-period", 1), line.dim("output-period", 1)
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
        ranges = self.input_ranges(inputs, outputs)
        return ExtractionIndexes(ranges, readers_of(ranges, len(inputs) if backward else 0)[:, 0])

    @staticmethod
    def read_precomputed(reader: Reader) -> ExtractionIndexes:
        ranges = read_field(reader, "<ForwardIndexes>", reader.int_pair_vector)
        read_field(reader, "<Counts>", reader.vector)
        return ExtractionIndexes(ranges, read_field(reader, "<BackwardIndexes>", reader.int_vector))

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        ranges = checked_ranges(precomputed, ExtractionIndexes, x.height, y.height)
        # What is summed, after its first output column: ones for the count, x, and x squared.
        terms = [(0, b.copy(b.temporary(x.height, 1), 1)), (1, x)]
        if self.include_variance:
            terms.append((1 + x.cols, b.map(b.like(x), Op.MUL, x, x)))
        for col, term in terms:
            b.emit(SumRanges(y.col_range(col, term.cols), term, ranges, accumulate=True))

    def backward(self, b: Builder, step: Backward) -> None:
        dx, dy = step.dx, step.dy
        if not dx:
            return
        ranges = checked_ranges(step.precomputed, ExtractionIndexes, dx.height, dy.height)
        readers = readers_of(ranges, dx.height)
        b.emit(SumRanges(dx, dy.col_range(1, dx.cols), readers))
        if self.include_variance and step.x:
            square_derivs = b.like(dx)
            b.emit(SumRanges(square_derivs, dy.col_range(1 + dx.cols, dx.cols), readers))
            b.map(dx, Op.MUL, square_derivs, step.x, alpha=2, accumulate=True)
