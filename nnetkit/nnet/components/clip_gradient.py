"""Passes values on unchanged, and limits the derivatives that come back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.backprop_truncation import clipping_scales
from nnetkit.nnet.components.fields import read_dim, read_end, read_field, write_tagged
from nnetkit.nnet.components.shapes import SameDimComponent
from nnetkit.nnet.components.stored_sums import KeepsStatistics, count_rows
from nnetkit.nnet.components.summaries import settings
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Op

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


def _as_int32(count: float) -> int:
    """A count as the file's 32-bit integer."""
    return int(np.clip(np.nan_to_num(count), -(2**31), 2**31 - 1))


class ClipGradientComponent(KeepsStatistics, SameDimComponent):
    """It clips each value, or each row's norm. A threshold of 0 stops all derivatives."""

    properties = (
        Property.SIMPLE
        | Property.PROPAGATE_IN_PLACE
        | Property.BACKPROP_IN_PLACE
        | Property.BACKPROP_NEEDS_INPUT
    )
    statistic_names = ("num_clipped", "count")
    num_clipped = count = num_self_repaired = num_backpropped = 0.0
    self_repair_clipped_proportion_threshold = 1.0
    self_repair_target = self_repair_scale = 0.0

    def __init__(self, dim: int, clipping_threshold: float, norm_based_clipping: bool) -> None:
        self.dim = dim
        self.clipping_threshold = clipping_threshold
        self.norm_based_clipping = norm_based_clipping

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> ClipGradientComponent:
        dim, threshold = line.dim("dim"), line.float("clipping-threshold", 15.0, low=0)
        self = cls(dim, threshold, line.bool("norm-based-clipping", False))
        proportion = line.float("self-repair-clipped-proportion-threshold", 0.01, low=0)
        self.self_repair_clipped_proportion_threshold = proportion
        self.self_repair_target = line.float("self-repair-target", 0.0, low=0)
        self.self_repair_scale = line.float("self-repair-scale", 1.0, low=0)
        return self

    @classmethod
    def read(cls, reader: Reader) -> ClipGradientComponent:
        dim = read_dim(reader, "<Dim>")
        threshold = read_field(reader, "<ClippingThreshold>", reader.float)
        self = cls(dim, threshold, read_field(reader, "<NormBasedClipping>", reader.bool))
        if reader.accept("<SelfRepairClippedProportionThreshold>"):
            self.self_repair_clipped_proportion_threshold = reader.float()
            self.self_repair_target = read_field(reader, "<SelfRepairTarget>", reader.float)
            self.self_repair_scale = read_field(reader, "<SelfRepairScale>", reader.float)
        self.num_clipped = read_field(reader, "<NumElementsClipped>", reader.int)
        self.count = read_field(reader, "<NumElementsProcessed>", reader.int)
        if reader.accept("<NumSelfRepaired>"):
            self.num_self_repaired = reader.int()
            self.num_backpropped = read_field(reader, "<NumBackpropped>", reader.int)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        write_tagged(
            writer,
            self.type_name,
            Dim=self.dim,
            ClippingThreshold=float(self.clipping_threshold),
            NormBasedClipping=self.norm_based_clipping,
            SelfRepairClippedProportionThreshold=float(
                self.self_repair_clipped_proportion_threshold
            ),
            SelfRepairTarget=float(self.self_repair_target),
            SelfRepairScale=float(self.self_repair_scale),
            NumElementsClipped=_as_int32(self.num_clipped),
            NumElementsProcessed=_as_int32(self.count),
            NumSelfRepaired=_as_int32(self.num_self_repaired),
            NumBackpropped=_as_int32(self.num_backpropped),
        )

    def info(self) -> str:
        text = self.type_name + settings(
            dim=self.dim,
            norm_based_clipping=self.norm_based_clipping,
            clipping_threshold=self.clipping_threshold,
            clipped_proportion=self.num_clipped / self.count if self.count > 0 else 0,
        )
        if self.self_repair_scale:
            proportion = self.self_repair_clipped_proportion_threshold
            text += settings(
                self_repair_clipped_proportion_threshold=proportion,
                self_repair_target=self.self_repair_target,
                self_repair_scale=self.self_repair_scale,
            )
        return text

    def scale(self, factor: float) -> None:
        self.num_clipped, self.count = self._counts_times(factor)

    def add(self, factor: float, other: Any) -> None:
        self.num_clipped, self.count = other._counts_times(factor, self.num_clipped, self.count)

    def _counts_times(self, factor: float, clipped: float = 0, count: float = 0) -> list[int]:
        """With Kaldi's rounding: single precision, and then towards zero."""
        own = np.array([self.num_clipped, self.count], np.float32) * np.float32(factor)
        return [_as_int32(float(each)) for each in own + np.array([clipped, count], np.float32)]

    def zero_stats(self) -> None:
        super().zero_stats()
        self.num_self_repaired = self.num_backpropped = 0.0

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.copy(y, x)

    def backward(self, b: Builder, step: Backward) -> None:
        dx, dy, threshold = step.dx, step.dy, self.clipping_threshold
        if not dx:
            return
        if threshold <= 0:
            b.copy(dx, dy if threshold else 0)
            return
        if step.update:
            count_rows(b, "num_backpropped", 1)
        if not self.norm_based_clipping:
            b.map(dx, Op.MAX, b.map(dx, Op.MIN, dy, threshold), -threshold)
            return
        squares = b.sum(b.temporary(dy.height, 1), 1, dy, dy)
        count_name = "num_clipped" if step.update else None
        b.map(dx, Op.MUL, dy, clipping_scales(b, squares, threshold, count_name))
        if step.update:
            count_rows(b, "count", dy.height)
            if step.x and (repair_values := b.repair(1, 3)):
                self._repair(b, step.x, dx, self._repair_strength(b, repair_values))

    def _repair_strength(self, b: Builder, repair_values: View) -> View:
        """`repair_values` is a scale, and the rows that were clipped and seen before this run."""
        clipped, seen = (
            b.map(
                b.temporary(1, 1), Op.ADD, repair_values.col_range(col, 1), b.statistic(name, 1, 1)
            )
            for col, name in enumerate(("num_clipped", "count"), 1)
        )
        share = b.map(clipped, Op.DIV, clipped, seen)
        strength = b.map(seen, Op.GREATER, share, self.self_repair_clipped_proportion_threshold)
        b.map(
            strength,
            Op.MUL,
            b.map(strength, Op.MUL, strength, share),
            repair_values.col_range(0, 1),
        )
        b.map(b.statistic("num_self_repaired", 1, 1), Op.GREATER, strength, 0, accumulate=True)
        return strength

    def _repair(self, b: Builder, x: View, dx: View, strength: View) -> None:
        """Turn the derivatives towards smaller inputs, and keep the sum of their norms."""

        def norms(rows: View) -> View:
            squares = b.sum(b.temporary(rows.height, 1), 1, rows, rows)
            total = b.sum(b.temporary(1, 1), 0, b.map(squares, Op.SQRT, squares))
            return b.map(total, Op.MAX, total, 1e-30)

        inwards = b.map(b.like(x), Op.MIN, x, self.self_repair_target)
        b.map(inwards, Op.SUB, b.map(inwards, Op.MAX, inwards, -self.self_repair_target), x)
        before = norms(dx)
        b.map(inwards, Op.DIV, inwards, norms(inwards))
        b.map(dx, Op.MUL, inwards, b.map(b.like(before), Op.MUL, before, strength), accumulate=True)
        b.map(dx, Op.MUL, dx, b.map(before, Op.DIV, before, norms(dx)))
