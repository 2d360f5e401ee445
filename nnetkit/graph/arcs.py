"""Makes an FST one arc at a time."""

from __future__ import annotations

import numpy as np

from nnetkit.fst.fst import ARC, Fst


class FstBuilder:
    """State 0 is the start, and exists from the beginning."""

    def __init__(self) -> None:
        self.num_states = 1
        self._sources: list[int] = []
        self._arcs: list[tuple[int, int, float, int]] = []

    def new_state(self) -> int:
        self.num_states += 1
        return self.num_states - 1

    def add_arc(self, source: int, target: int, input: int, output: int, cost: float = 0) -> None:
        self._sources.append(source)
        self._arcs.append((input, output, cost, target))

    def finish(self, final_states: list[int]) -> Fst:
        final_costs = np.full(self.num_states, np.inf, np.float32)
        final_costs[final_states] = 0
        return Fst.from_arcs(0, final_costs, self._sources, np.array(self._arcs, ARC))
