"""Affine transforms of each block of a row on its own: with separate weights, or shared ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.affine import read_weights_and_bias
from nnetkit.nnet.components.fields import gaussian, read_dim, read_end, require_multiple
from nnetkit.nnet.components.summaries import parameter_stats, settings
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Outer

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


B = TypeVar("B", bound="_Blocked")

_COMMON = (
    Property.SIMPLE | Property.UPDATABLE | Property.BACKPROP_NEEDS_INPUT | Property.BACKPROP_ADDS
)


class _Blocked(UpdatableComponent):
    parameter_names = ("weights", "bias")
    count_option: str
    count_tag: str
    is_shared: bool

    def __init__(self, num_blocks: int, weights: FloatArray, bias: FloatArray) -> None:
        self.num_blocks = num_blocks
        self.weights = weights
        self.bias = bias

    @property
    def input_dim(self) -> int:
        return int(self.weights.shape[1]) * self.num_blocks

    @property
    def output_dim(self) -> int:
        return len(self.weights) * (self.num_blocks if self.is_shared else 1)

    @classmethod
    def from_config(cls: type[B], line: ConfigLine, rng: np.random.Generator) -> B:
        count = line.dim(cls.count_option)
        cols, rows = line.dim("input-dim"), line.dim("output-dim")
        require_multiple(line, input_dim=cols, **{cls.count_option: count})
        require_multiple(line, output_dim=rows, **{cls.count_option: count})
        cols //= count
        if cls.is_shared:
            rows //= count
        weights = gaussian(rng, (rows, cols), line.float("param-stddev", cols**-0.5, low=0))
        stddev = line.float("bias-stddev", 0.0 if cls.is_shared else 1.0, low=0)
        self = cls(count, weights, gaussian(rng, (rows,), stddev, line.float("bias-mean", 0.0)))
        self.configure_training(line)
        return self

    @classmethod
    def read(cls: type[B], reader: Reader) -> B:
        self = cls.__new__(cls)
        self.read_header(reader)
        self.num_blocks = read_dim(reader, f"<{cls.count_tag}>")
        self.weights, self.bias = read_weights_and_bias(reader)
        require_multiple(reader, output_dim=self.output_dim, **{cls.count_option: self.num_blocks})
        self.read_late_is_gradient(reader)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        count = {self.count_tag: self.num_blocks}
        self.write_with(writer, **count, LinearParams=self.weights, BiasParams=self.bias)

    def info(self) -> str:
        text = super().info() + settings(**{self.count_option: self.num_blocks})
        text += parameter_stats("linear-params", self.weights)
        return text + parameter_stats("bias", self.bias, include_mean=True)


class BlockAffineComponent(_Blocked):
    """The weights of the blocks lie one above the other."""

    properties = _COMMON
    count_option, count_tag, is_shared = "num-blocks", "NumBlocks", False

    def _columns(self, view: View) -> list[View]:
        width = view.cols // self.num_blocks
        return [view.col_range(col, width) for col in range(0, view.cols, width)]

    def _rows(self, view: View) -> list[View]:
        height = view.rows // self.num_blocks
        return [view.row_range(row, height) for row in range(0, view.rows, height)]

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        weights, biases = self._rows(b.parameter("weights")), self._columns(b.parameter("bias"))
        for out, part, own, bias in zip(self._columns(y), self._columns(x), weights, biases):
            b.product(out, part, own, bias=bias)

    def backward(self, b: Builder, step: Backward) -> None:
        dys = self._columns(step.dy)
        if step.dx:
            for dx, dy, own in zip(self._columns(step.dx), dys, self._rows(b.parameter("weights"))):
                b.product(dx, dy, own, transposed=True, accumulate=True)
        if step.update and step.x:
            for operands in zip(self._rows(b.gradient("weights")), dys, self._columns(step.x)):
                b.emit(Outer(*operands))
            b.sum(b.gradient("bias"), 0, step.dy, accumulate=True)


class RepeatedAffineComponent(_Blocked):
    properties = _COMMON | Property.INPUT_CONTIGUOUS | Property.OUTPUT_CONTIGUOUS
    count_option, count_tag, is_shared = "num-repeats", "NumRepeats", True

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        rows, cols = self.weights.shape
        b.product(y.split(rows), x.split(cols), b.parameter("weights"), bias=b.parameter("bias"))

    def backward(self, b: Builder, step: Backward) -> None:
        rows, cols = self.weights.shape
        dy = step.dy.split(rows)
        if step.dx:
            b.product(
                step.dx.split(cols), dy, b.parameter("weights"), transposed=True, accumulate=True
            )
        if step.update and step.x:
            b.affine_gradient(step.x.split(cols), dy, "weights", "bias")


class NaturalGradientRepeatedAffineComponent(RepeatedAffineComponent):
    use_natural_gradient = True
    update_period = 4

    @property
    def rank_in(self) -> int:  # type: ignore[override]
        return max(1, min(40, int(self.weights.shape[1]) // 2))
