"""Components that take word ids as a column of their input. Kaldi has neither."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Backward, Component, Property
from nnetkit.nnet.components.dropout import read_proportion
from nnetkit.nnet.components.fields import gaussian, read_dim, read_end, read_tensor, write_tagged
from nnetkit.nnet.components.summaries import parameter_stats, settings
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Lookup, Op, Softmax

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View

_BLOCK_VALUES = 1 << 16  # rows are taken a few at a time, so that each pass finds them in the cache


class EmbeddingComponent(UpdatableComponent):
    """The row of `weights` that the input names, or zeros if it names none."""

    properties = (
        Property.SIMPLE
        | Property.UPDATABLE
        | Property.BACKPROP_NEEDS_INPUT
        | Property.BACKPROP_ADDS
    )
    parameter_names = ("weights",)
    input_dim = 1

    def __init__(self, weights: FloatArray) -> None:
        self.weights = weights

    @property
    def output_dim(self) -> int:
        return int(self.weights.shape[1])

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> EmbeddingComponent:
        shape = line.dim("vocab-size"), line.dim("output-dim")
        self = cls(gaussian(rng, shape, line.float("param-stddev", shape[1] ** -0.5, low=0)))
        self.configure_training(line)
        return self

    @classmethod
    def read(cls, reader: Reader) -> EmbeddingComponent:
        self = cls.__new__(cls)
        self.read_header(reader)
        self.weights = read_tensor(reader, "<Params>", None, None)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(writer, Params=self.weights)

    def info(self) -> str:
        size = settings(vocab_size=len(self.weights))
        return super().info() + size + parameter_stats("params", self.weights)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.emit(Lookup(y, b.parameter("weights"), x))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.update and step.x:
            b.emit(Lookup(b.gradient("weights"), step.dy, step.x, scatter=True))


class CrossEntropyComponent(Component):
    """From (logits, the right id) to the loss. `smoothing` of the target is spread evenly."""

    properties = Property.SIMPLE | Property.BACKPROP_NEEDS_INPUT
    output_dim = 1

    def __init__(self, vocab_size: int, smoothing: float) -> None:
        self.vocab_size, self.smoothing = vocab_size, smoothing

    @property
    def input_dim(self) -> int:
        return self.vocab_size + 1

    @property
    def word_ids(self) -> FloatArray:
        return np.arange(self.vocab_size, dtype=np.float32)

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> CrossEntropyComponent:
        return cls(line.dim("vocab-size"), line.float("smoothing", 0.0, 0, 1))

    @classmethod
    def read(cls, reader: Reader) -> CrossEntropyComponent:
        size = read_dim(reader, "<VocabSize>")
        return read_end(reader, cls(size, read_proportion(reader, "<Smoothing>")))

    def write(self, writer: Writer) -> None:
        smoothing = float(self.smoothing)
        write_tagged(writer, self.type_name, VocabSize=self.vocab_size, Smoothing=smoothing)

    def info(self) -> str:
        return super().info() + settings(smoothing=self.smoothing)

    def _blocks(self, *views: View) -> list[list[View]]:
        rows, most = views[0].rows, max(1, _BLOCK_VALUES // self.vocab_size)
        starts = range(0, rows, most)
        return [[view.row_range(row, min(most, rows - row)) for view in views] for row in starts]

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        size = self.vocab_size
        for logits, ids, loss in self._blocks(x.col_range(0, size), x.col_range(size, 1), y):
            logs = b.like(logits)
            b.emit(Softmax(logs, logits, log=True))
            right = b.map(b.like(logits), Op.EQUAL, ids, b.parameter("word_ids"))
            b.sum(loss, 1, logs, right, alpha=self.smoothing - 1)
            if self.smoothing:
                b.sum(loss, 1, logs, alpha=-self.smoothing / size, accumulate=True)

    def backward(self, b: Builder, step: Backward) -> None:
        if not (step.dx and step.x):
            return
        size, x = self.vocab_size, step.x
        views = x.col_range(0, size), x.col_range(size, 1), step.dy, step.dx.col_range(0, size)
        for logits, ids, dy, dx in self._blocks(*views):
            error = b.like(logits)
            b.emit(Softmax(error, logits))
            words = b.parameter("word_ids")
            b.map(error, Op.EQUAL, ids, words, alpha=self.smoothing - 1, accumulate=True)
            spread = b.copy(b.like(dy), dy, alpha=-self.smoothing / size)
            b.map(dx, Op.MUL_ADD, error, dy, spread)
        b.copy(step.dx.col_range(size, 1), 0)
