"""Where in time the states and arcs of a lattice lie. Times count frames."""

from __future__ import annotations

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import NnetkitError
from nnetkit.lattice._native import load
from nnetkit.lattice.lattice import CompactLattice, Lattice
from nnetkit.lattice.paths import NOT_ONE_PATH, is_one_path


class TimedWord(NamedTuple):
    word: int  # 0 for a pause
    start: float
    end: float
    confidence: float = 1.0


def state_times(lattice: Lattice | CompactLattice) -> IntArray:
    """The frames before each state; -1 for one that the start does not lead to."""
    return load(lattice).state_times()


def timed_words(path: CompactLattice, with_pauses: bool = False) -> list[TimedWord]:
    """The words of a lattice of one path. Their times are rough unless it is word-aligned."""
    if not is_one_path(path):
        raise NnetkitError(NOT_ONE_PATH)
    times = list(accumulate(path.arcs["length"].tolist(), initial=0))
    spans = zip(path.arcs["word"].tolist(), times, times[1:])
    return [TimedWord(word, start, end) for word, start, end in spans if word or with_pauses]


def depth_per_frame(lattice: CompactLattice) -> IntArray:
    """How many arcs cross each frame."""
    times = state_times(lattice)
    is_final = np.isfinite(lattice.finals["graph_cost"]) & (times >= 0)
    final_starts, final_lengths = times[is_final], lattice.finals["length"][is_final]
    num_frames = int((final_starts + final_lengths).max(initial=0))
    arcs = lattice.arcs[times[lattice.arcs["source"]] >= 0]
    starts = np.concatenate([times[arcs["source"]], final_starts])
    ends = starts + np.concatenate([arcs["length"], final_lengths])
    started, ended = (np.bincount(at, minlength=num_frames)[:num_frames] for at in (starts, ends))
    return np.cumsum(started - ended)
