"""The base of nonlinearities that keep statistics of their values and slopes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.component import Component
from nnetkit.nnet.components.fields import (
    read_dim,
    read_field,
    read_optional,
    require,
    require_multiple,
    write_fields,
)
from nnetkit.nnet.components.summaries import settings, summarize_vector

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.nnet.config_line import ConfigLine
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View

N = TypeVar("N", bound="NonlinearComponent")

UNSET_THRESHOLD = -1000.0

_SUMS = ("value_sum", "deriv_sum", "oderiv_sumsq")
_COUNTS = ("count", "oderiv_count", "num_dims_self_repaired", "num_dims_processed")


def stored_average(total: FloatArray, count: float) -> FloatArray:
    """A sum over its count, rounded as in Kaldi's files."""
    with np.errstate(all="ignore"):
        return total.astype(np.float32) * np.float32(1 / count if count else 1)


def count_rows(b: Builder, name: str, rows: int) -> None:
    """Add `rows` to a 1 x 1 statistic in every run."""
    b.copy(b.statistic(name, 1, 1), rows, accumulate=True)


class NonlinearComponent(Component):
    """The sums are float64, and empty until something is added to them."""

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

    @property
    def input_dim(self) -> int:
        return self.dim

    @property
    def output_dim(self) -> int:
        return self.dim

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
        writer.token(f"<{self.type_name}>")
        write_fields(writer, Dim=self.dim)
        if self.block_dim != self.dim:
            write_fields(writer, BlockDim=self.block_dim)
        write_fields(
            writer,
            ValueAvg=stored_average(self.value_sum, self.count),
            DerivAvg=stored_average(self.deriv_sum, self.count),
        )
        writer.token("<Count>")
        writer.double(self.count)
        write_fields(writer, OderivRms=self._oderiv_rms())
        for tag, count in (
            ("<OderivCount>", self.oderiv_count),
            ("<NumDimsSelfRepaired>", self.num_dims_self_repaired),
            ("<NumDimsProcessed>", self.num_dims_processed),
        ):
            writer.token(tag)
            writer.double(count)
        if self.self_repair_lower_threshold != UNSET_THRESHOLD:
            write_fields(writer, SelfRepairLowerThreshold=float(self.self_repair_lower_threshold))
        if self.self_repair_upper_threshold != UNSET_THRESHOLD:
            write_fields(writer, SelfRepairUpperThreshold=float(self.self_repair_upper_threshold))
        if self.self_repair_scale:
            write_fields(writer, SelfRepairScale=float(self.self_repair_scale))
        writer.token(f"</{self.type_name}>")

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

    def scale(self, factor: float) -> None:
        if not factor:
            self.zero_stats()
        for name in _SUMS + _COUNTS:
            setattr(self, name, getattr(self, name) * factor)

    def zero_stats(self) -> None:
        for name in _SUMS:
            setattr(self, name, np.zeros_like(getattr(self, name)))
        for name in _COUNTS:
            setattr(self, name, 0.0)

    def add(self, factor: float, other: Any) -> None:
        self.absorb_stats({name: factor * getattr(other, name) for name in _SUMS + _COUNTS})

    def absorb_stats(self, sums: Mapping[str, FloatArray]) -> None:
        for name, given in sums.items():
            values, old = np.ravel(given).astype(np.float64), getattr(self, name)
            if name in _COUNTS:
                setattr(self, name, old + values.item())
            elif values.size:
                setattr(self, name, old + values if old.size else values)

    def store_stats(self, b: Builder, x: View | None, y: View, memo: Any) -> None:
        count_rows(b, "count", y.height)
        b.sum(b.statistic("value_sum", 1, self.dim), 0, y, accumulate=True)

    def store_slopes(self, b: Builder, slopes: View) -> None:
        b.sum(b.statistic("deriv_sum", 1, self.dim), 0, slopes, accumulate=True)

    def store_backward_stats(self, b: Builder, dy: View) -> None:
        count_rows(b, "oderiv_count", dy.height)
        b.sum(b.statistic("oderiv_sumsq", 1, self.dim), 0, dy, dy, accumulate=True)
