"""Small random lattices, and their paths by brute force."""

import io
from typing import NamedTuple

import numpy as np

from nnetkit.io.tokens import Reader, Writer
from nnetkit.lattice.files import COMPACT_LATTICE
from nnetkit.lattice.lattice import ARC, CompactLattice, Lattice


class Listed(NamedTuple):
    cost: float
    words: tuple
    alignment: tuple
    graph_cost: float


def random_lattice(seed, frames=6, width=3, words=3):
    """States in layers of one frame, with some arcs inside a layer, and some dead ends."""
    random = np.random.default_rng(seed)
    size = 1 + frames * width
    arcs = []
    for source in range(size):
        next_layer = 1 + (source + width - 1) // width * width
        for target in range(source + 1, min(next_layer + width, size)):
            takes_frame = target >= next_layer
            while random.random() < (0.4 if takes_frame else 0.15) + 0.2 * (source == 0):
                word = random.integers(1, words + 1) * (random.random() < 0.35)
                transition = random.integers(1, 4) * takes_frame
                arcs.append((source, target, transition, word, *random.uniform(-1, 3, 2)))
    final_costs = np.full((size, 2), np.inf, np.float32)
    final_costs[-width:] = random.uniform(0, 2, (width, 2))
    return Lattice(np.array(arcs, ARC), final_costs)


def all_paths(lattice):
    """The cheapest first."""
    if isinstance(lattice, CompactLattice):
        arcs = [(*arc.item()[:5], lattice.alignment(arc).tolist()) for arc in lattice.arcs]
        finals = [(*end.item()[:2], lattice.alignment(end).tolist()) for end in lattice.finals]
    else:
        arcs = [(s, t, w, g, a, [i] if i else []) for s, t, i, w, g, a in lattice.arcs.tolist()]
        finals = [(*costs, []) for costs in lattice.final_costs.tolist()]
    leaving = [[arc for arc in arcs if arc[0] == state] for state in range(len(finals))]

    def from_state(state, words, ids, graph, acoustic):
        final_graph, final_acoustic, final_ids = finals[state]
        if final_graph < np.inf:
            cost = graph + final_graph + acoustic + final_acoustic
            yield Listed(cost, words, (*ids, *final_ids), graph + final_graph)
        for _, target, word, more_graph, more_acoustic, more_ids in leaving[state]:
            sequences = (*words, word) if word else words, (*ids, *more_ids)
            yield from from_state(target, *sequences, graph + more_graph, acoustic + more_acoustic)

    return sorted(from_state(0, (), (), 0.0, 0.0)) if finals else []


def best_for_each_words(paths):
    return {path.words: path for path in reversed(paths)}


def assert_same_paths(found, expected, tolerance=1e-3):
    def by_labels(path):
        return path.words, path.alignment, path.cost

    found, expected = sorted(found, key=by_labels), sorted(expected, key=by_labels)
    assert [path[1:3] for path in found] == [path[1:3] for path in expected]
    for field in ("cost", "graph_cost"):
        costs = [[getattr(path, field) for path in paths] for paths in (found, expected)]
        np.testing.assert_allclose(*costs, atol=tolerance)


def from_bytes(data, holder=COMPACT_LATTICE):
    return holder.read(Reader(io.BytesIO(data), False, "the lattice"))


def from_text(lines, holder=COMPACT_LATTICE):
    """The lines may be separated by semicolons."""
    return from_bytes(f"\n{lines.replace(';', chr(10))}\n\n".encode(), holder)


def to_bytes(lattice, binary):
    stream = io.BytesIO()
    COMPACT_LATTICE.write(Writer(stream, binary), lattice)
    return stream.getvalue()
