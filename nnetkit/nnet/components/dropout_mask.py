"""A dropout mask that stands alone, for the gates of an LSTM."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray, FloatArray
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.dropout import (
    ProportionalDropout,
    continuous_mask,
    kept_mask,
    read_proportion,
)
from nnetkit.nnet.components.fields import read_dim, read_end, read_optional, write_tagged
from nnetkit.nnet.components.summaries import settings
from nnetkit.nnet.config_line import ConfigLine

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class DropoutMaskComponent(ProportionalDropout):
    """Gives a mask and reads nothing, so its node may name itself as its input."""

    properties = Property.RANDOM
    continuous = False

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> DropoutMaskComponent:
        self = cls(line.dim("output-dim"), line.float("dropout-proportion", 0.5, 0, 1))
        self.continuous = line.bool("continuous", False)
        self.test_mode = line.bool("test-mode", False)
        return self

    @classmethod
    def read(cls, reader: Reader) -> DropoutMaskComponent:
        self = cls(read_dim(reader, "<OutputDim>"), read_proportion(reader, "<DropoutProportion>"))
        self.test_mode = read_optional(reader, "<TestMode>", reader.bool, False)
        self.continuous = reader.accept("<Continuous>")
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        write_tagged(
            writer,
            self.type_name,
            OutputDim=self.output_dim,
            DropoutProportion=float(self.dropout_proportion),
            TestMode=self.test_mode,
            Continuous=() if self.continuous else None,
        )

    def info(self) -> str:
        text = settings(output_dim=self.output_dim, dropout_proportion=self.dropout_proportion)
        return self.type_name + text + (settings(continuous=True) if self.continuous else "")

    def dependencies(self, outputs: Indexes) -> Indexes:
        return ix.EMPTY

    def computable(self, outputs: Indexes, available: Indexes) -> BoolArray:
        return np.ones(outputs.size, bool)

    def _draw(self, rows: int, rng: np.random.Generator) -> FloatArray:
        shape, p = (rows, self.output_dim), self.dropout_proportion
        if self.continuous:
            return continuous_mask(rng, shape, p)
        mask = kept_mask(rng, shape, p)
        if self.output_dim in (2, 3):  # an LSTM's input and forget gates should not close together
            draw = rng.random(rows)
            mask[:, 0], mask[:, 1] = draw >= p, draw < 1 - p
        return mask

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        if self.is_random:
            b.copy(y, b.noise(y.height, y.cols, partial(self._draw, y.height)))
        else:
            b.copy(y, 1 if self.continuous else 1 - self.dropout_proportion)

    def backward(self, b: Builder, step: Backward) -> None:
        """Nothing depends on the input."""
