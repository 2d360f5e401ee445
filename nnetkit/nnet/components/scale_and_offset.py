"""A learned scale and offset for each column of a block."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import (
    read_dim,
    read_end,
    read_field,
    read_tensor,
    require_multiple,
)
from nnetkit.nnet.components.shapes import SameDimComponent
from nnetkit.nnet.components.summaries import parameter_stats, settings
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Op

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


_SMALLEST_SCALE = 1e-4


class ScaleAndOffsetComponent(SameDimComponent, UpdatableComponent):
    """Scales are kept away from zero, so that the backward pass can recover the input."""

    parameter_names = ("scales", "offsets")
    use_natural_gradient = True
    rank_in = rank_out = 20

    def __init__(self, dim: int, scales: FloatArray, offsets: FloatArray) -> None:
        self.dim = dim
        self.scales = scales
        self.offsets = offsets

    @property
    def properties(self) -> Property:
        flags = Property.SIMPLE | Property.UPDATABLE | Property.BACKPROP_NEEDS_OUTPUT
        flags |= Property.PROPAGATE_IN_PLACE | Property.BACKPROP_IN_PLACE
        if self.dim != len(self.scales):
            flags |= Property.INPUT_CONTIGUOUS | Property.OUTPUT_CONTIGUOUS
        return flags

    @property
    def nonzero_scales(self) -> FloatArray:
        scales = self.scales
        return np.where(
            scales < 0, scales.clip(None, -_SMALLEST_SCALE), scales.clip(_SMALLEST_SCALE)
        )

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> ScaleAndOffsetComponent:
        dim = line.dim("dim")
        width = line.dim("block-dim", dim)
        require_multiple(line, dim=dim, block_dim=width)
        self = cls(dim, np.ones(width, np.float32), np.zeros(width, np.float32))
        self.configure_training(line)
        self.use_natural_gradient = line.bool("use-natural-gradient", True)
        self.rank_in = self.rank_out = line.dim("rank", 20)
        return self

    @classmethod
    def read(cls, reader: Reader) -> ScaleAndOffsetComponent:
        self = cls.__new__(cls)
        self.read_header(reader)
        self.dim = read_dim(reader, "<Dim>")
        self.scales = read_tensor(reader, "<Scales>", None)
        require_multiple(reader, dim=self.dim, block_dim=len(self.scales))
        self.offsets = read_tensor(reader, "<Offsets>", len(self.scales))
        self.use_natural_gradient = read_field(reader, "<UseNaturalGradient>", reader.bool)
        self.rank_in = self.rank_out = read_field(reader, "<Rank>", reader.int)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(
            writer,
            Dim=self.dim,
            Scales=self.scales,
            Offsets=self.offsets,
            UseNaturalGradient=self.use_natural_gradient,
            Rank=self.rank_in,
        )

    def info(self) -> str:
        text = super().info() + settings(rank=self.rank_in)
        if self.dim != len(self.scales):
            text += settings(block_size=len(self.scales))
        text += parameter_stats("scales", self.scales, include_mean=True)
        return text + parameter_stats("offsets", self.offsets, include_mean=True)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        scales, offsets = b.parameter("nonzero_scales"), b.parameter("offsets")
        b.map(y.split(scales.cols), Op.MUL_ADD, x.split(scales.cols), scales, offsets)

    def backward(self, b: Builder, step: Backward) -> None:
        dy = step.dy.split(len(self.scales))
        if step.update and step.y:
            x = b.map(b.like(dy), Op.SUB, step.y.split(dy.cols), b.parameter("offsets"))
            b.map(x, Op.DIV, x, b.parameter("nonzero_scales"))
            b.sum(b.gradient("scales"), 0, x, dy, accumulate=True)
            b.sum(b.gradient("offsets"), 0, dy, accumulate=True)
        if step.dx:
            b.map(step.dx.split(dy.cols), Op.MUL, dy, b.parameter("scales"))
