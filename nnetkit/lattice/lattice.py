"""Lattices as arrays.

In both kinds, state 0 is the start and every arc leads to a state with a higher number. A lattice
without states has no path.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import FloatArray, IntArray

# A cost is a negated log probability. Label 0 stands for no transition, or no word.
ARC = np.dtype(
    [
        ("source", "<i4"),
        ("target", "<i4"),
        ("transition", "<i4"),
        ("word", "<i4"),
        ("graph_cost", "<f4"),
        ("acoustic_cost", "<f4"),
    ]
)

# What a final state or an arc of a compact lattice adds to a path. Its alignment, a transition id
# for each frame, is `transitions[first : first + length]`.
_WEIGHT = [("graph_cost", "<f4"), ("acoustic_cost", "<f4"), ("first", "<i4"), ("length", "<i4")]
WORD_ARC = np.dtype([("source", "<i4"), ("target", "<i4"), ("word", "<i4"), *_WEIGHT])
FINAL = np.dtype(_WEIGHT)


class Lattice(NamedTuple):
    """An arc for each frame of each path, as a search makes it. State 0 is the start."""

    arcs: NDArray[Any]  # of type ARC, in the order of their sources
    final_costs: FloatArray  # a row for each state: graph and acoustic; infinite if not final

    @property
    def num_states(self) -> int:
        return len(self.final_costs)


class CompactLattice(NamedTuple):
    """An arc for each word. Its frames are those of the word only after word alignment."""

    arcs: NDArray[Any]  # of type WORD_ARC, in the order of their sources
    finals: NDArray[Any]  # of type FINAL, one for each state; the costs are infinite if not final
    transitions: IntArray  # the alignments; arcs may share a part, and a part may be unused

    @property
    def num_states(self) -> int:
        return len(self.finals)

    def alignment(self, weight: Any) -> IntArray:
        """That of an element of `arcs` or `finals`."""
        return self.transitions[weight["first"] : weight["first"] + weight["length"]]


AnyLattice = TypeVar("AnyLattice", Lattice, CompactLattice)
