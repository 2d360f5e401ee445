"""SpecAugment's masking of stretches of time."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.dropout import RandomComponent, read_proportion
from nnetkit.nnet.components.fields import read_dim, read_end, read_field, require_fit, write_tagged
from nnetkit.nnet.components.shapes import SameDimComponent
from nnetkit.nnet.components.summaries import settings
from nnetkit.nnet.config_line import MAX_DIM, ConfigLine
from nnetkit.plan.primitives import Op

if TYPE_CHECKING:
    from nnetkit.io.tokens import Reader, Writer
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


class SequenceRows(NamedTuple):
    """The rows of each sequence, in order of time."""

    sequences: list[IntArray]

    def write(self, writer: Writer) -> None:
        tag = "SpecAugmentTimeMaskComponentPrecomputedIndexes"
        write_tagged(writer, tag, Indexes=(len(self.sequences), *self.sequences))


class SpecAugmentTimeMaskComponent(RandomComponent, SameDimComponent):
    properties = (
        Property.RANDOM
        | Property.PROPAGATE_IN_PLACE
        | Property.BACKPROP_IN_PLACE
        | Property.USES_MEMO
    )

    def __init__(self, dim: int, zeroed_proportion: float, time_mask_max_frames: int) -> None:
        self.dim = dim
        self.zeroed_proportion = zeroed_proportion
        self.time_mask_max_frames = time_mask_max_frames

    @property
    def is_random(self) -> bool:
        return not self.test_mode and self.zeroed_proportion != 0

    @classmethod
    def from_config(
        cls, line: ConfigLine, rng: np.random.Generator
    ) -> SpecAugmentTimeMaskComponent:
        dim, proportion = line.dim("dim"), line.float("zeroed-proportion", 0.25, 0, 1)
        return cls(dim, proportion, line.int("time-mask-max-frames", 10, 2, MAX_DIM))

    @classmethod
    def read(cls, reader: Reader) -> SpecAugmentTimeMaskComponent:
        dim, proportion = read_dim(reader, "<Dim>"), read_proportion(reader, "<ZeroedProportion>")
        self = cls(dim, proportion, read_dim(reader, "<TimeMaskMaxFrames>"))
        self.test_mode = reader.accept("<TestMode>")
        return read_end(reader, self)

    def write(self, writer: Writer) -> None:
        write_tagged(
            writer,
            self.type_name,
            Dim=self.dim,
            ZeroedProportion=float(self.zeroed_proportion),
            TimeMaskMaxFrames=self.time_mask_max_frames,
            TestMode=() if self.test_mode else None,
        )

    def info(self) -> str:
        return self.type_name + settings(
            dim=self.dim,
            zeroed_proportion=self.zeroed_proportion,
            time_mask_max_frames=self.time_mask_max_frames,
        )

    def precompute(self, inputs: Indexes, outputs: Indexes, backward: bool) -> SequenceRows:
        sequence = ix.n_of(outputs)
        order = np.lexsort((ix.t_of(outputs), sequence))
        return SequenceRows(np.split(order, np.flatnonzero(np.diff(sequence[order])) + 1))

    @staticmethod
    def read_precomputed(reader: Reader) -> SequenceRows:
        count = read_field(reader, "<Indexes>", reader.count)
        return SequenceRows([reader.int_vector() for _ in range(count)])

    def _draw(self, sequences: list[IntArray], rng: np.random.Generator) -> FloatArray:
        """Kept and zeroed stretches take turns, with mean lengths in the wanted proportion."""
        mask = np.ones((sum(map(len, sequences)), 1), np.float32)
        p, longest_zeroed = self.zeroed_proportion, self.time_mask_max_frames
        if not p:
            return mask
        longest_kept = int(min(max(longest_zeroed * (1 - p) / p, 1), MAX_DIM))
        for rows in sequences:
            start, zeroed = 0, rng.random() >= p  # Kaldi's odds for the first stretch
            while start < len(rows):
                length = int(rng.integers(longest_zeroed if zeroed else longest_kept)) + 1
                mask[rows[start : start + length]] = not zeroed
                start, zeroed = start + length, not zeroed
        return mask

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> View | None:
        if not self.is_random:
            b.copy(y, x)
            return None
        require_fit(isinstance(precomputed, SequenceRows) and precomputed.sequences)
        rows = np.sort(np.concatenate(precomputed.sequences))
        require_fit(np.array_equal(rows, np.arange(x.height)))
        mask = b.noise(x.height, 1, partial(self._draw, precomputed.sequences))
        b.map(y, Op.MUL, x, mask)
        return mask

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx and step.memo:
            b.map(step.dx, Op.MUL, step.dy, step.memo)
        elif step.dx:
            b.copy(step.dx, step.dy)
