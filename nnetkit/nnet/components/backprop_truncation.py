"""Limits the derivatives that flow back through a recurrence."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import (
    Double,
    read_dim,
    read_end,
    read_field,
    read_optional,
    require,
    require_fit,
    write_tagged,
)
from nnetkit.nnet.components.shapes import SameDimComponent
from nnetkit.nnet.components.stored_sums import KeepsStatistics, count_rows
from nnetkit.nnet.components.summaries import settings
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Gather, Op

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


_NO_LIMIT = 1e10


class Boundaries(NamedTuple):
    """-1 for each row whose recurrence crosses into another interval of time, and otherwise 0."""

    zeroing: FloatArray

    def write(self, writer: Writer) -> None:
        tag = "BackpropTruncationComponentPrecomputedIndexes"
        write_tagged(writer, tag, Zeroing=self.zeroing, ZeroingSum=-float(self.zeroing.sum()))


def clipping_scales(b: Builder, squares: View, threshold: float, count_name: str | None) -> View:
    """The factors that bring rows with these squared norms down to the threshold.

    With a `count_name`, that statistic counts the rows that were above it.
    """
    scales = b.map(b.like(squares), Op.MAX, squares, threshold**2, alpha=threshold**-2)
    if count_name:
        clipped = b.map(b.like(squares), Op.GREATER, squares, threshold**2)
        b.sum(b.statistic(count_name, 1, 1), 0, clipped, accumulate=True)
    return b.map(scales, Op.POW, scales, -0.5)


class BackpropTruncationComponent(KeepsStatistics, SameDimComponent):
    """Clips the norm of each row's derivative, and zeroes large ones at every boundary."""

    properties = Property.PROPAGATE_IN_PLACE | Property.BACKPROP_IN_PLACE
    statistic_names = ("num_clipped", "num_zeroed", "count", "count_zeroing_boundaries")
    num_clipped = num_zeroed = count = count_zeroing_boundaries = 0.0
    value_scale = 1.0
    clipping_threshold = 30.0
    zeroing_threshold = 15.0
    zeroing_interval = 20
    recurrence_interval = 1

    def __init__(self, dim: int) -> None:
        self.dim = dim

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> BackpropTruncationComponent:
        self = cls(line.dim("dim"))
        self.value_scale = line.float("scale", 1.0)
        if self.value_scale <= 0:
            raise line.bad_value("scale", "a positive number")
        self.clipping_threshold = line.float("clipping-threshold", 30.0, low=0)
        self.zeroing_threshold = line.float("zeroing-threshold", 15.0, low=0)
        self.zeroing_interval = line.int("zeroing-interval", 20, low=1)
        self.recurrence_interval = line.int("recurrence-interval", 1, low=1)
        return self

    @classmethod
    def read(cls, reader: Reader) -> BackpropTruncationComponent:
        self = cls(read_dim(reader, "<Dim>"))
        self.value_scale = read_optional(reader, "<Scale>", reader.float, 1.0)
        self.clipping_threshold = read_field(reader, "<ClippingThreshold>", reader.float)
        self.zeroing_threshold = read_field(reader, "<ZeroingThreshold>", reader.float)
        self.zeroing_interval = read_field(reader, "<ZeroingInterval>", reader.int)
        require(reader, self.zeroing_interval > 0, "<ZeroingInterval> must be positive")
        self.recurrence_interval = read_field(reader, "<RecurrenceInterval>", reader.int)
        self.num_clipped = read_field(reader, "<NumElementsClipped>", reader.double)
        self.num_zeroed = read_field(reader, "<NumElementsZeroed>", reader.double)
        self.count = read_field(reader, "<NumElementsProcessed>", reader.double)
        self.count_zeroing_boundaries = read_field(reader, "<NumZeroingBoundaries>", reader.double)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        write_tagged(
            writer,
            self.type_name,
            Dim=self.dim,
            Scale=float(self.value_scale),
            ClippingThreshold=float(self.clipping_threshold),
            ZeroingThreshold=float(self.zeroing_threshold),
            ZeroingInterval=self.zeroing_interval,
            RecurrenceInterval=self.recurrence_interval,
            NumElementsClipped=Double(self.num_clipped),
            NumElementsZeroed=Double(self.num_zeroed),
            NumElementsProcessed=Double(self.count),
            NumZeroingBoundaries=Double(self.count_zeroing_boundaries),
        )

    def info(self) -> str:
        boundaries = self.count_zeroing_boundaries
        return self.type_name + settings(
            dim=self.dim,
            scale=self.value_scale,
            count=f"{self.count:.3g}",
            recurrence_interval=self.recurrence_interval,
            clipping_threshold=self.clipping_threshold,
            clipped_proportion=self.num_clipped / self.count if self.count > 0 else 0,
            zeroing_threshold=self.zeroing_threshold,
            zeroing_interval=self.zeroing_interval,
            zeroed_proportion=self.num_zeroed / boundaries if boundaries > 0 else 0,
            count_zeroing_boundaries=f"{np.trunc(boundaries):.0f}",
        )

    def precompute(self, inputs: Indexes, outputs: Indexes, backward: bool) -> Boundaries:
        # Each sequence has its boundaries at other times.
        phase = (ix.t_of(outputs) - ix.n_of(outputs)) % self.zeroing_interval
        crosses = (phase - self.recurrence_interval) // self.zeroing_interval != 0
        return Boundaries(np.where(crosses, np.float32(-1), np.float32(0)))

    @staticmethod
    def read_precomputed(reader: Reader) -> Boundaries:
        zeroing = read_field(reader, "<Zeroing>", reader.vector)
        read_field(reader, "<ZeroingSum>", reader.float)
        return Boundaries(zeroing)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.copy(y, x, alpha=self.value_scale)

    def backward(self, b: Builder, step: Backward) -> None:
        if not step.dx:
            return
        dy, boundaries = step.dy, step.precomputed
        require_fit(isinstance(boundaries, Boundaries) and boundaries.zeroing.size == dy.height)
        squares = b.sum(b.temporary(dy.height, 1), 1, dy, dy, alpha=self.value_scale**2)
        threshold = self.clipping_threshold if self.clipping_threshold > 0 else _NO_LIMIT
        scales = clipping_scales(b, squares, threshold, "num_clipped" if step.update else None)
        if step.update:
            count_rows(b, "count", dy.height)
        if crossing := int(np.count_nonzero(boundaries.zeroing)):
            zeroed = b.like(squares)
            b.emit(
                Gather(zeroed, 0, squares, np.where(boundaries.zeroing, np.arange(dy.height), -1))
            )
            threshold = self.zeroing_threshold if self.zeroing_threshold > 0 else _NO_LIMIT
            b.map(zeroed, Op.GREATER, zeroed, threshold**2)
            b.map(scales, Op.WHERE, zeroed, 0, scales)
            if step.update:
                b.sum(b.statistic("num_zeroed", 1, 1), 0, zeroed, accumulate=True)
                count_rows(b, "count_zeroing_boundaries", crossing)
        b.map(step.dx, Op.MUL, dy, scales, alpha=self.value_scale)
