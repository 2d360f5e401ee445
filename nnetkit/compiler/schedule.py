"""Finds the indexes that a request needs at each node, and the order to compute them in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.indexes import Indexes
from nnetkit.compiler.computability import Computability
from nnetkit.compiler.graph import needed_indexes, ordered_groups
from nnetkit.compiler.terms import CONSTANT, terms_of
from nnetkit.nnet.component import Property
from nnetkit.nnet.network import Nnet, NodeKind

_UNCOMPUTABLE = "the request cannot be computed"


def _first_of(indexes: Indexes) -> str:
    n, t, x = (int(part(indexes)[0]) for part in (ix.n_of, ix.t_of, ix.x_of))
    return f"t={t}" + (f", x={x}" if x else "") + (f" of sequence {n}" if n else "")


class Scheduler:
    """Orders the work of one request. `done` holds the sets that earlier requests computed."""

    def __init__(
        self, nnet: Nnet, computability: Computability, done: Mapping[int, Indexes]
    ) -> None:
        self._nnet = nnet
        self._computability = computability
        self._done = done
        self._recurrent: set[int] = set()

    def phases(self, outputs: Mapping[int, Indexes]) -> list[tuple[int, Indexes]]:
        """Component nodes with sets of their indexes, each after all that it reads."""
        sources = [self._nnet.sources_of(node) for node in range(len(self._nnet.nodes))]
        groups = ordered_groups(sources, outputs)
        self._recurrent = {node for group in groups if len(group) > 1 for node in group}
        needed = needed_indexes(groups, outputs, self._done, self._reads)
        phases: list[tuple[int, Indexes]] = []
        for group in groups:
            members = {node: needed[node] for node in group if node in needed}
            phases += self._unrolled(members) if len(members) > 1 else members.items()
        return [each for each in phases if self._nnet.nodes[each[0]].kind is NodeKind.COMPONENT]

    def inputs_of(self, node: int, outputs: Indexes) -> Indexes:
        """The set of inputs that a component node uses for a set of outputs."""
        component = self._nnet.component_at(node)
        if component.properties & Property.SIMPLE:
            return outputs
        inputs = component.dependencies(outputs)
        if component.reach is not None:
            return inputs
        inputs = inputs[self._computability.node(node - 1, inputs)]
        lacking = outputs[~component.computable(outputs, inputs)]
        if lacking.size:
            name = quoted(self._nnet.nodes[node].name)
            raise NnetkitError(f"{_UNCOMPUTABLE}: node {name} lacks input at {_first_of(lacking)}")
        return inputs

    def _reads(self, index: int, indexes: Indexes) -> Iterator[tuple[int, Indexes]]:
        node = self._nnet.nodes[index]
        if node.kind is NodeKind.INPUT:  # the given rows are in `done`
            raise NnetkitError(
                f"{_UNCOMPUTABLE}: it needs input {quoted(node.name)} at {_first_of(indexes)}, "
                "which is not given; does a recurrence lack IfDefined?"
            )
        if node.kind is NodeKind.DIM_RANGE:
            yield node.source, indexes
        elif node.kind is NodeKind.COMPONENT:
            if index in self._recurrent and not self._computability.within_reach(indexes).all():
                raise NnetkitError(
                    f"{_UNCOMPUTABLE}: the recurrence through node {quoted(node.name)} never "
                    "ends; it must read an input that runs out, and itself through IfDefined"
                )
            yield index - 1, self.inputs_of(index, indexes)
        for part in node.descriptor:
            for term in terms_of(part, indexes, self._computability.part):
                if term.node != CONSTANT:
                    yield term.node, term.indexes

    def _edges(self, index: int, indexes: Indexes) -> Iterator[tuple[Sequence[int], int, Indexes]]:
        """Positions in `indexes`, with the node and the index that each of them reads."""
        node = self._nnet.nodes[index]
        if node.kind is NodeKind.DIM_RANGE:
            yield range(indexes.size), node.source, indexes
        elif node.kind is NodeKind.COMPONENT:
            if self._nnet.component_at(index).reach == (0, 0):
                yield range(indexes.size), index - 1, indexes
                return
            for row in range(indexes.size):
                inputs = self.inputs_of(index, indexes[row : row + 1])
                yield [row] * inputs.size, index - 1, inputs
        for part in node.descriptor:
            for term in terms_of(part, indexes, self._computability.part):
                yield term.rows.tolist(), term.node, term.indexes

    def _unrolled(self, members: dict[int, Indexes]) -> list[tuple[int, Indexes]]:
        """Split a recurrence into phases, with each index as early as its sources allow.

        Each index of each member is a vertex of a graph, numbered from that member's start.
        """
        sizes = [indexes.size for indexes in members.values()]
        starts = dict(zip(members, np.cumsum([0, *sizes]).tolist()))
        readers: list[list[int]] = [[] for _ in range(sum(sizes))]
        waiting = [0] * len(readers)  # how many vertices each one reads
        for node, indexes in members.items():
            for rows, source, read in self._edges(node, indexes):
                if source in members:
                    for row, found in zip(rows, ix.positions(members[source], read).tolist()):
                        if found >= 0:
                            readers[starts[source] + found].append(starts[node] + row)
                            waiting[starts[node] + row] += 1
        depths = np.array(_depths(readers, waiting))
        phases = []
        for node, indexes in members.items():
            if self._nnet.nodes[node].kind is not NodeKind.COMPONENT:
                continue
            depth = depths[starts[node] : starts[node] + indexes.size]
            if depth.min() < 0:
                raise NnetkitError(
                    f"{_UNCOMPUTABLE}: node {quoted(self._nnet.nodes[node].name)} depends on "
                    f"itself at {_first_of(indexes[depth < 0])}; does a recurrence lack an Offset?"
                )
            order = depth.argsort(kind="stable")
            levels, firsts = np.unique(depth[order], return_index=True)
            sets = np.split(indexes[order], firsts[1:])
            phases += [(level, node, each) for level, each in zip(levels.tolist(), sets)]
        return [(node, each) for _, node, each in sorted(phases, key=lambda phase: phase[:2])]


def _depths(readers: list[list[int]], waiting: list[int]) -> list[int]:
    """The longest path to each vertex, or -1 for those in or after a cycle."""
    depths = [-1] * len(readers)
    ready = [vertex for vertex, count in enumerate(waiting) if not count]
    depth = 0
    while ready:
        current, ready = ready, []
        for vertex in current:
            depths[vertex] = depth
            for reader in readers[vertex]:
                waiting[reader] -= 1
                if not waiting[reader]:
                    ready.append(reader)
        depth += 1
    return depths
