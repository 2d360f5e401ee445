"""Kaldi's older convolution, over a block of x by y by z values that one row holds."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.affine import weights_and_bias_from_file
from nnetkit.nnet.components.fields import (
    check_size,
    gaussian,
    read_dim,
    read_end,
    read_field,
    read_tensor,
    require,
)
from nnetkit.nnet.components.summaries import parameter_stats, settings
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config_line import MAX_DIM, ConfigLine
from nnetkit.plan.primitives import Gather, Scatter

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


_ORDERS = ("yzx", "zyx")  # which index varies fastest, by the number in the file
_TAGS = ("InputXDim", "InputYDim", "InputZDim", "FiltXDim", "FiltYDim", "FiltXStep", "FiltYStep")
_OPTIONS = (
    *("input-x-dim", "input-y-dim", "input-z-dim"),
    *("filt-x-dim", "filt-y-dim", "filt-x-step", "filt-y-step"),
)


class Patches(NamedTuple):
    """Boxes of `size`, `step` apart, in a block of `shape`. Each has x, y and z."""

    shape: tuple[int, ...]
    size: tuple[int, ...]
    step: tuple[int, ...]

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod((dim - size) // step + 1 for dim, size, step in zip(*self))

    def check(self, source: Reader | ConfigLine) -> None:
        for axis, dim, size, step in zip("xyz", *self):
            problem = f"windows of {size} in steps of {step} do not end at input-{axis}-dim, {dim}"
            require(source, size <= dim and (dim - size) % step == 0, problem)
        require(source, math.prod(self.shape) <= MAX_DIM, f"input-dim is more than {MAX_DIM}")

    def of(self, block: IntArray) -> IntArray:
        """A row of values for each patch."""
        check_size(self.count, *self.size)
        x, y, z = self.step
        boxes = np.lib.stride_tricks.sliding_window_view(block, self.size)
        return boxes[::x, ::y, ::z].reshape(self.count, -1)


class ConvolutionComponent(UpdatableComponent):
    """Each filter covers all of z. `sizes` are the values of `_OPTIONS`."""

    properties = (
        Property.SIMPLE
        | Property.UPDATABLE
        | Property.BACKPROP_NEEDS_INPUT
        | Property.PROPAGATE_ADDS
        | Property.BACKPROP_ADDS
    )
    parameter_names = ("weights", "bias")
    sizes: list[int]
    input_vectorization: int
    weights: FloatArray
    bias: FloatArray

    @property
    def patches(self) -> Patches:
        x, y, z, size_x, size_y, step_x, step_y = self.sizes
        return Patches((x, y, z), (size_x, size_y, z), (step_x, step_y, 1))

    @property
    def input_dim(self) -> int:
        return math.prod(self.patches.shape)

    @property
    def output_dim(self) -> int:
        return self.patches.count * len(self.weights)

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> ConvolutionComponent:
        self = cls()
        self.configure_training(line)
        self.sizes = [line.dim(key) for key in _OPTIONS]
        self.patches.check(line)
        order = line.string("input-vectorization-order", "zyx")
        if order not in _ORDERS:
            raise line.bad_value("input-vectorization-order", "zyx or yzx")
        self.input_vectorization = _ORDERS.index(order)
        cols = math.prod(self.patches.size)
        if line.has("matrix"):
            self.weights, self.bias = weights_and_bias_from_file(line)
            if self.weights.shape[1] != cols:
                raise line.bad_value("matrix", f"{cols} columns of weights and one of biases")
        else:
            rows = line.dim("num-filters")
            self.weights = gaussian(
                rng, (rows, cols), line.float("param-stddev", cols**-0.5, low=0)
            )
            self.bias = gaussian(rng, (rows,), line.float("bias-stddev", 1.0, low=0))
        return self

    @classmethod
    def read(cls, reader: Reader) -> ConvolutionComponent:
        self = cls()
        self.read_header(reader)
        self.sizes = [read_dim(reader, f"<{tag}>") for tag in _TAGS]
        self.patches.check(reader)
        self.input_vectorization = read_field(reader, "<InputVectorization>", reader.int)
        require(reader, self.input_vectorization in (0, 1), "<InputVectorization> is not 0 or 1")
        self.weights = read_tensor(reader, "<FilterParams>", None, math.prod(self.patches.size))
        self.bias = read_tensor(reader, "<BiasParams>", len(self.weights))
        self.read_late_is_gradient(reader)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(
            writer,
            **dict(zip(_TAGS, self.sizes)),
            InputVectorization=self.input_vectorization,
            FilterParams=self.weights,
            BiasParams=self.bias,
            IsGradient=self.is_gradient,
        )

    def info(self) -> str:
        text = super().info() + settings(**dict(zip(_OPTIONS, self.sizes)))
        text += settings(
            input_vectorization=self.input_vectorization, num_filters=len(self.weights)
        )
        text += parameter_stats("filter-params", self.weights)
        return text + parameter_stats("bias-params", self.bias, include_mean=True)

    def _patch_columns(self) -> IntArray:
        x, y, z = self.patches.shape
        columns = np.arange(self.input_dim)
        if _ORDERS[self.input_vectorization] == "zyx":
            return self.patches.of(columns.reshape(x, y, z)).ravel()
        return self.patches.of(columns.reshape(x, z, y).swapaxes(1, 2)).ravel()

    def _gather(self, b: Builder, x: View) -> View:
        """A row for each patch of each row."""
        columns = self._patch_columns()
        patches = b.temporary(x.rows, len(columns))
        b.emit(Gather(patches, 1, x, columns))
        return patches.split(self.weights.shape[1])

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        weights, bias = b.parameter("weights"), b.parameter("bias")
        b.product(y.split(weights.rows), self._gather(b, x), weights, bias=bias, accumulate=True)

    def backward(self, b: Builder, step: Backward) -> None:
        dy = step.dy.split(len(self.weights))
        if step.dx:
            columns, weights = self._patch_columns(), b.parameter("weights")
            patch_derivs = b.temporary(step.dy.rows, len(columns))
            b.product(patch_derivs.split(weights.cols), dy, weights, transposed=True)
            b.emit(Scatter(step.dx, 1, patch_derivs, columns, accumulate=True))
        if step.update and step.x:
            b.affine_gradient(self._gather(b, step.x), dy, "weights", "bias")
