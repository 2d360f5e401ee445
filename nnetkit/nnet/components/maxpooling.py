"""The maximum over boxes of a block of x by y by z values that one row holds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.nnet.component import Backward, Component, Property
from nnetkit.nnet.components.convolution import Patches
from nnetkit.nnet.components.fields import read_dim, read_end, require, write_tagged
from nnetkit.nnet.components.summaries import settings
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Gather, Op, Scatter

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


_FIELDS = [
    (kind, axis, what)
    for kind, what in (("input", "dim"), ("pool", "size"), ("pool", "step"))
    for axis in "xyz"
]
_OPTIONS = ["-".join(words) for words in _FIELDS]
_TAGS = ["".join(map(str.title, words)) for words in _FIELDS]


class MaxpoolingComponent(Component):
    """`sizes` are the values of `_OPTIONS`. The index z varies fastest."""

    properties = (
        Property.SIMPLE
        | Property.BACKPROP_NEEDS_INPUT
        | Property.BACKPROP_NEEDS_OUTPUT
        | Property.BACKPROP_ADDS
    )

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        self.pools = Patches(tuple(sizes[:3]), tuple(sizes[3:6]), tuple(sizes[6:]))

    @property
    def input_dim(self) -> int:
        return math.prod(self.pools.shape)

    @property
    def output_dim(self) -> int:
        return self.pools.count

    def _check(self, source: Reader | ConfigLine) -> MaxpoolingComponent:
        self.pools.check(source)
        for axis, size, step in zip("xyz", self.pools.size, self.pools.step):
            require(source, step <= size, f"pool-{axis}-step is larger than pool-{axis}-size")
        return self

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> MaxpoolingComponent:
        return cls([line.dim(key) for key in _OPTIONS])._check(line)

    @classmethod
    def read(cls, reader: Reader) -> MaxpoolingComponent:
        return read_end(reader, cls([read_dim(reader, f"<{tag}>") for tag in _TAGS])._check(reader))

    def write(self, writer: Writer) -> None:
        write_tagged(writer, self.type_name, **dict(zip(_TAGS, self.sizes)))

    def info(self) -> str:
        return self.type_name + settings(**dict(zip(_OPTIONS, self.sizes)))

    def _members(self) -> IntArray:
        """For each place in a pool, its input column in every pool."""
        return self.pools.of(np.arange(self.input_dim).reshape(self.pools.shape)).T.copy()

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        first, *others = self._members()
        b.emit(Gather(y, 1, x, first))
        for columns in others:
            member = b.like(y)
            b.emit(Gather(member, 1, x, columns))
            b.map(y, Op.MAX, y, member)

    def backward(self, b: Builder, step: Backward) -> None:
        """Every input that equals its pool's maximum gets the whole derivative."""
        if step.dx and step.x and step.y:
            for columns in self._members():
                member = b.like(step.y)
                b.emit(Gather(member, 1, step.x, columns))
                b.map(member, Op.MUL, b.map(member, Op.EQUAL, member, step.y), step.dy)
                b.emit(Scatter(step.dx, 1, member, columns, accumulate=True))
