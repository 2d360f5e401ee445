"""When each word starts and ends."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import IntArray
from nnetkit.decode.search import BestPath
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.lattice.lattice import FINAL, WORD_ARC, CompactLattice
from nnetkit.lattice.times import TimedWord, timed_words
from nnetkit.lattice.word_alignment import AlignmentOptions, WordAligner

_MAX_EXPAND = 100.0  # a lattice that alignment would make larger still is pruned first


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
        enters = np.diff(self._transitions.state_of_transition[alignment], prepend=-1) != 0
        return not (self._transitions.is_self_loop[alignment] & enters).any()


def _as_lattice(path: BestPath) -> CompactLattice:
    """An arc for what precedes the first word, and one from each word's label to the next."""
    arcs = np.zeros(len(path.words) + 1, WORD_ARC)
    arcs["source"] = np.arange(len(arcs))
    arcs["target"] = arcs["source"] + 1
    arcs["word"][1:], arcs["first"][1:] = path.words, path.word_frames
    arcs["length"] = np.diff(arcs["first"], append=len(path.alignment))
    finals = np.zeros(len(arcs) + 1, FINAL)
    finals["graph_cost"][:-1] = finals["acoustic_cost"][:-1] = np.inf
    return CompactLattice(arcs, finals, np.ascontiguousarray(path.alignment, np.int32))
