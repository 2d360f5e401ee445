"""The base of nonlinearities that keep statistics of their values and slopes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.components.fields import (
    Double,
    read_dim,
    read_field,
    read_optional,
    require,
    require_multiple,
    write_tagged,
)
from nnetkit.nnet.components.shapes import SameDimComponent
from nnetkit.nnet.components.stored_sums import KeepsStatistics, count_rows, stored_average
from nnetkit.nnet.components.summaries import settings, summarize_vector

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.nnet.config_line import ConfigLine
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View

N = TypeVar("N", bound="NonlinearComponent")

UNSET_THRESHOLD = -1000.0


class NonlinearComponent(KeepsStatistics, SameDimComponent):
    """The sums are float64, and empty until something is added to them."""

    statistic_names = (
        *("value_sum", "deriv_sum", "count", "oderiv_sumsq", "oderiv_count"),
        *("num_dims_self_repaired", "num_dims_processed"),
    )

    def __init__(self, dim: int, block_dim: int | None = None) -> None:
        self.dim = dim
        self.block_dim = block_dim or dim  # self-repair pools the statistics of the blocks
        self.value_sum: FloatArray = np.zeros(0)
        self.deriv_sum: FloatArray = np.zeros(0)
        self.count = 0.0
        self.oderiv_sumsq: FloatArray = np.zeros(0)
        self.oderiv_count = 0.0
        self.num_dims_self_repaired = 0.0
        self.num_dims_processed = 0.0
        self.self_repair_lower_threshold = UNSET_THRESHOLD
        self.self_repair_upper_threshold = UNSET_THRESHOLD
        self.self_repair_scale = 0.0

    @classmethod
    def from_config(cls: type[N], line: ConfigLine, rng: np.random.Generator) -> N:
        dim = line.dim("dim")
        self = cls(dim, line.dim("block-dim", dim))
        require_multiple(line, dim=dim, block_dim=self.block_dim)
        unset = UNSET_THRESHOLD
        self.self_repair_lower_threshold = line.float("self-repair-lower-threshold", unset)
        self.self_repair_upper_threshold = line.float("self-repair-upper-threshold", unset)
        self.self_repair_scale = line.float("self-repair-scale", 0.0)
        return self

    @classmethod
    def read(cls: type[N], reader: Reader) -> N:
        dim = read_dim(reader, "<Dim>")
        self = cls(dim, read_dim(reader, "<BlockDim>", dim))
        require_multiple(reader, dim=dim, block_dim=self.block_dim)

        def statistics(tag: str) -> FloatArray:
            reader.expect(tag)
            values: FloatArray = reader.vector(np.float64)
            require(reader, values.size in (0, dim), f"{tag} has {values.size} values, not {dim}")
            return values

        values, slopes = statistics("<ValueAvg>"), statistics("<DerivAvg>")
        self.count = read_field(reader, "<Count>", reader.double)
        self.value_sum, self.deriv_sum = values * self.count, slopes * self.count
        if reader.peek_token() == "<OderivRms>":
            rms = statistics("<OderivRms>")
            self.oderiv_count = read_field(reader, "<OderivCount>", reader.double)
            self.oderiv_sumsq = rms * rms * self.oderiv_count
        for name, tag, read in (
            ("num_dims_self_repaired", "<NumDimsSelfRepaired>", reader.double),
            ("num_dims_processed", "<NumDimsProcessed>", reader.double),
            ("self_repair_lower_threshold", "<SelfRepairLowerThreshold>", reader.float),
            ("self_repair_upper_threshold", "<SelfRepairUpperThreshold>", reader.float),
            ("self_repair_scale", "<SelfRepairScale>", reader.float),
        ):
            setattr(self, name, read_optional(reader, tag, read, getattr(self, name)))
        reader.expect(f"</{self.type_name}>")
        return self

    def _oderiv_rms(self) -> FloatArray:
        rms: FloatArray = np.sqrt(stored_average(self.oderiv_sumsq, self.oderiv_count).clip(0))
        return rms

    def write(self, writer: Writer) -> None:
        lower, upper = self.self_repair_lower_threshold, self.self_repair_upper_threshold
        write_tagged(
            writer,
            self.type_name,
            Dim=self.dim,
            BlockDim=self.block_dim if self.block_dim != self.dim else None,
            ValueAvg=stored_average(self.value_sum, self.count),
            DerivAvg=stored_average(self.deriv_sum, self.count),
            Count=Double(self.count),
            OderivRms=self._oderiv_rms(),
            OderivCount=Double(self.oderiv_count),
            NumDimsSelfRepaired=Double(self.num_dims_self_repaired),
            NumDimsProcessed=Double(self.num_dims_processed),
            SelfRepairLowerThreshold=float(lower) if lower != UNSET_THRESHOLD else None,
            SelfRepairUpperThreshold=float(upper) if upper != UNSET_THRESHOLD else None,
            SelfRepairScale=float(self.self_repair_scale) or None,
        )

    def info(self) -> str:
        text = self.type_name + settings(dim=self.dim)
        if self.block_dim != self.dim:
            text += settings(block_dim=self.block_dim)
        if self.self_repair_lower_threshold != UNSET_THRESHOLD:
            text += settings(self_repair_lower_threshold=self.self_repair_lower_threshold)
        if self.self_repair_upper_threshold != UNSET_THRESHOLD:
            text += settings(self_repair_upper_threshold=self.self_repair_upper_threshold)
        if self.self_repair_scale:
            text += settings(self_repair_scale=self.self_repair_scale)
        if self.count > 0 and self.value_sum.size:
            processed = self.num_dims_processed
            repaired = self.num_dims_self_repaired / processed if processed > 0 else 0
            text += settings(
                count=f"{self.count:.3g}",
                self_repaired_proportion=repaired,
                value_avg=summarize_vector(stored_average(self.value_sum, self.count)),
            )
            if self.deriv_sum.size:
                slopes = stored_average(self.deriv_sum, self.count)
                text += settings(deriv_avg=summarize_vector(slopes))
        if self.oderiv_count > 0 and self.oderiv_sumsq.size:
            rms = summarize_vector(self._oderiv_rms())
            text += settings(oderiv_rms=rms, oderiv_count=self.oderiv_count)
        return text

    def store_stats(self, b: Builder, x: View | None, y: View, memo: Any) -> None:
        count_rows(b, "count", y.height)
        b.sum(b.statistic("value_sum", 1, self.dim), 0, y, accumulate=True)

    def store_slopes(self, b: Builder, slopes: View) -> None:
        b.sum(b.statistic("deriv_sum", 1, self.dim), 0, slopes, accumulate=True)

    def store_backward_stats(self, b: Builder, dy: View) -> None:
        count_rows(b, "oderiv_count", dy.height)
        b.sum(b.statistic("oderiv_sumsq", 1, self.dim), 0, dy, dy, accumulate=True)
