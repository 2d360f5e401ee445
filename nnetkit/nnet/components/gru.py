"""The parts of a GRU that follow its gates.

Both give the candidate h and the new state c = (1 - z) h + z c_previous. z is the update gate, r
the reset gate, and "h part" what the layer's input adds to the candidate.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import (
    Double,
    gaussian,
    read_dim,
    read_end,
    read_field,
    read_tensor,
)
from nnetkit.nnet.components.stored_sums import KeepsStatistics, count_rows, stored_average
from nnetkit.nnet.components.summaries import parameter_stats, settings, summarize_vector
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Op, Product, ProductSegment, Rows

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


G = TypeVar("G", bound="_Gru")


def _columns(view: View, widths: Sequence[int]) -> list[View]:
    starts = itertools.accumulate(widths, initial=0)
    return [view.col_range(start, recurrent_dim) for start, recurrent_dim in zip(starts, widths)]


class _Gru(KeepsStatistics, UpdatableComponent):
    properties = (
        Property.SIMPLE
        | Property.UPDATABLE
        | Property.BACKPROP_NEEDS_INPUT
        | Property.BACKPROP_NEEDS_OUTPUT
        | Property.BACKPROP_ADDS
    )
    parameter_names = ("weights",)
    statistic_names = ("value_sum", "deriv_sum", "self_repair_total", "count")
    use_natural_gradient = True
    self_repair_total = count = 0.0
    self_repair_threshold = 0.2
    self_repair_scale = 1e-5

    def __init__(self, weights: FloatArray) -> None:
        self.weights = weights
        self.value_sum: FloatArray = np.zeros(len(weights))
        self.deriv_sum: FloatArray = np.zeros(len(weights))

    @property
    def cell_dim(self) -> int:
        return len(self.weights)

    @property
    def output_dim(self) -> int:
        return 2 * self.cell_dim

    def _configure(self: G, line: ConfigLine, update_period: int) -> G:
        self.configure_training(line)
        self.configure_estimators(line, update_period)
        self.self_repair_threshold = line.float("self-repair-threshold", 0.2, low=0)
        self.self_repair_scale = line.float("self-repair-scale", 1e-5, low=0)
        return self

    def _read_shared(self, reader: Reader, *shape: int) -> None:
        self.weights = read_tensor(reader, "<w_h>", *shape)
        values = read_tensor(reader, "<ValueAvg>", self.cell_dim, dtype=np.float64)
        slopes = read_tensor(reader, "<DerivAvg>", self.cell_dim, dtype=np.float64)
        self.self_repair_total = read_field(reader, "<SelfRepairTotal>", reader.double)
        self.count = read_field(reader, "<Count>", reader.double)
        self.value_sum, self.deriv_sum = values * self.count, slopes * self.count
        self.self_repair_threshold = read_field(reader, "<SelfRepairThreshold>", reader.float)
        self.self_repair_scale = read_field(reader, "<SelfRepairScale>", reader.float)
        self.alpha_in = self.alpha_out = read_field(reader, "<Alpha>", reader.float)

    def _shared_fields(self) -> dict[str, Any]:
        return {
            "w_h": self.weights,
            "ValueAvg": stored_average(self.value_sum, self.count),
            "DerivAvg": stored_average(self.deriv_sum, self.count),
            "SelfRepairTotal": Double(self.self_repair_total),
            "Count": Double(self.count),
            "SelfRepairThreshold": float(self.self_repair_threshold),
            "SelfRepairScale": float(self.self_repair_scale),
            "Alpha": float(self.alpha_in),
        }

    def _shared_info(self) -> str:
        text = parameter_stats("w_h", self.weights) + settings(
            self_repair_threshold=self.self_repair_threshold,
            self_repair_scale=self.self_repair_scale,
        )
        if self.count > 0:
            text += settings(
                count=f"{self.count:.3g}",
                self_repaired_proportion=self.self_repair_total / (self.count * self.cell_dim),
                value_avg=summarize_vector(stored_average(self.value_sum, self.count)),
                deriv_avg=summarize_vector(stored_average(self.deriv_sum, self.count)),
            )
        return text + settings(alpha=self.alpha_in)

    def _halves(self, view: View) -> list[View]:
        return _columns(view, [self.cell_dim] * 2)

    def _output_from_argument(self, b: Builder, y: View, z: View, previous_c: View) -> None:
        """Complete the output, whose first half holds the argument of the tanh."""
        h, c = self._halves(y)
        b.map(h, Op.TANH, h)
        b.map(c, Op.MUL_ADD, b.map(c, Op.SUB, previous_c, h), z, h)

    def _backward_to_argument(
        self, b: Builder, step: Backward, y: View, values: list[View], derivs: list[View]
    ) -> View:
        """The derivative by the argument of the tanh. The lists are (z, h part, previous c)."""
        z, _, previous_c = values
        h, _ = self._halves(y)
        dh, dc = self._halves(step.dy)
        # d_argument = (1 - h^2) * ((1 - z) * dc + dh)
        d_argument = b.map(b.like(h), Op.SUB, 1, z)
        b.map(d_argument, Op.TANH_SLOPE, h, b.map(d_argument, Op.MUL_ADD, d_argument, dc, dh))
        if step.update and (repair := b.repair(1, h.cols)):
            b.map(d_argument, Op.MUL, h, repair, alpha=-1, accumulate=True)
        if derivs:
            dz, d_h_part, d_previous_c = derivs
            b.map(dz, Op.MUL, dc, b.map(b.like(h), Op.SUB, previous_c, h), accumulate=True)
            b.copy(d_h_part, d_argument, accumulate=True)
            b.map(d_previous_c, Op.MUL, dc, z, accumulate=True)
        if step.update:
            count_rows(b, "count", h.height)
            for name, term in (
                ("value_sum", h),
                ("deriv_sum", b.map(b.like(h), Op.TANH_SLOPE, h, 1)),
            ):
                b.sum(b.statistic(name, 1, h.cols), 0, term, accumulate=True)
        return d_argument


class GruNonlinearityComponent(_Gru):
    """h = tanh(h part + W (r s)). The input is (z, r, h part, previous c, s).

    Without a projection, s is previous c and is not repeated.
    """

    @property
    def recurrent_dim(self) -> int:
        return int(self.weights.shape[1])

    @property
    def input_dim(self) -> int:
        cell_dim, recurrent_dim = self.weights.shape
        return int(
            3 * cell_dim + recurrent_dim + (recurrent_dim if recurrent_dim != cell_dim else 0)
        )

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> GruNonlinearityComponent:
        cell_dim = line.dim("cell-dim")
        recurrent_dim = (
            cell_dim
            if line.int("recurrent-dim", -1) < 0
            else line.int("recurrent-dim", 0, 1, cell_dim)
        )
        self = cls(
            gaussian(rng, (cell_dim, recurrent_dim), line.float("param-stddev", cell_dim**-0.5))
        )
        self.rank_in, self.rank_out = line.dim("rank-in", 20), line.dim("rank-out", 80)
        return self._configure(line, update_period=4)

    @classmethod
    def read(cls, reader: Reader) -> GruNonlinearityComponent:
        self = cls.__new__(cls)
        self.read_header(reader)
        self._read_shared(reader, read_dim(reader, "<CellDim>"), read_dim(reader, "<RecurrentDim>"))
        self.read_ranks(reader)
        self.update_period = read_field(reader, "<UpdatePeriod>", reader.int)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(
            writer,
            CellDim=self.cell_dim,
            RecurrentDim=self.recurrent_dim,
            **self._shared_fields(),
            RankInOut=(self.rank_in, self.rank_out),
            UpdatePeriod=self.update_period,
        )

    def info(self) -> str:
        text = super().info() + settings(cell_dim=self.cell_dim, recurrent_dim=self.recurrent_dim)
        ranks = settings(rank_in=self.rank_in, rank_out=self.rank_out)
        return text + self._shared_info() + ranks + settings(update_period=self.update_period)

    def _parts(self, view: View) -> list[View]:
        """(z, h part, previous c, r, s)"""
        cell_dim, recurrent_dim = self.weights.shape
        z, r, h_part, previous_c = _columns(view, [cell_dim, recurrent_dim, cell_dim, cell_dim])
        return [z, h_part, previous_c, r, view.col_range(view.cols - recurrent_dim, recurrent_dim)]

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        z, h_part, previous_c, r, s = self._parts(x)
        reset = ProductSegment(Rows(b.map(b.like(r), Op.MUL, r, s)), 0)
        b.emit(Product(self._halves(y)[0], (reset,), b.parameter("weights"), bypass=Rows(h_part)))
        self._output_from_argument(b, y, z, previous_c)

    def backward(self, b: Builder, step: Backward) -> None:
        if not (step.x and step.y):
            return
        *values, r, s = self._parts(step.x)
        derivs = self._parts(step.dx) if step.dx else []
        d_argument = self._backward_to_argument(b, step, step.y, values, derivs[:3])
        if step.update:
            b.affine_gradient(b.map(b.like(r), Op.MUL, r, s), d_argument, "weights")
        if derivs:
            reset_deriv = b.product(b.like(r), d_argument, b.parameter("weights"), transposed=True)
            for deriv, other in zip(derivs[3:], (s, r)):
                b.map(deriv, Op.MUL, reset_deriv, other, accumulate=True)


class OutputGruNonlinearityComponent(_Gru):
    """h = tanh(h part + w c_previous), with a vector w. The input is (z, h part, previous c)."""

    @property
    def input_dim(self) -> int:
        return 3 * self.cell_dim

    @classmethod
    def from_config(
        cls, line: ConfigLine, rng: np.random.Generator
    ) -> OutputGruNonlinearityComponent:
        stddev, mean = line.float("param-stddev", 1.0), line.float("param-mean", 0.0)
        self = cls(gaussian(rng, (line.dim("cell-dim"),), stddev, mean))
        self.rank_in = line.dim("rank", 8)
        return self._configure(line, update_period=10)

    @classmethod
    def read(cls, reader: Reader) -> OutputGruNonlinearityComponent:
        self = cls.__new__(cls)
        self.read_header(reader)
        self._read_shared(reader, read_dim(reader, "<CellDim>"))
        self.rank_in = read_field(reader, "<Rank>", reader.int)
        self.update_period = read_field(reader, "<UpdatePeriod>", reader.int)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(
            writer,
            CellDim=self.cell_dim,
            **self._shared_fields(),
            Rank=self.rank_in,
            UpdatePeriod=self.update_period,
        )

    def info(self) -> str:
        text = super().info() + settings(cell_dim=self.cell_dim) + self._shared_info()
        return text + settings(rank=self.rank_in, update_period=self.update_period)

    def _parts(self, view: View) -> list[View]:
        return _columns(view, [self.cell_dim] * 3)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        z, h_part, previous_c = self._parts(x)
        b.map(self._halves(y)[0], Op.MUL_ADD, previous_c, b.parameter("weights"), h_part)
        self._output_from_argument(b, y, z, previous_c)

    def backward(self, b: Builder, step: Backward) -> None:
        if not (step.x and step.y):
            return
        values, derivs = self._parts(step.x), self._parts(step.dx) if step.dx else []
        d_argument = self._backward_to_argument(b, step, step.y, values, derivs)
        if step.update:
            b.sum(b.gradient("weights"), 0, values[2], d_argument, accumulate=True)
        if derivs:
            b.map(derivs[2], Op.MUL, d_argument, b.parameter("weights"), accumulate=True)
