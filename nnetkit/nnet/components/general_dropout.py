"""Dropout with a mask that is shared over time, and SpecAugment's bands of frequencies."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray, FloatArray, IntArray
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.dropout import (
    RandomComponent,
    continuous_mask,
    kept_mask,
    read_proportion,
)
from nnetkit.nnet.components.fields import (
    read_dim,
    read_end,
    read_field,
    require,
    require_fit,
    require_multiple,
    write_tagged,
)
from nnetkit.nnet.components.shapes import SameDimComponent
from nnetkit.nnet.components.summaries import settings
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.plan.primitives import Gather, Op

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class MaskRows(NamedTuple):
    """Which row of the mask each block of each row is multiplied by."""

    num_mask_rows: int
    rows: IntArray

    def write(self, writer: Writer) -> None:
        tag = "GeneralDropoutComponentPrecomputedIndexes"
        write_tagged(writer, tag, NumMaskRows=self.num_mask_rows, Indexes=self.rows)


class GeneralDropoutComponent(RandomComponent, SameDimComponent):
    """One mask serves all blocks of a row, and `time_period` frames, or with 0 a whole sequence.

    With `specaugment_max_proportion` it zeroes bands of frequencies instead.
    """

    time_period = 0
    dropout_proportion = 0.5
    specaugment_max_proportion = 0.0
    specaugment_max_regions = 1
    continuous = False

    def __init__(self, dim: int, block_dim: int | None = None) -> None:
        self.dim = dim
        self.block_dim = block_dim or dim

    @property
    def properties(self) -> Property:
        flags = Property.RANDOM | Property.USES_MEMO
        flags |= Property.PROPAGATE_IN_PLACE | Property.BACKPROP_IN_PLACE
        if self.block_dim != self.dim:
            flags |= Property.INPUT_CONTIGUOUS | Property.OUTPUT_CONTIGUOUS
        return flags

    @property
    def is_random(self) -> bool:
        active = self.dropout_proportion or self.specaugment_max_proportion
        return bool(active) and not self.test_mode

    @classmethod
    def from_config(cls, line: ConfigLine, rng: np.random.Generator) -> GeneralDropoutComponent:
        dim = line.dim("dim")
        self = cls(dim, line.dim("block-dim", dim))
        require_multiple(line, dim=dim, block_dim=self.block_dim)
        self.time_period = line.int("time-period", 0, low=0)
        self.dropout_proportion = line.float("dropout-proportion", 0.5, 0, 1)
        self.specaugment_max_proportion = line.float("specaugment-max-proportion", 0.0, 0, 1)
        self.specaugment_max_regions = line.dim("specaugment-max-regions", 1)
        self.continuous = line.bool("continuous", False)
        self.test_mode = line.bool("test-mode", False)
        both = self.continuous and self.specaugment_max_proportion
        require(line, not both, "continuous=true does not go with specaugment-max-proportion")
        return self

    @classmethod
    def read(cls, reader: Reader) -> GeneralDropoutComponent:
        self = cls(read_dim(reader, "<Dim>"), read_dim(reader, "<BlockDim>"))
        require_multiple(reader, dim=self.dim, block_dim=self.block_dim)
        self.time_period = read_field(reader, "<TimePeriod>", reader.int)
        self.dropout_proportion = read_proportion(reader, "<DropoutProportion>")
        if reader.peek_token() == "<SpecAugmentMaxProportion>":
            self.specaugment_max_proportion = read_proportion(reader, "<SpecAugmentMaxProportion>")
            self.specaugment_max_regions = read_dim(reader, "<SpecAugmentMaxRegions>", 1)
        self.test_mode = reader.accept("<TestMode>")
        self.continuous = reader.accept("<Continuous>")
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        proportion, regions = float(self.specaugment_max_proportion), self.specaugment_max_regions
        write_tagged(
            writer,
            self.type_name,
            Dim=self.dim,
            BlockDim=self.block_dim,
            TimePeriod=self.time_period,
            DropoutProportion=float(self.dropout_proportion),
            SpecAugmentMaxProportion=proportion or None,
            SpecAugmentMaxRegions=regions if proportion and regions != 1 else None,
            TestMode=() if self.test_mode else None,
            Continuous=() if self.continuous else None,
        )

    def info(self) -> str:
        text = self.type_name + settings(
            dim=self.dim, block_dim=self.block_dim, dropout_proportion=self.dropout_proportion
        )
        if self.continuous:
            text += settings(continuous=True)
        if self.specaugment_max_proportion:
            text += settings(
                specaugment_max_proportion=self.specaugment_max_proportion,
                specaugment_max_regions=self.specaugment_max_regions,
            )
        return text + (settings(time_period=self.time_period) if self.time_period > 0 else "")

    def precompute(self, inputs: Indexes, outputs: Indexes, backward: bool) -> MaskRows:
        period = ix.t_of(outputs) // self.time_period if self.time_period else 0
        groups = ix.pack(ix.n_of(outputs), period)
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)
        rows = first.argsort().argsort()[group]  # numbered in order of appearance
        blocks = self.dim // self.block_dim
        return MaskRows(len(first) * blocks, rows.repeat(blocks))

    @staticmethod
    def read_precomputed(reader: Reader) -> MaskRows:
        count = read_field(reader, "<NumMaskRows>", reader.int)
        return MaskRows(count, read_field(reader, "<Indexes>", reader.int_vector))

    def _draw(self, rows: int, rng: np.random.Generator) -> FloatArray:
        shape, p = (rows, self.block_dim), self.dropout_proportion
        if self.specaugment_max_proportion:
            return np.array([self._draw_bands(rng) for _ in range(rows)], np.float32)
        if self.continuous:
            return continuous_mask(rng, shape, p)
        return kept_mask(rng, shape, p) * np.float32(1 / (1 - p) if p < 1 else 0)

    def _draw_bands(self, rng: np.random.Generator) -> BoolArray:
        """One row of SpecAugment's mask: False for the frequencies that are zeroed."""
        bins = self.block_dim
        width = rng.integers(int(bins * self.specaugment_max_proportion + 0.5) + 1)
        mask = np.roll(np.arange(bins) >= width, rng.integers(bins))
        # Turning half of the circle of bins around may cut a band in two.
        steps = np.arange(bins // 4)
        for start in rng.integers(bins, size=min(self.specaugment_max_regions - 1, bins)):
            low, high = (start + steps) % bins, (start + bins // 2 - steps) % bins
            mask[low], mask[high] = mask[high], mask[low]
        return mask

    def _apply(self, b: Builder, out: View, source: View, mask: View | None, indexes: Any) -> None:
        if mask is None:
            b.copy(out, source)
            return
        out, source = out.split(self.block_dim), source.split(self.block_dim)
        require_fit(isinstance(indexes, MaskRows) and len(indexes.rows) == out.height)
        row_masks = b.like(out)
        b.emit(Gather(row_masks, 0, mask, indexes.rows))
        b.map(out, Op.MUL, source, row_masks)

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> View | None:
        mask = None
        if self.is_random:
            require_fit(isinstance(precomputed, MaskRows) and precomputed.rows.size)
            rows = int(precomputed.rows.max()) + 1
            require_fit(precomputed.rows.min() >= 0 and rows <= x.height)
            mask = b.noise(rows, self.block_dim, partial(self._draw, rows))
        self._apply(b, y, x, mask, precomputed)
        return mask

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx:
            self._apply(b, step.dx, step.dy, step.memo, step.precomputed)
