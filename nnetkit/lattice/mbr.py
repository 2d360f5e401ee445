"""Minimum Bayes risk decoding: the words with the fewest expected errors, and how sure each is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.io.holders import Posterior
from nnetkit.lattice._native import load
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.times import TimedWord

CANDIDATE = np.dtype(
    [("slot", "<i4"), ("word", "<i4"), ("posterior", "<f8"), ("start", "<f8"), ("end", "<f8")]
)


class Sausage(NamedTuple):
    """A row of slots, each with the words that compete there. Word 0 stands for none.

    There is a slot for each word of the result, and one before, between and after them.
    """

    candidates: NDArray[Any]  # of type CANDIDATE, slot by slot, the likeliest first
    chosen: NDArray[Any]  # one of them for each slot; empty if the lattice has no path
    risk: float  # the expected number of word errors

    def words(self, with_pauses: bool = False) -> list[TimedWord]:
        """The result. Times are means over the paths, moved so that no two words overlap."""
        words: list[TimedWord] = []
        for _, word, posterior, start, end in self.chosen.tolist():
            if word or with_pauses:
                words.append(TimedWord(word, start, end, min(posterior, 1.0)))
                if len(words) > 1 and words[-2].end > start:
                    earliest = words[-3].end if len(words) > 2 else 0.0
                    words[-2:] = _side_by_side(words[-2], words[-1], earliest)
        return words

    def posteriors(self) -> Posterior:
        slots: Posterior = [[] for _ in self.chosen]
        for slot, word, posterior, _, _ in self.candidates.tolist():
            slots[slot].append((word, posterior))
        return slots

    def slot_times(self) -> FloatArray:
        """A row for each slot: its mean start and end. Slots that overlap meet halfway."""
        slots, weights = self.candidates["slot"], self.candidates["posterior"]
        starts, ends = (
            np.bincount(slots, weights * self.candidates[at]) for at in ("start", "end")
        )
        times = np.stack([starts, ends], axis=1, dtype=np.float64)
        overlaps = np.maximum(ends[:-1] - starts[1:], 0)
        times[:-1, 1] -= overlaps / 2
        times[1:, 0] += overlaps / 2
        return times


def _side_by_side(first: TimedWord, second: TimedWord, earliest: float) -> list[TimedWord]:
    """Two words share the time that they cover, in proportion to their lengths."""
    start = max(earliest, min(first.start, second.start))
    end = max(first.end, second.end)
    length, other_length = first.end - first.start, second.end - second.start
    middle = start + (end - start) * length / (length + other_length) if length > 0 else start
    return [first._replace(start=start, end=middle), second._replace(start=middle, end=end)]


def decode_mbr(
    lattice: CompactLattice, *, words: Sequence[int] | None = None, improve: bool = True
) -> Sausage:
    """Starts from `words`, or the best path. Without `improve` it keeps them, and only rates them.

    Costs count as they stand. Times are rough unless the lattice is word-aligned.
    """
    if words is not None and min(words, default=0) < 0:
        raise NnetkitError("a word id is negative")
    given = None if words is None else list(words)
    return Sausage(*load(lattice).decode_mbr(given, improve, CANDIDATE))
