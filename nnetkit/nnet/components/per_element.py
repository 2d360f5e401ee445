"""A learned scale, or a learned offset, for each column."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import (
    check_stated_dim,
    gaussian,
    read_dim,
    read_end,
    read_field,
    read_optional,
    read_tensor,
    require_multiple,
    tensor_from_file,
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


S = TypeVar("S", bound="PerElementScaleComponent")

_IN_PLACE = (
    Property.SIMPLE | Property.UPDATABLE | Property.PROPAGATE_IN_PLACE | Property.BACKPROP_IN_PLACE
)


def _random_vector(line: ConfigLine, rng: np.random.Generator, dim: int, mean: float) -> FloatArray:
    stddev = line.float("param-stddev", 0.0, low=0)
    return gaussian(rng, (dim,), stddev, line.float("param-mean", mean))


class PerElementScaleComponent(SameDimComponent, UpdatableComponent):
    properties = _IN_PLACE | Property.BACKPROP_NEEDS_INPUT
    parameter_names = ("scales",)
    file_option = "vector"

    def __init__(self, scales: FloatArray) -> None:
        self.scales = scales
        self.dim = len(scales)

    @classmethod
    def from_config(cls: type[S], line: ConfigLine, rng: np.random.Generator) -> S:
        if line.has(cls.file_option):
            self = cls(tensor_from_file(line, cls.file_option, 1))
            check_stated_dim(line, "dim", self.dim)
        else:
            self = cls(_random_vector(line, rng, line.dim("dim"), 1.0))
        self.configure_training(line)
        if cls.use_natural_gradient:
            self.rank_in = line.dim("rank", 8)
            self.configure_history(line)
            self.configure_estimators(line, update_period=10)
        return self

    @classmethod
    def read(cls: type[S], reader: Reader) -> S:
        self = cls.__new__(cls)
        self.read_header(reader)
        self.scales = read_tensor(reader, "<Params>", None)
        self.dim = len(self.scales)
        self.read_late_is_gradient(reader)
        if cls.use_natural_gradient:
            self.rank_in = read_field(reader, "<Rank>", reader.int)
            self.update_period = read_field(reader, "<UpdatePeriod>", reader.int)
            self.num_samples_history = read_field(reader, "<NumSamplesHistory>", reader.float)
            self.alpha_in = read_field(reader, "<Alpha>", reader.float)
            read_optional(reader, "<MaxChangePerMinibatch>", reader.float, 0.0)  # obsolete
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(writer, Params=self.scales)

    def info(self) -> str:
        text = super().info() + settings(scales_min=self.scales.min(), scales_max=self.scales.max())
        return text + parameter_stats("scales", self.scales, include_mean=True)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.map(y, Op.MUL, x, b.parameter("scales"))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.update and step.x:
            b.sum(b.gradient("scales"), 0, step.x, step.dy, accumulate=True)
        if step.dx:
            b.map(step.dx, Op.MUL, step.dy, b.parameter("scales"))


class NaturalGradientPerElementScaleComponent(PerElementScaleComponent):
    file_option = "scales"
    use_natural_gradient = True
    rank_in, update_period = 8, 10

    def write(self, writer: Writer) -> None:
        self.write_with(
            writer,
            Params=self.scales,
            IsGradient=self.is_gradient,
            Rank=self.rank_in,
            UpdatePeriod=self.update_period,
            NumSamplesHistory=float(self.num_samples_history),
            Alpha=float(self.alpha_in),
        )

    def info(self) -> str:
        return super().info() + settings(
            rank=self.rank_in,
            update_period=self.update_period,
            num_samples_history=self.num_samples_history,
            alpha=self.alpha_in,
        )


class PerElementOffsetComponent(SameDimComponent, UpdatableComponent):
    """The offsets are repeated for each block of the row."""

    parameter_names = ("offsets",)
    use_natural_gradient = True
    rank_in, update_period = 20, 4

    def __init__(self, dim: int, offsets: FloatArray) -> None:
        self.dim = dim
        self.offsets = offsets

    @property
    def properties(self) -> Property:
        return (
            _IN_PLACE if self.dim == len(self.offsets) else _IN_PLACE | Property.OUTPUT_CONTIGUOUS
        )

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> PerElementOffsetComponent:
        if line.has("vector"):
            offsets = tensor_from_file(line, "vector", 1)
            self = cls(line.dim("dim", len(offsets)), offsets)
        else:
            dim = line.dim("dim")
            self = cls(dim, _random_vector(line, rng, line.dim("block-dim", dim), 0.0))
        require_multiple(line, dim=self.dim, block_dim=len(self.offsets))
        self.configure_training(line)
        self.use_natural_gradient = line.bool("use-natural-gradient", True)
        return self

    @classmethod
    def read(cls, reader: Reader) -> PerElementOffsetComponent:
        self = cls.__new__(cls)
        self.read_header(reader)
        self.offsets = read_tensor(reader, "<Offsets>", None)
        self.read_late_is_gradient(reader)
        self.dim = read_dim(reader, "<Dim>", len(self.offsets))
        require_multiple(reader, dim=self.dim, block_dim=len(self.offsets))
        self.use_natural_gradient = read_optional(reader, "<UseNaturalGradient>", reader.bool, True)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(
            writer, Offsets=self.offsets, Dim=self.dim, UseNaturalGradient=self.use_natural_gradient
        )

    def info(self) -> str:
        text = super().info() + settings(
            offsets_min=self.offsets.min(),
            offsets_max=self.offsets.max(),
            block_dim=len(self.offsets),
            use_natural_gradient=self.use_natural_gradient,
        )
        return text + parameter_stats("offsets", self.offsets, include_mean=True)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        width = len(self.offsets)
        b.map(y.split(width), Op.ADD, x.split(width), b.parameter("offsets"))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.update:
            b.sum(b.gradient("offsets"), 0, step.dy.split(len(self.offsets)), accumulate=True)
        if step.dx:
            b.copy(step.dx, step.dy)
