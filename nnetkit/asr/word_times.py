"""When each word starts and ends."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import IntArray
from nnetkit.decode.search import BestPath
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.lattice.lattice import FINAL, WORD_ARC, CompactLattice
from nnetkit.lattice.times import TimedWord, timed_words
from nnetkit.lattice.word_alignment import AlignmentOptions, WordAligner

_MAX_EXPAND = 100.0  # a lattice that alignment would make larger still is pruned first
_NOT_FINAL, _FINAL_FOR_FREE = (np.inf, np.inf, 0, 0), (0, 0, 0, 0)


class WordTimer:
    """Times words by their phones, or without `boundaries` by where the graph gives their labels.

    `boundaries` says of each phone whether it begins or ends a word, as word_boundary.int does.
    """

    def __init__(self, transitions: TransitionModel, boundaries: Mapping[int, str]) -> None:
        self.is_exact = bool(boundaries)
        self._transitions = transitions
        self._aligners = {
            reorder: WordAligner(
                transitions, boundaries, AlignmentOptions(reorder=reorder, max_expand=_MAX_EXPAND)
            )
            for reorder in (True, False)
        }

    def warn_if_rough(self) -> None:
        if not self.is_exact:
            log.warn(
                "word times are rough: there is no word_boundary.int, nor a phones.txt with _B "
                "and _E phones; --word-boundary names one"
            )

    def aligned(self, lattice: CompactLattice, alignment: IntArray) -> CompactLattice:
        """With each word's frames on its own arc. `alignment` is that of any of its paths."""
        if not self.is_exact:
            return lattice
        aligned = self._aligners[self._is_reordered(alignment)].align(lattice).lattice
        return aligned if aligned.num_states else lattice

    def of_path(self, path: BestPath) -> list[TimedWord]:
        if not path.words:
            return []
        by_labels = _as_lattice(path)
        words = timed_words(self.aligned(by_labels, path.alignment))
        return words if [each.word for each in words] == path.words else timed_words(by_labels)

    def _is_reordered(self, alignment: IntArray) -> bool:
        """In most graphs, a state's self-loops come after the transition out of it."""
        states = self._transitions.state_of_transition[alignment].tolist()
        are_loops = self._transitions.is_self_loop[alignment].tolist()
        steps = zip([-1, *states], states, are_loops)
        return not any(is_loop and state != before for before, state, is_loop in steps)


def _as_lattice(path: BestPath) -> CompactLattice:
    """An arc for what precedes the first word, and one from each word's label to the next."""
    spans = pairwise([0, *path.word_frames, len(path.alignment)])
    arcs = [
        (state, state + 1, word, 0, 0, start, end - start)
        for state, (word, (start, end)) in enumerate(zip([0, *path.words], spans))
    ]
    finals = [_NOT_FINAL] * len(arcs) + [_FINAL_FOR_FREE]
    return CompactLattice(np.array(arcs, WORD_ARC), np.array(finals, FINAL), path.alignment)
