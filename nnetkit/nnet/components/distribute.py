"""Spreads the blocks of a row over the index x."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray, IntArray
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import read_field, require_fit, write_tagged
from nnetkit.nnet.components.shapes import ReducingComponent
from nnetkit.plan.primitives import Gather

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class DistributeIndexes(NamedTuple):
    """For each output row, the input row and the first column of its block."""

    pairs: IntArray

    def write(self, writer: Writer) -> None:
        write_tagged(writer, "DistributeComponentPrecomputedIndexes", Pairs=self.pairs)


class DistributeComponent(ReducingComponent):
    """The output at x is block x % ratio of the input at x // ratio."""

    properties = Property(0)
    reach = None

    def _sources(self, outputs: Indexes) -> Indexes:
        return ix.with_x(outputs, ix.x_of(outputs) // self.ratio)

    def dependencies(self, outputs: Indexes) -> Indexes:
        return ix.unique(self._sources(outputs))

    def computable(self, outputs: Indexes, available: Indexes) -> BoolArray:
        return ix.contains(available, self._sources(outputs))

    def precompute(self, inputs: Indexes, outputs: Indexes, backward: bool) -> DistributeIndexes:
        cols = ix.x_of(outputs) % self.ratio * self.output_dim
        return DistributeIndexes(
            np.stack([ix.positions(inputs, self._sources(outputs)), cols], axis=1)
        )

    @staticmethod
    def read_precomputed(reader: Reader) -> DistributeIndexes:
        return DistributeIndexes(read_field(reader, "<Pairs>", reader.int_pair_vector))

    def _blocks(self, indexes: Any, wide: View, narrow: View) -> IntArray:
        require_fit(isinstance(indexes, DistributeIndexes) and len(indexes.pairs) == narrow.height)
        rows, cols = indexes.pairs.astype(np.int64).T
        require_fit((indexes.pairs >= 0).all() and (rows < wide.rows).all())
        require_fit((cols < wide.cols).all() and not (cols % narrow.cols).any())
        blocks: IntArray = rows * self.ratio + cols // narrow.cols
        return blocks

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.emit(Gather(y, 0, x.split(y.cols), self._blocks(precomputed, x, y)))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx:
            dx = step.dx.split(step.dy.cols)
            readers = np.full(dx.height, -1)
            readers[self._blocks(step.precomputed, step.dx, step.dy)] = np.arange(step.dy.height)
            b.emit(Gather(dx, 0, step.dy, readers))
