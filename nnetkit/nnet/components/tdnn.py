"""An affine transform of frames spliced in time, which reads them where they lie."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import (
    MAX_OFFSET,
    gaussian,
    read_end,
    read_field,
    read_tensor,
    require,
    require_fit,
    require_multiple,
    write_tagged,
)
from nnetkit.nnet.components.summaries import parameter_stats, settings
from nnetkit.nnet.components.time_grid import SplicingComponent, spaced_rows
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config_line import ConfigLine

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View

_ROWS_WORTH_STACKING = 256


class TdnnIndexes(NamedTuple):
    """At time offset k, output row i reads input row `row_offsets[k] + i * row_stride`."""

    row_stride: int
    row_offsets: list[int]

    def write(self, writer: Writer) -> None:
        tag = "TdnnComponentPrecomputedIndexes"
        write_tagged(writer, tag, RowStride=self.row_stride, RowOffsets=self.row_offsets)


class TdnnComponent(SplicingComponent, UpdatableComponent):
    """The weights have one block of columns for each time offset. The bias may be empty."""

    time_offsets: Sequence[int] = ()
    orthonormal_constraint = 0.0
    use_natural_gradient = True
    update_period = 4

    def __init__(self, time_offsets: Sequence[int], weights: FloatArray, bias: FloatArray) -> None:
        self.time_offsets = time_offsets
        self.weights = weights
        self.bias = bias

    @property
    def properties(self) -> Property:
        flags = Property.UPDATABLE | Property.REORDERS_INDEXES
        flags |= Property.BACKPROP_ADDS | Property.BACKPROP_NEEDS_INPUT
        return flags if self.bias.size else flags | Property.PROPAGATE_ADDS

    @property
    def input_dim(self) -> int:
        return int(self.weights.shape[1]) // len(self.time_offsets)

    @property
    def output_dim(self) -> int:
        return len(self.weights)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return ("weights", "bias") if self.bias.size else ("weights",)

    @staticmethod
    def _check_offsets(source: Reader | ConfigLine, offsets: Sequence[int]) -> None:
        require(source, offsets, "time-offsets is empty")
        require(source, len(set(offsets)) == len(offsets), "time-offsets has a value twice")
        near = max(map(abs, offsets)) <= MAX_OFFSET
        require(source, near, f"time-offsets has a value beyond the limit of {MAX_OFFSET}")

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> TdnnComponent:
        offsets = line.int_list("time-offsets")
        cls._check_offsets(line, offsets)
        cols, rows = line.dim("input-dim") * len(offsets), line.dim("output-dim")
        stddev = line.float("param-stddev", -1.0)
        weights = gaussian(rng, (rows, cols), stddev if stddev >= 0 else cols**-0.5)
        size = rows if line.bool("use-bias", True) else 0
        bias = gaussian(rng, (size,), line.float("bias-stddev", 1.0), line.float("bias-mean", 0.0))
        self = cls(offsets, weights, bias)
        self.configure_training(line)
        self.configure_ranks(line, 20, cols, rows)
        self.configure_history(line)
        self.orthonormal_constraint = line.float("orthonormal-constraint", 0.0)
        self.use_natural_gradient = line.bool("use-natural-gradient", True)
        self.alpha_in = line.float("alpha-in", 4.0, low=0)
        self.alpha_out = line.float("alpha-out", 4.0, low=0)
        return self

    @classmethod
    def read(cls, reader: Reader) -> TdnnComponent:
        self = cls.__new__(cls)
        self.read_header(reader)
        self.time_offsets = read_field(reader, "<TimeOffsets>", reader.int_vector).tolist()
        cls._check_offsets(reader, self.time_offsets)
        self.weights = read_tensor(reader, "<LinearParams>", None, None)
        rows, cols = self.weights.shape
        require_multiple(reader, weight_columns=cols, time_offsets=len(self.time_offsets))
        self.bias = read_field(reader, "<BiasParams>", reader.vector)
        size = self.bias.size
        require(reader, size in (0, rows), f"<BiasParams> has {size} values, not {rows}")
        self.orthonormal_constraint = read_field(reader, "<OrthonormalConstraint>", reader.float)
        self.use_natural_gradient = read_field(reader, "<UseNaturalGradient>", reader.bool)
        self.num_samples_history = read_field(reader, "<NumSamplesHistory>", reader.float)
        if reader.accept("<Alpha>"):
            self.alpha_in = self.alpha_out = reader.float()
        else:
            reader.expect("<AlphaInOut>")
            self.alpha_in, self.alpha_out = reader.float(), reader.float()
        self.read_ranks(reader)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(
            writer,
            TimeOffsets=list(self.time_offsets),
            LinearParams=self.weights,
            BiasParams=self.bias,
            OrthonormalConstraint=float(self.orthonormal_constraint),
            UseNaturalGradient=self.use_natural_gradient,
            NumSamplesHistory=float(self.num_samples_history),
            AlphaInOut=(float(self.alpha_in), float(self.alpha_out)),
            RankInOut=(self.rank_in, self.rank_out),
        )

    def info(self) -> str:
        text = super().info()
        if self.orthonormal_constraint:
            text += settings(orthonormal_constraint=self.orthonormal_constraint)
        text += settings(time_offsets=",".join(map(str, self.time_offsets)))
        text += parameter_stats("linear-params", self.weights, include_norms=True)
        if self.bias.size:
            text += parameter_stats("bias", self.bias, include_mean=True)
        else:
            text += settings(has_bias=False)
        if not self.use_natural_gradient:
            return text + settings(use_natural_gradient=False)
        alphas = settings(alpha_in=self.alpha_in, alpha_out=self.alpha_out)
        return text + self.estimator_info() + alphas

    def precompute(self, inputs: Indexes, outputs: Indexes, backward: bool) -> TdnnIndexes:
        grid = self.grid(outputs)
        return TdnnIndexes(grid.interleave, [grid.first_row(each) for each in self.time_offsets])

    @staticmethod
    def read_precomputed(reader: Reader) -> TdnnIndexes:
        stride = read_field(reader, "<RowStride>", reader.int)
        return TdnnIndexes(stride, read_field(reader, "<RowOffsets>", reader.int_vector).tolist())

    def _parts(self, view: View, rows: int, indexes: Any) -> list[View]:
        """The rows of the input, or of its derivative, at each time offset."""
        require_fit(isinstance(indexes, TdnnIndexes))
        require_fit(len(indexes.row_offsets) == len(self.time_offsets))
        return [spaced_rows(view, first, rows, indexes.row_stride) for first in indexes.row_offsets]

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        bias = b.parameter("bias") if self.bias.size else None
        parts = self._parts(x, y.rows, precomputed)
        b.product(y, parts, b.parameter("weights"), bias=bias, accumulate=bias is None)

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx:
            dx_parts = self._parts(step.dx, step.dy.rows, step.precomputed)
            weights, cols = b.parameter("weights"), self.input_dim
            blocks = [weights.col_range(number * cols, cols) for number in range(len(dx_parts))]
            parts_overlap = len(dx_parts) > 1 and dx_parts[0].step == 1
            if parts_overlap and step.dy.rows >= _ROWS_WORTH_STACKING:
                _add_input_deriv_as_splice(b, step.dy, dx_parts, blocks)
            else:
                for dx, block in zip(dx_parts, blocks):
                    b.product(dx, step.dy, block, transposed=True, accumulate=True)
        if step.update and step.x:
            parts = self._parts(step.x, step.dy.rows, step.precomputed)
            b.affine_gradient(parts, step.dy, *self.parameter_names)


def _add_input_deriv_as_splice(
    b: Builder, dy: View, dx_parts: Sequence[View], blocks: Sequence[View]
) -> None:
    """Adds dy @ blocks[k] to dx_parts[k] for each time offset k, writing each row only once.

    The parts are shifted ranges of the same rows. Where several cover a row, the sum of their
    products is one product: of shifted rows of dy side by side, and their blocks stacked.
    """
    dx_parts, blocks = zip(*sorted(zip(dx_parts, blocks), key=lambda pair: -pair[0].row))
    stacked = b.temporary(len(blocks) * dy.cols, blocks[0].cols)
    for number, block in enumerate(blocks):
        b.copy(stacked.row_range(number * dy.cols, dy.cols), block)
    edges = sorted({edge for dx in dx_parts for edge in (dx.row, dx.row_end)})
    for start, end in pairwise(edges):
        covering = [number for number, dx in enumerate(dx_parts) if dx.row <= start < dx.row_end]
        if covering:
            out = dx_parts[0]._replace(row=start, rows=end - start)
            spliced = [dy.row_range(start - dx_parts[number].row, out.rows) for number in covering]
            weights = stacked.row_range(covering[0] * dy.cols, len(covering) * dy.cols)
            b.product(out, spliced, weights, transposed=True, accumulate=True)
