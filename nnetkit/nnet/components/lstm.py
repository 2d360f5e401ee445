"""The element-wise part of an LSTM, with its peepholes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import (
    Double,
    gaussian,
    read_end,
    read_field,
    read_optional,
    read_tensor,
)
from nnetkit.nnet.components.stored_sums import KeepsStatistics, count_rows, stored_average
from nnetkit.nnet.components.summaries import parameter_stats, settings, summarize_vector
from nnetkit.nnet.components.updatable import UpdatableComponent
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import LstmCell, LstmCellBackward

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


_NONLINEARITIES = ("i_t_sigmoid", "f_t_sigmoid", "c_t_tanh", "o_t_sigmoid", "m_t_tanh")
_ROWS_AT_ONCE = 256


class LstmNonlinearityComponent(KeepsStatistics, UpdatableComponent):
    """`weights` are the 3 x C peepholes. The statistics have a row for each nonlinearity.

    `self_repair_config` is the five thresholds of the slopes, and then the five scales.
    """

    properties = Property.SIMPLE | Property.UPDATABLE | Property.BACKPROP_NEEDS_INPUT
    parameter_names = ("weights",)
    statistic_names = ("value_sum", "deriv_sum", "self_repair_total", "count")
    use_dropout = False
    use_natural_gradient = True
    rank_in, update_period, num_samples_history = 20, 2, 1000.0

    def __init__(self, weights: FloatArray, self_repair_config: FloatArray) -> None:
        self.weights = weights
        self.self_repair_config = self_repair_config
        self.value_sum: FloatArray = np.zeros((5, self.cell_dim))
        self.deriv_sum: FloatArray = np.zeros((5, self.cell_dim))
        self.self_repair_total: FloatArray = np.zeros(5)
        self.count = 0.0

    @property
    def cell_dim(self) -> int:
        return int(self.weights.shape[1])

    @property
    def input_dim(self) -> int:
        return 5 * self.cell_dim + 3 * self.use_dropout

    @property
    def output_dim(self) -> int:
        return 2 * self.cell_dim

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> LstmNonlinearityComponent:
        weights = gaussian(rng, (3, line.dim("cell-dim")), line.float("param-stddev", 1.0, low=0))
        tanh = line.float("tanh-self-repair-threshold", 0.2, 0, 1)
        sigmoid = line.float("sigmoid-self-repair-threshold", 0.05, 0, 0.25)
        scales = [line.float("self-repair-scale", 1e-5, 0, 0.1)] * 5
        self = cls(weights, np.array([sigmoid, sigmoid, tanh, sigmoid, tanh, *scales], np.float32))
        self.configure_training(line)
        self.use_dropout = line.bool("use-dropout", False)
        return self

    @classmethod
    def read(cls, reader: Reader) -> LstmNonlinearityComponent:
        self = cls.__new__(cls)
        self.read_header(reader)
        self.weights = read_tensor(reader, "<Params>", 3, None)
        values = read_tensor(reader, "<ValueAvg>", 5, self.cell_dim, dtype=np.float64)
        slopes = read_tensor(reader, "<DerivAvg>", 5, self.cell_dim, dtype=np.float64)
        self.self_repair_config = read_tensor(reader, "<SelfRepairConfig>", 10)
        repaired = read_tensor(reader, "<SelfRepairProb>", 5, dtype=np.float64)
        self.use_dropout = read_optional(reader, "<UseDropout>", reader.bool, False)
        self.count = read_field(reader, "<Count>", reader.double)
        self.value_sum, self.deriv_sum = values * self.count, slopes * self.count
        self.self_repair_total = repaired * (self.count * self.cell_dim)
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        self.write_with(
            writer,
            Params=self.weights,
            ValueAvg=stored_average(self.value_sum, self.count),
            DerivAvg=stored_average(self.deriv_sum, self.count),
            SelfRepairConfig=self.self_repair_config,
            SelfRepairProb=stored_average(self.self_repair_total, self.count * self.cell_dim),
            UseDropout=self.use_dropout or None,
            Count=Double(self.count),
        )

    def info(self) -> str:
        text = super().info() + settings(cell_dim=self.cell_dim, use_dropout=self.use_dropout)
        text += "".join(map(parameter_stats, ("w_ic", "w_fc", "w_oc"), self.weights))
        if self.count > 0:
            text += settings(count=f"{self.count:.3g}")
        for row, name in enumerate(_NONLINEARITIES):
            inner = settings(
                self_repair_lower_threshold=self.self_repair_config[row],
                self_repair_scale=self.self_repair_config[row + 5],
            )
            if self.count:
                inner += settings(
                    self_repaired_proportion=self.self_repair_total[row]
                    / (self.count * self.cell_dim),
                    value_avg=summarize_vector(stored_average(self.value_sum[row], self.count)),
                    deriv_avg=summarize_vector(stored_average(self.deriv_sum[row], self.count)),
                )
            text += f", {name}={{{inner.removeprefix(',')} }}"
        return text

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.emit(LstmCell(y, x, b.parameter("weights")))

    def backward(self, b: Builder, step: Backward) -> None:
        if not step.x:
            return
        sums = []
        if step.update:
            count_rows(b, "count", step.x.height)
            sums = [b.gradient("weights")]
            sums += [b.statistic(name, 5, self.cell_dim) for name in ("value_sum", "deriv_sum")]
        peepholes, repair = b.parameter("weights"), b.repair(5, self.cell_dim)
        if step.dx:
            cell = LstmCellBackward(step.dx, step.x, peepholes, step.dy, *sums)
            return b.emit(cell._replace(repair=repair))
        # The update for all time steps wants only the sums, so a few rows serve for its derivative.
        unwanted = b.temporary(min(step.x.rows, _ROWS_AT_ONCE), step.x.cols)
        for row in range(0, step.x.rows, _ROWS_AT_ONCE):
            count = min(step.x.rows - row, _ROWS_AT_ONCE)
            x, dy = step.x.row_range(row, count), step.dy.row_range(row, count)
            cell = LstmCellBackward(unwanted.row_range(0, count), x, peepholes, dy, *sums)
            b.emit(cell._replace(repair=repair))
