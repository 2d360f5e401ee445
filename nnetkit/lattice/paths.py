"""The best paths of a lattice. Costs count as they stand, so scale the lattice first."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import NnetkitError
from nnetkit.lattice._native import load
from nnetkit.lattice.edits import prune
from nnetkit.lattice.lattice import CompactLattice, Lattice

NOT_ONE_PATH = "expected a lattice of one path, as lattice-1best and lattice-to-nbest write"


class Path(NamedTuple):
    words: list[int]
    alignment: IntArray  # a transition id for each frame
    graph_cost: float
    acoustic_cost: float


def best_paths(lattice: Lattice | CompactLattice, count: int) -> list[CompactLattice]:
    """Up to `count` lattices of one path each, the cheapest first.

    Their words all differ if the lattice is determinized.
    """
    return [path.as_compact() for path in load(lattice).best_paths(count)]


def best_path(lattice: Lattice | CompactLattice) -> Path | None:
    """None if no path reaches a final state."""
    paths = load(lattice).best_paths(1)
    if not paths:
        return None
    path = paths[0].as_compact()  # its transitions are those of its arcs, in order
    return _summed(path, path.transitions)


def random_paths(
    lattice: CompactLattice, count: int, chance: np.random.Generator
) -> list[CompactLattice]:
    """Each way out of a state is taken equally often, whatever it costs. Paths may repeat."""
    lattice = prune(lattice)
    if not lattice.num_states:
        return []
    first_arc = np.searchsorted(lattice.arcs["source"], np.arange(lattice.num_states + 1))
    is_final = np.isfinite(lattice.finals["graph_cost"])
    paths = []
    for _ in range(count):
        state, taken = 0, []
        while True:
            end = first_arc[state + 1]  # as a choice, it stands for stopping here
            choice = chance.integers(first_arc[state], end + is_final[state])
            if choice == end:
                break
            taken.append(choice)
            state = lattice.arcs["target"][choice]
        finals = lattice.finals.copy()
        finals["graph_cost"][np.arange(len(finals)) != state] = np.inf
        paths += best_paths(CompactLattice(lattice.arcs[taken], finals, lattice.transitions), 1)
    return paths


def is_one_path(lattice: CompactLattice) -> bool:
    """Whether it is a single row of arcs with a final state at its end."""
    states = list(range(lattice.num_states))
    final_costs = lattice.finals["graph_cost"].tolist()
    return (
        lattice.arcs["source"].tolist() == states[:-1]
        and lattice.arcs["target"].tolist() == states[1:]
        and [state for state in states if math.isfinite(final_costs[state])] == [len(states) - 1]
    )


def only_path(lattice: CompactLattice) -> Path:
    if not is_one_path(lattice):
        raise NnetkitError(NOT_ONE_PATH)
    pieces = [lattice.alignment(weight) for weight in (*lattice.arcs, lattice.finals[-1])]
    return _summed(lattice, np.concatenate(pieces))


def _summed(path: CompactLattice, alignment: IntArray) -> Path:
    words = path.arcs["word"]
    graph, acoustic = (
        float(path.arcs[name].sum(dtype=np.float64) + path.finals[name][-1])
        for name in ("graph_cost", "acoustic_cost")
    )
    return Path(words[words != 0].tolist(), alignment, graph, acoustic)
