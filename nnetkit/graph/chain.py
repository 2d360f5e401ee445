"""The graphs of lattice-free MMI: the denominator, and an utterance's numerator.

All are acceptors without epsilons, whose labels are pdfs plus one. Nothing here knows of trees or
phones, so any graph of transition ids can be the start.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from nnetkit.base.errors import NnetkitError
from nnetkit.fst.acceptor import EPSILON, Acceptor, breadth_first, concatenated
from nnetkit.fst.fst import Fst
from nnetkit.fst.header import FstProperty
from nnetkit.fst.weights import mean_occupancy, pushed_evenly
from nnetkit.graph.openfst import from_library, library, to_library
from nnetkit.hmm.transitions import TransitionModel

_ACYCLIC = 1 << (FstProperty.CYCLIC + 1)
_SHRINKING_ROUNDS = 3
_SAME_COST = 10 / 1024  # costs are rounded to multiples of this, so that more states merge


def pdf_graph(model: TransitionModel, graph: Fst) -> Acceptor:
    """`graph` has transition ids as inputs, self-loops included. Its outputs are dropped."""
    ids, highest = Acceptor.of_inputs(graph), len(model.log_probs) - 1
    if not ids.has_labels_within(EPSILON, highest):
        raise NnetkitError(
            f"the graph has transition id {ids.labels.max()}, but those of the model end at "
            f"{highest}; was it made with this model?"
        )
    labels = np.where(ids.labels == EPSILON, EPSILON, model.pdf_of_transition[ids.labels] + 1)
    pdfs = _without_epsilons(ids._replace(labels=labels, properties=None))
    return breadth_first(pdfs) if pdfs.start else pdfs  # Kaldi's numerators start in state 0


def denominator_graph(pdfs: Acceptor) -> Acceptor:
    """den.fst: the same paths at nearly the same costs, with as few states as can be found.

    Training time grows with its size. It is not determinized, which would make it larger.
    Instead states with the same past merge, and then those with the same future, in turn.
    """
    openfst, graph = library(), pdfs
    for _ in range(2 * _SHRINKING_ROUNDS):
        turned = _acceptor(openfst.reverse(to_library(graph.as_fst())))
        merged = to_library(pushed_evenly(turned).as_fst())
        openfst.minimize_encoded(merged, _SAME_COST)
        graph = _acceptor(merged)
    return pushed_evenly(_without_epsilons(graph))  # each turn added a start with epsilons


def normalization_graph(denominator: Acceptor) -> Acceptor:
    """normalization.fst: the denominator as training uses it, starting and ending in any state."""
    occupancy = mean_occupancy(denominator)
    start, entries = denominator.num_states, np.flatnonzero(occupancy)
    graph = Acceptor.from_arcs(
        start,
        np.append(np.zeros(start), np.inf),
        np.append(denominator.sources, np.full(len(entries), start)),
        np.append(denominator.targets, entries),
        np.append(denominator.labels, np.full(len(entries), EPSILON)),
        np.append(denominator.costs, -np.log(occupancy[entries])),
    )
    sorted_graph = to_library(graph.as_fst())
    library().rmepsilon(sorted_graph)
    library().arcsort(sorted_graph, "ilabel")
    return _acceptor(sorted_graph)


class Normalizer:
    """Adds the denominator's costs to numerators, so that they cannot outweigh it."""

    def __init__(self, normalization: Acceptor, scale: float = 1.0) -> None:
        final_costs = normalization.final_costs.copy()
        final_costs[final_costs < np.inf] *= scale
        scaled = normalization._replace(final_costs=final_costs, costs=scale * normalization.costs)
        self._normalization = to_library(scaled.as_fst())
        library().arcsort(self._normalization, "ilabel")

    def normalized(self, pdfs: Acceptor) -> Acceptor | None:
        """For a whole utterance. None if the denominator has none of the paths."""
        both = self._composed(to_library(pdfs.as_fst()))
        return _acceptor(both) if both.num_states else None

    def aligned(self, pdfs: Acceptor) -> Acceptor | None:
        """Likewise for a chunk's graph without cycles, from Kaldi's nnet3-chain-get-egs.

        Each sequence of pdfs is left with one path, and the states are sorted by time.
        """
        both = self._composed(_minimal(to_library(concatenated([pdfs]).as_fst())))
        return concatenated([_acceptor(_minimal(both))]) if both.num_states else None

    def _composed(self, numerator: Any) -> Any:
        library().arcsort(numerator, "olabel")
        return library().compose(numerator, self._normalization, match_side="right")


def _minimal(library_fst: Any) -> Any:
    if not library_fst.properties(_ACYCLIC, True):  # determinization might never end
        raise NnetkitError("aligned supervision has a cycle; the example is damaged")
    deterministic = library().determinize(library_fst)
    library().minimize(deterministic)
    return deterministic


def fewest_frames(graph: Acceptor) -> int:
    """The number of arcs on the shortest path."""
    starts, targets = graph.arc_starts.tolist(), graph.targets.tolist()
    frames, order = {graph.start: 0}, [graph.start]
    for state in order:
        if graph.final_costs[state] < np.inf:
            return frames[state]
        for target in targets[starts[state] : starts[state + 1]]:
            if target not in frames:
                frames[target] = frames[state] + 1
                order.append(target)
    raise NnetkitError("the graph has no path from its start to an end")


def _without_epsilons(graph: Acceptor) -> Acceptor:
    fst = to_library(graph.as_fst())
    library().rmepsilon(fst)
    if not fst.num_states:
        raise NnetkitError("the graph has no path from its start to an end")
    return _acceptor(fst)


def _acceptor(library_fst: Any) -> Acceptor:
    return Acceptor.of_inputs(from_library(library_fst))
