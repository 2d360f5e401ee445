"""Self-attention over a fixed window of frames, with all heads in each primitive."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.activations import softmax_backward
from nnetkit.nnet.components.fields import (
    MAX_OFFSET,
    Double,
    read_end,
    read_field,
    require,
    require_fit,
    write_fields,
)
from nnetkit.nnet.components.stored_sums import KeepsStatistics, count_rows
from nnetkit.nnet.components.summaries import settings
from nnetkit.nnet.components.time_grid import SplicingComponent, TimeGrid, spaced_rows
from nnetkit.nnet.config_line import MAX_DIM, ConfigLine
from nnetkit.plan.primitives import Op, Softmax

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


_SIZES = {
    "NumHeads": "num_heads",
    "KeyDim": "key_dim",
    "ValueDim": "value_dim",
    "NumLeftInputs": "num_left_inputs",
    "NumRightInputs": "num_right_inputs",
    "TimeStride": "time_stride",
    "NumLeftInputsRequired": "num_left_inputs_required",
    "NumRightInputsRequired": "num_right_inputs_required",
}
_HEADS_IN_INFO = 5


class AttentionIndexes(NamedTuple):
    grid: TimeGrid

    def write(self, writer: Writer) -> None:
        tag = "RestrictedAttentionComponentPrecomputedIndexes"
        writer.token(f"<{tag}>", "<Io>")
        write_fields(writer, ConvCompIo=tuple(self.grid))
        writer.token("</ConvCompIo>", f"</{tag}>")


class _Parts(NamedTuple):
    """Views with a row for each head of each output. Lists go by position in the window."""

    keys: list[View]
    values: list[View]
    query: View
    position_scores: View


class RestrictedAttentionComponent(KeepsStatistics, SplicingComponent):
    """A head's input is its key, value, query, and a score for each position in the window.

    Its output is the weighted sum of values, and then with `output_context` the weights.
    An absent frame that is not required has a key and a value of zero, and is still attended to.
    """

    properties = (
        Property.REORDERS_INDEXES
        | Property.BACKPROP_NEEDS_INPUT
        | Property.PROPAGATE_ADDS
        | Property.BACKPROP_ADDS
        | Property.STORES_STATS
        | Property.USES_MEMO
    )
    statistic_names = ("stats_count", "entropy_stats", "posterior_stats")
    skips_frames = False
    num_heads: int
    key_dim: int
    value_dim: int
    num_left_inputs: int
    num_right_inputs: int
    time_stride: int
    num_left_inputs_required: int
    num_right_inputs_required: int
    output_context: bool
    key_scale: float

    def __init__(self) -> None:
        self.stats_count = 0.0
        self.entropy_stats: FloatArray = np.zeros(0)
        self.posterior_stats: FloatArray = np.zeros((0, 0))

    @property
    def context_dim(self) -> int:
        return self.num_left_inputs + 1 + self.num_right_inputs

    @property
    def input_dim(self) -> int:
        return self.num_heads * (2 * self.key_dim + self.value_dim + self.context_dim)

    @property
    def output_dim(self) -> int:
        return self.num_heads * (self.value_dim + self.output_context * self.context_dim)

    def _offsets(self, left: int, right: int) -> range:
        return range(-left * self.time_stride, right * self.time_stride + 1, self.time_stride)

    @property
    def time_offsets(self) -> Sequence[int]:
        return self._offsets(self.num_left_inputs, self.num_right_inputs)

    @property
    def required_time_offsets(self) -> Sequence[int]:
        return self._offsets(self.num_left_inputs_required, self.num_right_inputs_required)

    def _check(self, source: Reader | ConfigLine) -> RestrictedAttentionComponent:
        positive = min(self.num_heads, self.key_dim, self.value_dim, self.time_stride) > 0
        require(source, positive, "num-heads, key-dim, value-dim and time-stride must be positive")
        for side, most, required in (
            ("left", self.num_left_inputs, self.num_left_inputs_required),
            ("right", self.num_right_inputs, self.num_right_inputs_required),
        ):
            name = f"num-{side}-inputs"
            require(source, 0 <= required <= most, f"{name}-required must be from 0 to {name}")
            near = most * self.time_stride <= MAX_OFFSET
            require(source, near, f"{name} reaches beyond the limit of {MAX_OFFSET} frames")
        require(source, self.context_dim > 1, "num-left-inputs and num-right-inputs are both 0")
        require(source, self.input_dim <= MAX_DIM, f"input-dim is more than {MAX_DIM}")
        require(source, 0 < self.key_scale <= 1, "key-scale must be above 0 and at most 1")
        return self

    @classmethod
    def from_config(
        cls, line: ConfigLine, rng: np.random.Generator
    ) -> RestrictedAttentionComponent:
        self = cls()
        self.num_heads, self.time_stride = line.dim("num-heads", 1), line.dim("time-stride", 1)
        self.key_dim, self.value_dim = line.dim("key-dim"), line.dim("value-dim")
        for side in ("left", "right"):
            most = line.int(f"num-{side}-inputs", low=0)
            required = line.int(f"num-{side}-inputs-required", -1)
            setattr(self, f"num_{side}_inputs", most)
            setattr(self, f"num_{side}_inputs_required", most if required < 0 else required)
        self.output_context = line.bool("output-context", True)
        key_scale = line.float("key-scale", -1.0)
        self.key_scale = self.key_dim**-0.5 if key_scale < 0 else key_scale
        return self._check(line)

    @classmethod
    def read(cls, reader: Reader) -> RestrictedAttentionComponent:
        self = cls()
        for tag, name in _SIZES.items():
            setattr(self, name, read_field(reader, f"<{tag}>", reader.int))
        self.output_context = read_field(reader, "<OutputContext>", reader.bool)
        self.key_scale = read_field(reader, "<KeyScale>", reader.float)
        self._check(reader)
        self.stats_count = read_field(reader, "<StatsCount>", reader.double)
        self.entropy_stats = read_field(
            reader, "<EntropyStats>", partial(reader.vector, np.float64)
        )
        self.posterior_stats = read_field(
            reader, "<PosteriorStats>", partial(reader.matrix, np.float64)
        )
        shapes = self.entropy_stats.shape + self.posterior_stats.shape
        fits = not any(shapes) or shapes == (self.num_heads, self.num_heads, self.context_dim)
        require(reader, fits, "the statistics do not have the size of the heads and the window")
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        writer.token(f"<{self.type_name}>")
        write_fields(
            writer,
            **{tag: getattr(self, name) for tag, name in _SIZES.items()},
            OutputContext=self.output_context,
            KeyScale=float(self.key_scale),
            StatsCount=Double(self.stats_count),
        )
        writer.token("<EntropyStats>")
        writer.vector(self.entropy_stats)  # these two stay in double precision
        writer.token("<PosteriorStats>")
        writer.matrix(self.posterior_stats)
        writer.token(f"</{self.type_name}>")

    def info(self) -> str:
        names = (
            *("num_heads", "time_stride", "key_dim", "value_dim"),
            *("num_left_inputs", "num_right_inputs", "context_dim"),
            *("num_left_inputs_required", "num_right_inputs_required"),
            *("output_context", "key_scale"),
        )
        text = super().info() + settings(**{name: getattr(self, name) for name in names})
        if not self.stats_count:
            return text

        def averages(sums: FloatArray) -> str:
            return "".join(f"{each / self.stats_count:g}," for each in sums.tolist())

        text += f", entropy={averages(self.entropy_stats)}"
        for head, sums in enumerate(self.posterior_stats[:_HEADS_IN_INFO]):
            text += f" posterior-stats[{head}]={averages(sums)}"
        return f"{text} stats-count={self.stats_count:g}"

    def absorb_stats(self, sums: Mapping[str, FloatArray]) -> None:
        name = "posterior_stats"  # a plan sums it as one row
        given = {name: np.reshape(sums[name], (-1, self.context_dim))} if name in sums else {}
        super().absorb_stats({**sums, **given})

    def precompute(self, inputs: Indexes, outputs: Indexes, backward: bool) -> AttentionIndexes:
        return AttentionIndexes(self.grid(outputs))

    @staticmethod
    def read_precomputed(reader: Reader) -> AttentionIndexes:
        reader.expect("<Io>", "<ConvCompIo>")
        grid = TimeGrid(*(reader.int() for _ in TimeGrid._fields))
        reader.expect("</ConvCompIo>")
        return AttentionIndexes(grid)

    def _heads(self, view: View) -> View:
        return view.split(view.cols // self.num_heads)

    def _parts(self, view: View, rows: int, indexes: Any) -> _Parts:
        require_fit(isinstance(indexes, AttentionIndexes))
        grid, key_dim, query_col = indexes.grid, self.key_dim, self.key_dim + self.value_dim
        require_fit(grid.step_in > 0 and grid.interleave == 1)
        heads = self._heads(view)
        frames = [spaced_rows(heads, grid.first_row(each), rows, 1) for each in self.time_offsets]
        own = frames[self.num_left_inputs]
        return _Parts(
            [frame.col_range(0, key_dim) for frame in frames],
            [frame.col_range(key_dim, self.value_dim) for frame in frames],
            own.col_range(query_col, key_dim),
            own.col_range(query_col + key_dim, self.context_dim),
        )

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> View:
        parts, out = self._parts(x, y.rows, precomputed), self._heads(y)
        memo = b.temporary(y.rows, self.num_heads * self.context_dim)
        weights = self._heads(memo)
        for position, key in enumerate(parts.keys):
            b.sum(weights.col_range(position, 1), 1, parts.query, key, alpha=self.key_scale)
        b.copy(weights, parts.position_scores, accumulate=True)
        b.emit(Softmax(weights, weights))
        for position, value in enumerate(parts.values):
            weight = weights.col_range(position, 1)
            b.map(out.col_range(0, self.value_dim), Op.MUL, value, weight, accumulate=True)
        if self.output_context:
            b.copy(out.col_range(self.value_dim, self.context_dim), weights, accumulate=True)
        return memo

    def store_stats(self, b: Builder, x: View | None, y: View, memo: View) -> None:
        count_rows(b, "stats_count", memo.rows)
        b.sum(b.statistic("posterior_stats", 1, memo.cols), 0, memo, accumulate=True)
        logs = b.map(b.like(memo), Op.MAX, memo, 1e-20)
        terms = b.sum(b.temporary(1, memo.cols), 0, memo, b.map(logs, Op.LOG, logs), alpha=-1)
        b.sum(
            b.statistic("entropy_stats", self.num_heads, 1), 1, self._heads(terms), accumulate=True
        )

    def backward(self, b: Builder, step: Backward) -> None:
        if not (step.dx and step.x):
            return
        if step.memo is None:
            raise NnetkitError("attention has no memo of its forward pass")
        parts, derivs = (
            self._parts(each, step.dy.rows, step.precomputed) for each in (step.x, step.dx)
        )
        weights, dy = self._heads(step.memo), self._heads(step.dy)
        sum_deriv, score_derivs = dy.col_range(0, self.value_dim), self._heads(b.like(step.memo))
        for position, (value, deriv) in enumerate(zip(parts.values, derivs.values)):
            b.sum(score_derivs.col_range(position, 1), 1, sum_deriv, value)
            b.map(deriv, Op.MUL, sum_deriv, weights.col_range(position, 1), accumulate=True)
        if self.output_context:
            b.copy(score_derivs, dy.col_range(self.value_dim, self.context_dim), accumulate=True)
        softmax_backward(b, score_derivs, weights, score_derivs)
        b.copy(derivs.position_scores, score_derivs, accumulate=True)
        for position, (key, deriv) in enumerate(zip(parts.keys, derivs.keys)):
            score = score_derivs.col_range(position, 1)
            b.map(derivs.query, Op.MUL, key, score, alpha=self.key_scale, accumulate=True)
            b.map(deriv, Op.MUL, parts.query, score, alpha=self.key_scale, accumulate=True)
