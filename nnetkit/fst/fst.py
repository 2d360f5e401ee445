"""A weighted transducer as arrays, in the layout of OpenFst's `const` files."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import NnetkitError
from nnetkit.fst import _scan
from nnetkit.fst.symbols import Symbols

# A cost is a negated log probability, and label 0 is epsilon. native/layout.h has the same types.
ARC = np.dtype([("input", "<i4"), ("output", "<i4"), ("cost", "<f4"), ("target", "<i4")])
STATE = np.dtype(
    [
        ("final_cost", "<f4"),  # infinite if the state is not final
        ("first_arc", "<u4"),
        ("num_arcs", "<u4"),
        ("input_epsilons", "<u4"),
        ("output_epsilons", "<u4"),
    ]
)


class ReachSets(NamedTuple):
    """For each state, the output labels that can come next on a path from it.

    States that reach the same labels share a set.
    """

    set_of_state: NDArray[np.int32]
    set_starts: NDArray[np.int64]  # set i is intervals[set_starts[i] : set_starts[i + 1]]
    intervals: NDArray[np.int32]  # rows of a first label and the one after the last, in order
    final_label: int  # stands in the set of a state that reaches a final state with no output


class HighestLabels(NamedTuple):
    input: int
    output: int


@dataclass(frozen=True, eq=False)
class Fst:
    """The arrays may be views of a mapped file.

    A state's arcs lie together in `arc_bytes`, from byte `first_arc * arc_step` on. The step is
    the size of an arc, except in a `vector` file, where the states stand between the arcs.
    """

    start: int  # -1 if it is empty
    states: NDArray[Any]  # of type STATE
    arc_bytes: NDArray[np.uint8]
    arc_step: int = ARC.itemsize
    output_symbols: Symbols | None = None
    reach: ReachSets | None = None  # only a lookahead FST has them
    properties: int | None = None  # OpenFst's bits, where a file gave them

    @classmethod
    def from_arcs(
        cls, start: int, final_costs: ArrayLike, sources: ArrayLike, arcs: NDArray[Any]
    ) -> Fst:
        """`arcs` are of type ARC. Those of one source keep their order."""
        sources = np.asarray(sources, np.intp)
        states = np.zeros(np.size(final_costs), STATE)
        states["final_cost"] = final_costs
        counts = np.bincount(sources, minlength=len(states))
        states["num_arcs"], states["first_arc"] = counts, counts.cumsum() - counts
        for side in ("input", "output"):
            epsilons = sources[arcs[side] == 0]
            states[f"{side}_epsilons"] = np.bincount(epsilons, minlength=len(states))
        return cls(start, states, arcs[sources.argsort(kind="stable")].view(np.uint8))

    def arcs(self) -> NDArray[Any]:
        """All arcs, of type ARC, in the order of their sources."""
        if self.arc_step == ARC.itemsize:
            return self.arc_bytes.view(ARC)
        words = self.arc_bytes.view("<u4")
        is_arc = np.ones(len(words), bool)
        for before in (1, 2, 3):  # the state's final cost and count
            is_arc[self.states["first_arc"] - before] = False
        arcs: NDArray[Any] = words[is_arc].view(ARC)
        return arcs

    def sources(self) -> IntArray:
        """The state that each of `arcs()` leaves."""
        return np.arange(len(self.states), dtype=np.int32).repeat(self.states["num_arcs"])

    def check(self) -> HighestLabels:
        """Raises an error unless native code can trust every number. It looks only once."""
        return self._checked

    @cached_property
    def _checked(self) -> HighestLabels:
        if not -1 <= self.start < len(self.states):
            raise NnetkitError(f"the FST is damaged: its start state {self.start} does not exist")
        try:
            states = self.states.view(np.uint8)
            return HighestLabels(*_scan.check_arcs(states, self.arc_bytes, self.arc_step))
        except ValueError as error:
            raise NnetkitError(f"the FST is damaged: {error}") from None
