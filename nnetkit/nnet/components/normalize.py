"""Scales each row, or each block of it, to a fixed root mean square."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.nnet.component import Backward, Component, Property
from nnetkit.nnet.components.fields import (
    read_dim,
    read_end,
    read_field,
    read_optional,
    require,
    require_multiple,
    write_tagged,
)
from nnetkit.nnet.components.summaries import settings
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Op

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


_SMALLEST_MEAN_SQUARE = 2.0**-66


class NormalizeComponent(Component):
    """With `add_log_stddev`, each block of the output ends with the log of its input's RMS."""

    target_rms = 1.0
    add_log_stddev = False

    def __init__(self, dim: int, block_dim: int | None = None) -> None:
        self.dim = dim
        self.block_dim = block_dim or dim

    @property
    def input_dim(self) -> int:
        return self.dim

    @property
    def output_dim(self) -> int:
        return self.dim + self.add_log_stddev * (self.dim // self.block_dim)

    @property
    def properties(self) -> Property:
        flags = Property.SIMPLE | Property.BACKPROP_NEEDS_INPUT | Property.BACKPROP_ADDS
        if not self.add_log_stddev:
            flags |= Property.PROPAGATE_IN_PLACE | Property.BACKPROP_IN_PLACE
        if self.block_dim != self.dim:
            flags |= Property.INPUT_CONTIGUOUS | Property.OUTPUT_CONTIGUOUS
        return flags

    def _check(self, source: Reader | ConfigLine) -> None:
        require_multiple(source, dim=self.dim, block_dim=self.block_dim)
        require(source, self.target_rms > 0, f"target-rms is {self.target_rms:g}, not positive")

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> NormalizeComponent:
        dim = line.dim("input-dim" if line.has("input-dim") and not line.has("dim") else "dim")
        self = cls(dim, line.dim("block-dim", dim))
        self.target_rms = line.float("target-rms", 1.0)
        self.add_log_stddev = line.bool("add-log-stddev", False)
        self._check(line)
        return self

    @classmethod
    def read(cls, reader: Reader) -> NormalizeComponent:
        dim = read_dim(reader, "<Dim>" if reader.peek_token() == "<Dim>" else "<InputDim>")
        self = cls(dim, read_dim(reader, "<BlockDim>", dim))
        self.target_rms = read_optional(reader, "<TargetRms>", reader.float, 1.0)
        self.add_log_stddev = read_optional(reader, "<AddLogStddev>", reader.bool, False)
        self._check(reader)
        if reader.accept("<ValueAvg>"):  # older files have the statistics of a nonlinearity
            reader.vector()
            read_field(reader, "<DerivAvg>", reader.vector)
            read_field(reader, "<Count>", reader.double)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        write_tagged(
            writer,
            self.type_name,
            InputDim=self.dim,
            BlockDim=self.block_dim if self.block_dim != self.dim else None,
            TargetRms=float(self.target_rms),
            AddLogStddev=self.add_log_stddev,
        )

    def info(self) -> str:
        text = super().info()
        text += settings(target_rms=self.target_rms, add_log_stddev=self.add_log_stddev)
        return text + (settings(block_dim=self.block_dim) if self.block_dim != self.dim else "")

    def _mean_square(self, b: Builder, x: View) -> View:
        """Of each row, relative to the target, and floored."""
        alpha = 1 / (x.cols * self.target_rms**2)
        column = b.sum(b.temporary(x.height, 1), 1, x, x, alpha=alpha)
        return b.map(column, Op.MAX, column, _SMALLEST_MEAN_SQUARE)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        width = self.block_dim
        x, y = x.split(width), y.split(width + self.add_log_stddev)
        mean_square = self._mean_square(b, x)
        if self.add_log_stddev:
            last = b.map(y.col_range(width, 1), Op.LOG, mean_square, alpha=0.5)
            b.copy(last, math.log(self.target_rms), accumulate=True)
        b.map(y.col_range(0, width), Op.MUL, x, b.map(mean_square, Op.POW, mean_square, -0.5))

    def backward(self, b: Builder, step: Backward) -> None:
        if not (step.dx and step.x):
            return
        width = self.block_dim
        x, dx = step.x.split(width), step.dx.split(width)
        whole = step.dy.split(width + self.add_log_stddev)
        dy = whole.col_range(0, width)
        mean_square = self._mean_square(b, x)
        scale = b.map(b.like(mean_square), Op.POW, mean_square, -0.5)
        # dx = scale * dy + radial * x. At the floor, the scale does not depend on x.
        radial = b.sum(b.like(scale), 1, x, dy, alpha=-1)
        b.map(radial, Op.MUL, radial, scale)
        above = b.map(b.like(scale), Op.GREATER, mean_square, _SMALLEST_MEAN_SQUARE)
        b.map(radial, Op.MUL, radial, above)
        if self.add_log_stddev:
            b.copy(radial, whole.col_range(width, 1), accumulate=True)
        b.map(radial, Op.DIV, radial, mean_square, alpha=1 / (width * self.target_rms**2))
        b.map(dx, Op.MUL, dy, scale, accumulate=dx != dy)
        b.map(dx, Op.MUL, x, radial, accumulate=True)
