"""Simple changes to a lattice. Each returns a new one."""

from __future__ import annotations

import math

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.lattice._native import NativeLattice, load
from nnetkit.lattice.lattice import AnyLattice, CompactLattice, Lattice


def to_compact(lattice: Lattice) -> CompactLattice:
    """The same paths, with each unbranched run of frames on one arc."""
    native = load(lattice)
    native.join_runs()
    return native.as_compact()


def to_state_level(lattice: CompactLattice) -> Lattice:
    """The same paths, with an arc for each frame."""
    native = load(lattice)
    native.split_into_frames()
    native.sort_states()
    return native.as_state_level()


def _of_same_kind(native: NativeLattice, lattice: AnyLattice) -> AnyLattice:
    return native.as_compact() if isinstance(lattice, CompactLattice) else native.as_state_level()


def sort_states(lattice: AnyLattice) -> AnyLattice:
    """Puts in order a lattice whose states and arcs were made in any order, but for the start."""
    native = load(lattice)
    native.sort_states()
    return _of_same_kind(native, lattice)


def prune(lattice: AnyLattice, beam: float = math.inf) -> AnyLattice:
    """Keeps what lies on a path within `beam` of the best one. By default, only dead ends go."""
    if not beam >= 0:
        raise NnetkitError(f"the beam must not be negative, but is {beam}")
    native = load(lattice)
    native.prune(beam)
    return _of_same_kind(native, lattice)


def scale(
    lattice: AnyLattice,
    *,
    graph: float = 1.0,
    acoustic: float = 1.0,
    acoustic_to_graph: float = 0.0,
    graph_to_acoustic: float = 0.0,
) -> AnyLattice:
    """Multiplies the two costs. The last two factors add a part of one cost to the other."""
    if (graph, acoustic, acoustic_to_graph, graph_to_acoustic) == (1, 1, 0, 0):
        return lattice

    def apply(graph_costs: FloatArray, acoustic_costs: FloatArray) -> None:
        finite = np.isfinite(graph_costs) & np.isfinite(acoustic_costs)
        old_graph = graph_costs[finite].astype(np.float64)
        old_acoustic = acoustic_costs[finite].astype(np.float64)
        try:
            with np.errstate(over="raise", invalid="raise"):
                graph_costs[finite] = graph * old_graph + acoustic_to_graph * old_acoustic
                acoustic_costs[finite] = graph_to_acoustic * old_graph + acoustic * old_acoustic
        except FloatingPointError:
            raise NnetkitError("a cost is too large after scaling") from None

    if not math.isfinite(graph + acoustic + acoustic_to_graph + graph_to_acoustic):
        raise NnetkitError("a lattice cannot be scaled by infinity")
    arcs = lattice.arcs.copy()
    apply(arcs["graph_cost"], arcs["acoustic_cost"])
    if isinstance(lattice, CompactLattice):
        finals = lattice.finals.copy()
        apply(finals["graph_cost"], finals["acoustic_cost"])
        return CompactLattice(arcs, finals, lattice.transitions)
    final_costs = lattice.final_costs.copy()
    apply(final_costs[:, 0], final_costs[:, 1])
    return Lattice(arcs, final_costs)


def add_word_penalty(lattice: AnyLattice, penalty: float) -> AnyLattice:
    """Adds to the graph cost of each word."""
    arcs = lattice.arcs.copy()
    with np.errstate(over="ignore"):
        arcs["graph_cost"][arcs["word"] != 0] += np.float32(penalty)
    return lattice._replace(arcs=arcs)
