"""Weighted acceptors as arrays: the graphs of LF-MMI."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.errors import NnetkitError
from nnetkit.fst.fst import ARC, Fst

EPSILON = 0  # the label of an arc that takes no frame


class Acceptor(NamedTuple):
    """Arcs are in the order of their sources. A cost is a negated log probability."""

    start: int
    final_costs: FloatArray  # for each state; infinite where it is not final
    sources: IntArray
    targets: IntArray
    labels: IntArray
    costs: FloatArray
    properties: int | None = None  # OpenFst's bits, where a file gave them

    @classmethod
    def from_arcs(
        cls,
        start: int,
        final_costs: ArrayLike,
        sources: ArrayLike,
        targets: ArrayLike,
        labels: ArrayLike,
        costs: ArrayLike,
    ) -> Acceptor:
        """From arcs in any order."""
        order = np.argsort(np.asarray(sources), kind="stable")
        froms, tos, names = (np.asarray(a, np.int32)[order] for a in (sources, targets, labels))
        finals = np.asarray(final_costs, np.float32)
        return cls(start, finals, froms, tos, names, np.asarray(costs, np.float32)[order])

    @classmethod
    def of_inputs(cls, fst: Fst) -> Acceptor:
        arcs, final_costs = fst.arcs(), fst.states["final_cost"].copy()
        targets, labels, costs = (arcs[field].copy() for field in ("target", "input", "cost"))
        return cls(fst.start, final_costs, fst.sources(), targets, labels, costs, fst.properties)

    def as_fst(self) -> Fst:
        arcs = np.empty(len(self.labels), ARC)
        arcs["input"] = arcs["output"] = self.labels
        arcs["cost"], arcs["target"] = self.costs, self.targets
        return Fst.from_arcs(self.start, self.final_costs, self.sources, arcs)

    @property
    def num_states(self) -> int:
        return len(self.final_costs)

    @property
    def arc_starts(self) -> IntArray:
        """The arcs of state s are those from arc_starts[s] up to arc_starts[s + 1]."""
        return self.sources.searchsorted(np.arange(self.num_states + 1))

    @property
    def has_epsilons(self) -> bool:
        return not self.labels.all()

    def has_labels_within(self, lowest: int, highest: int) -> bool:
        return not self.labels.size or lowest <= self.labels.min() <= self.labels.max() <= highest

    def reversed(self) -> Acceptor:
        """The arcs turned round; the start and the final states are left as they are."""
        arcs = self.targets, self.sources, self.labels, self.costs
        return Acceptor.from_arcs(self.start, self.final_costs, *arcs)

    def reached_from(self, states: Sequence[int]) -> list[int]:
        """States in breadth-first order."""
        starts, targets = self.arc_starts.tolist(), self.targets.tolist()
        order, seen = list(states), set(states)
        for state in order:
            for target in targets[starts[state] : starts[state + 1]]:
                if target not in seen:
                    seen.add(target)
                    order.append(target)
        return order


def concatenated(graphs: Sequence[Acceptor]) -> Acceptor:
    """One graph for the paths of all in turn, without epsilons and in breadth-first order.

    No arc may enter a start state, as holds for aligned supervision.
    """
    graphs = [_without_epsilons(graph) if graph.has_epsilons else graph for graph in graphs]
    offsets = np.cumsum([0] + [graph.num_states for graph in graphs])
    arcs_by_graph = []
    # The final states of each graph take the place of the next one's start. They are its entries.
    entries, entry_costs = np.array([graphs[0].start]), np.zeros(1, np.float32)
    for graph, offset in zip(graphs, offsets):
        if (graph.targets == graph.start).any():
            raise NnetkitError("aligned supervision has a cycle; the example is damaged")
        from_start = np.flatnonzero(graph.sources == graph.start)
        others = np.flatnonzero(graph.sources != graph.start)
        arcs = np.concatenate((np.tile(from_start, len(entries)), others))
        sources = np.concatenate((entries.repeat(len(from_start)), graph.sources[others] + offset))
        costs = graph.costs[arcs]
        costs[: len(entries) * len(from_start)] += entry_costs.repeat(len(from_start))
        arcs_by_graph.append((sources, graph.targets[arcs] + offset, graph.labels[arcs], costs))
        finals = np.flatnonzero(graph.final_costs < np.inf)
        entries, entry_costs = finals + offset, graph.final_costs[finals]
    final_costs = np.full(offsets[-1], np.inf, np.float32)
    final_costs[entries] = entry_costs
    # OpenFst's removal of epsilons reverses each state's arcs, and so does this.
    arrays = (np.concatenate(column)[::-1] for column in zip(*arcs_by_graph))
    return breadth_first(Acceptor.from_arcs(graphs[0].start, final_costs, *arrays))


def _without_epsilons(graph: Acceptor) -> Acceptor:
    """Each state takes over the arcs and the final cost of those that its epsilon arcs lead to.

    Where that gives two arcs with one label and target, only the cheaper stays, as in OpenFst's
    tropical semiring. Some states may become unreachable.
    """
    if (graph.sources >= graph.targets).any():
        raise NnetkitError("aligned supervision is not sorted by time; the example is damaged")
    starts, final_costs = graph.arc_starts.tolist(), graph.final_costs.copy()
    old_arcs = list(zip(graph.labels.tolist(), graph.targets.tolist(), graph.costs.tolist()))
    costs_by_state: list[dict[tuple[int, int], float]] = [{} for _ in final_costs]
    for state in reversed(range(graph.num_states)):  # so that each arc's target is finished
        costs = costs_by_state[state]  # by label and target
        for label, target, cost in old_arcs[starts[state] : starts[state + 1]]:
            if label == EPSILON:
                final_costs[state] = min(final_costs[state], cost + final_costs[target])
                found = {arc: cost + further for arc, further in costs_by_state[target].items()}
            else:
                found = {(label, target): cost}
            for arc, total in found.items():
                costs[arc] = min(total, costs.get(arc, total))
    arcs = [
        (state, target, label, cost)
        for state, costs in enumerate(costs_by_state)
        for (label, target), cost in costs.items()
    ]
    return Acceptor.from_arcs(graph.start, final_costs, *np.array(arcs).reshape(-1, 4).T)


def breadth_first(graph: Acceptor) -> Acceptor:
    """Only the states that can be reached, renumbered. Aligned ones are then sorted by time."""
    order = graph.reached_from([graph.start])
    number = np.full(graph.num_states, -1)
    number[order] = np.arange(len(order))
    kept = number[graph.sources] >= 0
    arcs = number[graph.sources], number[graph.targets], graph.labels, graph.costs
    return Acceptor.from_arcs(0, graph.final_costs[order], *(each[kept] for each in arcs))
