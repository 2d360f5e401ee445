"""Moves rows as its input says, so that one computation serves sequences of any lengths.

Kaldi lacks it: there, which row goes where is fixed when a computation is compiled.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.nnet.component import Backward, Component, Property
from nnetkit.nnet.components.fields import read_dim, read_end, write_tagged
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Lookup

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class GatherRowsComponent(Component):
    """From (values, row number) to the values of the row with that number, or zeros for -1."""

    properties = Property.BACKPROP_NEEDS_INPUT | Property.BACKPROP_ADDS
    reach = None

    def __init__(self, dim: int) -> None:
        self.dim = dim

    @property
    def input_dim(self) -> int:
        return self.dim + 1

    @property
    def output_dim(self) -> int:
        return self.dim

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> GatherRowsComponent:
        return cls(line.dim("dim"))

    @classmethod
    def read(cls, reader: Reader) -> GatherRowsComponent:
        return read_end(reader, cls(read_dim(reader, "<Dim>")))

    def write(self, writer: Writer) -> None:
        write_tagged(writer, self.type_name, Dim=self.dim)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.emit(Lookup(y, x.col_range(0, self.dim), x.col_range(self.dim, 1)))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx and step.x:
            row_numbers = step.x.col_range(self.dim, 1)
            b.emit(Lookup(step.dx.col_range(0, self.dim), step.dy, row_numbers, scatter=True))
