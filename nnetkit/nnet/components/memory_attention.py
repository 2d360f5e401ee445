"""Attention over a memory that each row brings along: `length` vectors of `dim` side by side.

Kaldi has neither component.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nnetkit.nnet.component import Backward, Component, Property
from nnetkit.nnet.components.activations import softmax_backward
from nnetkit.nnet.components.fields import read_dim, read_end, write_tagged
from nnetkit.nnet.components.summaries import settings
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Attend, Op, Softmax

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View

M = TypeVar("M", bound="_OverMemory")


class _OverMemory(Component):
    def __init__(self, dim: int, length: int) -> None:
        self.dim, self.length = dim, length

    @classmethod
    def from_config(cls: type[M], line: ConfigLine, rng: np.random.Generator) -> M:
        return cls(line.dim("dim"), line.dim("length"))

    @classmethod
    def read(cls: type[M], reader: Reader) -> M:
        return read_end(reader, cls(read_dim(reader, "<Dim>"), read_dim(reader, "<Length>")))

    def write(self, writer: Writer) -> None:
        write_tagged(writer, self.type_name, Dim=self.dim, Length=self.length)

    def info(self) -> str:
        return super().info() + settings(dim=self.dim, length=self.length)

    def _memory(self, view: View) -> View:
        return view.col_range(0, self.length * self.dim)

    def _rest(self, view: View, start: int, count: int) -> View:
        """Columns after the memory."""
        return view.col_range(self.length * self.dim + start, count)

    def _spread(self, b: Builder, out: View, weights: View, vector: View) -> None:
        """The vector times each of the weights."""
        b.map(
            out.split(self.dim), Op.MUL, vector.windows(self.dim, self.length, 0), weights.split(1)
        )


class MemoryWeightsComponent(_OverMemory):
    """From (keys, query, offsets) to the softmax of each key's product with the query.

    The offsets are added first; a very low one hides a place. They get no derivative.
    """

    properties = Property.SIMPLE | Property.BACKPROP_NEEDS_INPUT | Property.BACKPROP_NEEDS_OUTPUT

    @property
    def input_dim(self) -> int:
        return (self.length + 1) * self.dim + self.length

    @property
    def output_dim(self) -> int:
        return self.length

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.emit(Attend(y, self._memory(x), self._rest(x, 0, self.dim)))
        b.map(y, Op.ADD, y, self._rest(x, self.dim, self.length))
        b.emit(Softmax(y, y))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx and step.x and step.y:
            scores = b.like(step.y)
            softmax_backward(b, scores, step.y, step.dy)
            b.emit(Attend(self._rest(step.dx, 0, self.dim), self._memory(step.x), scores, mix=True))
            b.copy(self._rest(step.dx, self.dim, self.length), 0)
            self._spread(b, self._memory(step.dx), scores, self._rest(step.x, 0, self.dim))


class MemoryContextComponent(_OverMemory):
    """From (values, weights) to the weighted sum of the values."""

    properties = Property.SIMPLE | Property.BACKPROP_NEEDS_INPUT

    @property
    def input_dim(self) -> int:
        return self.length * (self.dim + 1)

    @property
    def output_dim(self) -> int:
        return self.dim

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.emit(Attend(y, self._memory(x), self._rest(x, 0, self.length), mix=True))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx and step.x:
            b.emit(Attend(self._rest(step.dx, 0, self.length), self._memory(step.x), step.dy))
            self._spread(b, self._memory(step.dx), self._rest(step.x, 0, self.length), step.dy)
