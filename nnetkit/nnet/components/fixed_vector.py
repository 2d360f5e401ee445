"""A scale or a bias for each column, which training leaves alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import (
    gaussian,
    read_end,
    read_tensor,
    tensor_from_file,
    write_tagged,
)
from nnetkit.nnet.components.shapes import SameDimComponent
from nnetkit.nnet.components.summaries import parameter_stats
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Op

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


_IN_PLACE = Property.SIMPLE | Property.PROPAGATE_IN_PLACE | Property.BACKPROP_IN_PLACE


class FixedScaleComponent(SameDimComponent):
    properties = _IN_PLACE

    def __init__(self, scales: FloatArray) -> None:
        self.scales = scales
        self.dim = len(scales)

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> FixedScaleComponent:
        if line.has("scales"):
            return cls(tensor_from_file(line, "scales", 1))
        if line.has("scale"):
            return cls(np.full(line.dim("dim"), line.float("scale"), np.float32))
        return cls(gaussian(rng, (line.dim("dim"),), 1))

    @classmethod
    def read(cls, reader: Reader) -> FixedScaleComponent:
        return read_end(reader, cls(read_tensor(reader, "<Scales>", None)))

    def write(self, writer: Writer) -> None:
        write_tagged(writer, self.type_name, Scales=self.scales)

    def info(self) -> str:
        return super().info() + parameter_stats("scales", self.scales, include_mean=True)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.map(y, Op.MUL, x, b.parameter("scales"))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx:
            b.map(step.dx, Op.MUL, step.dy, b.parameter("scales"))


class FixedBiasComponent(SameDimComponent):
    properties = _IN_PLACE

    def __init__(self, bias: FloatArray) -> None:
        self.bias = bias
        self.dim = len(bias)

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> FixedBiasComponent:
        if line.has("bias"):
            return cls(tensor_from_file(line, "bias", 1))
        return cls(gaussian(rng, (line.dim("dim"),), 1))

    @classmethod
    def read(cls, reader: Reader) -> FixedBiasComponent:
        return read_end(reader, cls(read_tensor(reader, "<Bias>", None)))

    def write(self, writer: Writer) -> None:
        write_tagged(writer, self.type_name, Bias=self.bias)

    def info(self) -> str:
        return super().info() + parameter_stats("bias", self.bias, include_mean=True)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.map(y, Op.ADD, x, b.parameter("bias"))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx:
            b.copy(step.dx, step.dy)
