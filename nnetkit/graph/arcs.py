"""Makes an FST one arc at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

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

    def add_path(
        self, source: int, target: int, inputs: Sequence[int], output: int, cost: float
    ) -> None:
        """The first arc has the output and the cost. Without inputs it is an epsilon arc."""
        for label in inputs[:-1]:
            following = self.new_state()
            self.add_arc(source, following, label, output, cost)
            source, output, cost = following, 0, 0
        self.add_arc(source, target, inputs[-1] if inputs else 0, output, cost)

    def finish(self, final_states: list[int], costs: ArrayLike = 0) -> Fst:
        final_costs = np.full(self.num_states, np.inf, np.float32)
        final_costs[final_states] = costs
        return Fst.from_arcs(0, final_costs, self._sources, np.array(self._arcs, ARC))
