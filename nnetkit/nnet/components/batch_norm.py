"""Batch normalization, without a learned scale or offset."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.fields import (
    Double,
    read_dim,
    read_end,
    read_field,
    read_tensor,
    require,
    require_multiple,
    write_tagged,
)
from nnetkit.nnet.components.shapes import SameDimComponent
from nnetkit.nnet.components.stored_sums import KeepsStatistics, count_rows, stored_average
from nnetkit.nnet.components.summaries import settings, summarize_vector
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Op

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class _Moments(NamedTuple):
    """One row each, over the rows of one step."""

    mean: View
    mean_square: View
    scale: View


class BatchNormComponent(KeepsStatistics, SameDimComponent):
    """In test mode it applies `test_scale` and `test_offset`, which follow from the sums."""

    statistic_names = ("count", "stats_sum", "stats_sumsq")
    epsilon = 1e-3
    target_rms = 1.0
    test_mode = False
    _has_warned = False

    def __init__(self, dim: int, block_dim: int | None = None) -> None:
        self.dim = dim
        self.block_dim = block_dim or dim
        self.count = 0.0
        self.stats_sum: FloatArray = np.zeros(self.block_dim)
        self.stats_sumsq: FloatArray = np.zeros(self.block_dim)

    @property
    def properties(self) -> Property:
        flags = Property.SIMPLE | Property.BACKPROP_NEEDS_OUTPUT
        flags |= Property.PROPAGATE_IN_PLACE | Property.BACKPROP_IN_PLACE
        if self.block_dim != self.dim:
            flags |= Property.INPUT_CONTIGUOUS | Property.OUTPUT_CONTIGUOUS
        return flags if self.test_mode else flags | Property.USES_MEMO | Property.STORES_STATS

    @property
    def reach(self) -> tuple[int, int] | None:
        return (0, 0) if self.test_mode else None

    def _check(self, source: Reader | ConfigLine) -> None:
        require_multiple(source, dim=self.dim, block_dim=self.block_dim)
        require(source, self.epsilon > 0, f"epsilon is {self.epsilon:g}, but must be positive")
        require(source, self.target_rms > 0, f"target-rms is {self.target_rms:g}, not positive")

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> BatchNormComponent:
        dim = line.dim("dim")
        self = cls(dim, dim if line.int("block-dim", -1) == -1 else line.dim("block-dim"))
        self.epsilon = line.float("epsilon", 1e-3)
        self.target_rms = line.float("target-rms", 1.0)
        self.test_mode = line.bool("test-mode", False)
        self._check(line)
        return self

    @classmethod
    def read(cls, reader: Reader) -> BatchNormComponent:
        self = cls(read_dim(reader, "<Dim>"), read_dim(reader, "<BlockDim>"))
        self.epsilon = read_field(reader, "<Epsilon>", reader.float)
        self.target_rms = read_field(reader, "<TargetRms>", reader.float)
        self._check(reader)
        self.test_mode = read_field(reader, "<TestMode>", reader.bool)
        self.count = read_field(reader, "<Count>", reader.double)
        mean = read_tensor(reader, "<StatsMean>", self.block_dim, dtype=np.float64)
        variance = read_tensor(reader, "<StatsVar>", self.block_dim, dtype=np.float64)
        self.stats_sum = mean * self.count
        self.stats_sumsq = (variance + mean * mean) * self.count
        return read_end(reader, self)

    def _stored_moments(self) -> tuple[FloatArray, FloatArray]:
        """The mean and the variance, rounded as in Kaldi's files."""
        mean = stored_average(self.stats_sum, self.count)
        mean_square = stored_average(self.stats_sumsq, self.count)
        with np.errstate(all="ignore"):
            return mean, mean_square - mean * mean if self.count else mean_square

    def write(self, writer: Writer) -> None:
        mean, variance = self._stored_moments()
        write_tagged(
            writer,
            self.type_name,
            Dim=self.dim,
            BlockDim=self.block_dim,
            Epsilon=float(self.epsilon),
            TargetRms=float(self.target_rms),
            TestMode=self.test_mode,
            Count=Double(self.count),
            StatsMean=mean,
            StatsVar=variance,
        )

    def info(self) -> str:
        text = self.type_name + settings(
            dim=self.dim,
            block_dim=self.block_dim,
            epsilon=self.epsilon,
            target_rms=self.target_rms,
            count=self.count,
            test_mode=self.test_mode,
        )
        if self.count > 0:
            mean, variance = self._stored_moments()
            stddev = np.sqrt(variance.clip(0))
            text += settings(data_mean=summarize_vector(mean), data_stddev=summarize_vector(stddev))
        return text

    def set_test_mode(self, enabled: bool) -> None:
        self.test_mode = enabled

    def zero_stats(self) -> None:
        if not self.test_mode:  # there the sums serve as parameters
            super().zero_stats()

    def _transform(self) -> FloatArray:
        """The scale and the offset, as two rows."""
        mean: FloatArray = np.zeros(self.block_dim)
        variance: FloatArray = np.ones(self.block_dim)
        with np.errstate(all="ignore"):
            if self.count:
                mean = self.stats_sum / self.count
                variance = (self.stats_sumsq / self.count - mean * mean).clip(0)
            scale = self.target_rms / np.sqrt(variance + self.epsilon)
            return np.array([scale, -mean * scale], np.float32)

    @property
    def test_scale(self) -> FloatArray:
        return self._transform()[0].ravel()

    @property
    def test_offset(self) -> FloatArray:
        return self._transform()[1].ravel()

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> _Moments | None:
        x, y = x.split(self.block_dim), y.split(self.block_dim)
        if self.test_mode:
            if not self.count and not self._has_warned:
                self._has_warned = True
                log.warn(
                    f"batch norm {quoted(b.owner)} has no statistics; using mean 0, variance 1"
                )
            b.map(y, Op.MUL_ADD, x, b.parameter("test_scale"), b.parameter("test_offset"))
            return None
        mean = b.sum(b.temporary(1, x.cols), 0, x, alpha=1 / x.height)
        mean_square = b.sum(b.like(mean), 0, x, x, alpha=1 / x.height)
        # scale = target_rms / sqrt(max(mean_square - mean^2, 0) + epsilon); y = (x - mean) * scale
        scale = b.map(b.like(mean), Op.MUL, mean, mean)
        b.map(scale, Op.MAX, b.map(scale, Op.SUB, mean_square, scale), 0)
        b.map(scale, Op.POW, b.map(scale, Op.ADD, scale, self.epsilon), -0.5, alpha=self.target_rms)
        b.map(y, Op.MUL_ADD, x, scale, b.map(b.like(mean), Op.MUL, mean, scale, alpha=-1))
        return _Moments(mean, mean_square, scale)

    def store_stats(self, b: Builder, x: View | None, y: View, memo: _Moments | None) -> None:
        if memo is None:
            return
        rows = y.split(self.block_dim).height
        count_rows(b, "count", rows)
        for name, average in (("stats_sum", memo.mean), ("stats_sumsq", memo.mean_square)):
            b.copy(b.statistic(name, 1, self.block_dim), average, alpha=rows, accumulate=True)

    def backward(self, b: Builder, step: Backward) -> None:
        if not (step.dx and step.y):
            return
        y, dy, dx = (view.split(self.block_dim) for view in (step.y, step.dy, step.dx))
        if self.test_mode:
            b.map(dx, Op.MUL, dy, b.parameter("test_scale"))
            return
        if step.memo is None:
            raise NnetkitError("batch norm has no memo of its forward pass")
        # dx = scale * (dy - mean(dy) - y * mean(y * dy) / target_rms^2)
        scale = step.memo.scale
        mean_term = b.sum(b.like(scale), 0, dy, alpha=-1 / y.height)
        variance_term = b.sum(b.like(scale), 0, y, dy, alpha=-1 / (y.height * self.target_rms**2))
        b.map(dx, Op.MUL_ADD, dy, scale, b.map(mean_term, Op.MUL, mean_term, scale))
        b.map(dx, Op.MUL, y, b.map(variance_term, Op.MUL, variance_term, scale), accumulate=True)
