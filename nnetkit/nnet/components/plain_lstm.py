"""The LSTM nonlinearity of other toolkits, which has no peepholes. Kaldi lacks it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Backward, Component, Property
from nnetkit.nnet.components.fields import read_dim, read_end, write_tagged
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import LstmCell, LstmCellBackward

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class PlainLstmComponent(Component):
    """From (i, f, c, o, previous cell) to (cell, output)."""

    properties = Property.SIMPLE | Property.BACKPROP_NEEDS_INPUT

    def __init__(self, cell_dim: int) -> None:
        self.cell_dim = cell_dim

    @property
    def input_dim(self) -> int:
        return 5 * self.cell_dim

    @property
    def output_dim(self) -> int:
        return 2 * self.cell_dim

    @property
    def peepholes(self) -> FloatArray:
        return np.zeros((3, self.cell_dim), np.float32)

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> PlainLstmComponent:
        return cls(line.dim("cell-dim"))

    @classmethod
    def read(cls, reader: Reader) -> PlainLstmComponent:
        return read_end(reader, cls(read_dim(reader, "<CellDim>")))

    def write(self, writer: Writer) -> None:
        write_tagged(writer, self.type_name, CellDim=self.cell_dim)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.emit(LstmCell(y, x, b.parameter("peepholes")))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx and step.x:
            b.emit(LstmCellBackward(step.dx, step.x, b.parameter("peepholes"), step.dy))
