"""Cuts an utterance into chunks of a few allowed lengths, by Kaldi's rules."""

from __future__ import annotations

import random
import re
from dataclasses import dataclass
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import UsageError, quoted
from nnetkit.base.options import option

MAX_CONTEXT = 100_000
_GAP_COST = 2  # of a frame left out, where a frame used twice costs 1
_NEARLY_BEST = 1.9999  # the choice is random among the splits within this cost of the best


@dataclass
class ContextOptions:
    left_context: int = option(0, "Input frames before each chunk")
    right_context: int = option(0, "Input frames after each chunk")
    frame_subsampling_factor: int = option(1, "Input frames for each output frame")

    def validate(self) -> None:
        if max(abs(self.left_context), abs(self.right_context)) > MAX_CONTEXT:
            raise UsageError(f"--left-context and --right-context are limited to {MAX_CONTEXT}")
        if self.frame_subsampling_factor < 1:
            raise UsageError("--frame-subsampling-factor must be at least 1")


@dataclass
class SplitOptions(ContextOptions):
    left_context_initial: int = option(-1, "If not negative, the first chunk's left context")
    right_context_final: int = option(-1, "If not negative, the last chunk's right context")
    num_frames: str = option(
        "1",
        "Input frames in a chunk: the usual length, then others that may be used twice in an "
        "utterance, as in 150,110,90; -1 for whole utterances",
    )
    num_frames_overlap: int = option(0, "Frames that neighbouring chunks should share")


class Chunk(NamedTuple):
    first: int  # in input frames, as are the next three
    length: int
    left: int  # context
    right: int
    weights: FloatArray  # for each output frame, one over the number of chunks that have it


class Splitter:
    """A split is a list of chunk lengths: any number of the usual one, and two others at most.

    The splits for short utterances are listed once. A long utterance takes usual chunks until
    what is left is short, and then the split that leaves out or repeats the fewest frames.
    """

    def __init__(self, options: SplitOptions, rng: random.Random) -> None:
        options.validate()
        self.options, self._rng = options, rng
        self.lengths: list[int] = []  # empty for whole utterances
        text, step = options.num_frames, options.frame_subsampling_factor
        if text == "-1":
            return
        if not re.fullmatch(r"[1-9][0-9]{0,6}(,[1-9][0-9]{0,6})*", text):
            raise UsageError(f"bad --num-frames {quoted(text)}: expected 150, 150,110,90 or -1")
        asked = [int(each) for each in text.split(",")]
        self.lengths = [-(-length // step) * step for length in asked]
        if self.lengths != asked:
            log.info(f"Rounded --num-frames up to {','.join(map(str, self.lengths))}")
        if not 0 <= options.num_frames_overlap < self.lengths[0]:
            raise UsageError("--num-frames-overlap must be at least 0, and less than --num-frames")
        self._longest_short = 2 * max(self.lengths) + self.lengths[0]
        self._splits = self._possible_splits()

    def _duration(self, sizes: list[int]) -> float:
        """The frames that these chunks cover if they overlap as much as the options ask."""
        share = self.options.num_frames_overlap / self.lengths[0]
        return sum(sizes) - share * sum(map(min, pairwise(sizes)))

    def _possible_splits(self) -> list[tuple[tuple[int, ...], float]]:
        """Each with its duration."""
        usual, *others = self.lengths
        splits = {}
        for count in range(3):
            for unusual in combinations_with_replacement(others, count):
                sizes = sorted(unusual) or [usual]
                while (duration := self._duration(sizes)) <= self._longest_short + usual:
                    splits[tuple(sizes)] = duration
                    sizes = sorted([*sizes, usual])
        return sorted(splits.items())

    def _sizes(self, frames: int) -> list[int]:
        """The lengths of the chunks for an utterance, rising or falling; maybe none."""
        usual = self.lengths[0]
        advance = usual - self.options.num_frames_overlap
        repeats = max(0, -(-(frames - self._longest_short) // advance))
        frames -= repeats * advance
        costs = {
            sizes: max(duration - frames, _GAP_COST * (frames - duration))
            for sizes, duration in self._splits
            if sizes[-1] <= frames
        }
        if not costs:
            return []
        limit = min(costs.values()) + _NEARLY_BEST
        chosen = self._rng.choice([sizes for sizes, cost in costs.items() if cost < limit])
        return sorted([*chosen, *[usual] * repeats], reverse=self._rng.random() < 0.5)

    def _starts(self, frames: int, sizes: list[int]) -> list[int]:
        """Spare frames go evenly round the chunks; missing ones make them overlap."""
        spare = frames - sum(sizes)
        if spare >= 0:
            even_gap, remainder = divmod(spare, len(sizes) + 1)
            gaps = [even_gap + (number < remainder) for number in range(len(sizes) + 1)]
            self._rng.shuffle(gaps)
        else:  # two neighbours overlap in proportion to the shorter one
            shorter = list(map(min, pairwise(sizes)))
            overlaps = [-spare * size // sum(shorter) for size in shorter]
            remainder = -spare - sum(overlaps)
            gaps = [0] + [-each - (number < remainder) for number, each in enumerate(overlaps)]
        return list(accumulate(gap + size for gap, size in zip(gaps, [0, *sizes[:-1]])))

    def chunks(self, frames: int) -> list[Chunk]:
        """Empty if the utterance is shorter than every allowed length."""
        options, step = self.options, self.options.frame_subsampling_factor
        outputs = -(-frames // step)
        sizes = [size // step for size in self._sizes(frames)] if self.lengths else [outputs]
        if not sizes or not frames:
            return []
        spans = [range(at, at + size) for at, size in zip(self._starts(outputs, sizes), sizes)]
        uses = np.bincount(np.concatenate(spans)).astype(np.float32)
        left, right = options.left_context, options.right_context
        chunks = [Chunk(s.start * step, len(s) * step, left, right, 1 / uses[s]) for s in spans]
        if options.left_context_initial >= 0:
            chunks[0] = chunks[0]._replace(left=options.left_context_initial)
        if options.right_context_final >= 0:
            chunks[-1] = chunks[-1]._replace(right=options.right_context_final)
        return chunks
