"""Decides which indexes of a node can be computed from given inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray
from nnetkit.base.errors import NnetkitError
from nnetkit.base.indexes import Indexes
from nnetkit.compiler.graph import needed_indexes, ordered_groups
from nnetkit.compiler.terms import CONSTANT, terms_of
from nnetkit.nnet.component import Property
from nnetkit.nnet.descriptors import Failover, IfDefined, NodeRef, Part, Sum, operands
from nnetkit.nnet.network import Nnet, NodeKind

# A recurrence is followed this many frames past the inputs, and no further.
RECURRENCE_MARGIN = 200
MAX_CONTEXT = 10_000
_MAX_SPARSENESS = 100  # frames for each input row; work is done for the frames between rows too


def _deciding_nodes(part: Part) -> Iterator[int]:
    """The nodes on which it depends whether a part of a descriptor is computable."""
    if isinstance(part, NodeRef):
        yield part.node
    elif not isinstance(part, IfDefined):
        for operand in operands(part):
            yield from _deciding_nodes(operand)


class Computability:
    """Answers for whole sets at a time, and remembers its answers.

    IfDefined is computable whatever it holds, so an ordinary recurrence is no cycle here.
    With `alike`, the inputs are those of sequence 0, and every other sequence has the same.

    A question is answered in two walks. The first goes towards the inputs, and finds the indexes
    that matter at each node. The second goes back, and settles which of those are computable.
    """

    def __init__(self, nnet: Nnet, inputs: Mapping[int, Indexes], alike: bool = False) -> None:
        self._nnet = nnet
        self._inputs = inputs
        self._alike = alike
        self._asked: dict[int, Indexes] = {}
        self._computable: dict[int, Indexes] = dict(inputs)

    @cached_property
    def _deciders(self) -> list[int]:
        """For each node, the one whose answers it shares.

        A range of columns or a simple component is computable just where its input is.
        """
        nnet, deciders = self._nnet, list(range(len(self._nnet.nodes)))
        for index in range(len(deciders)):
            node = index
            while nnet.nodes[node].kind is NodeKind.DIM_RANGE:
                node = nnet.nodes[node].source
            is_component = nnet.nodes[node].kind is NodeKind.COMPONENT
            simple = is_component and nnet.component_at(node).properties & Property.SIMPLE
            deciders[index] = node - 1 if simple else node
        return deciders

    @cached_property
    def _groups(self) -> list[list[int]]:
        """The deciding nodes in order, with those of each cycle together. It sets `_cycle_of`."""
        sources = []
        for index, node in enumerate(self._nnet.nodes):
            read = [each for part in node.descriptor for each in _deciding_nodes(part)]
            if not node.descriptor:
                read = list(self._nnet.sources_of(index))
            sources.append([self._deciders[each] for each in read])
        groups = ordered_groups(sources, self._deciders)
        self._cycle_of = {
            node: group for group in groups for node in group if set(sources[node]) & set(group)
        }
        return groups

    @cached_property
    def window(self) -> tuple[int, int]:
        """The lowest and highest t at which a recurrence may still be running."""
        times = ix.t_of(np.concatenate([ix.pack(), *self._inputs.values()]))
        first, last = int(times.min()), int(times.max())
        if last - first > MAX_CONTEXT + _MAX_SPARSENESS * times.size:
            raise NnetkitError(
                f"the {times.size} input rows lie between t={first} and t={last}, too far apart "
                "to follow the network from one to the next; is one of the times damaged?"
            )
        return first - RECURRENCE_MARGIN, last + RECURRENCE_MARGIN

    def within_reach(self, indexes: Indexes) -> BoolArray:
        """Which of the indexes a recurrence is followed to."""
        times, (first, last) = ix.t_of(indexes), self.window
        return (first <= times) & (times <= last) & (abs(ix.x_of(indexes)) <= RECURRENCE_MARGIN)

    def node(self, node: int, indexes: Indexes) -> BoolArray:
        """Which of the indexes are computable at a node."""
        return self.part(NodeRef(node), indexes)

    def part(self, part: Part, indexes: Indexes) -> BoolArray:
        """The same for a part of a descriptor."""
        if self._alike:
            indexes = indexes & ~ix.MAX_N  # as sequence 0
        for node, wanted in self._term_reads(part, indexes):
            self._learn(node, wanted)
        return self._evaluate(part, indexes)

    def _learn(self, node: int, wanted: Indexes) -> None:
        """Make `_computable` hold the answer for these indexes of a node."""
        if node in self._asked:
            if ix.contains(self._asked[node], wanted).all():
                return
            # A recurrence asks for one more frame at a time, so settle all its frames at once.
            first, last = self.window
            timeless = ix.unique(ix.with_t(wanted, 0))
            frames = ix.pack(
                ix.n_of(timeless), np.arange(first, last + 1)[:, None], ix.x_of(timeless)
            )
            wanted = np.concatenate([wanted, frames])
        new = needed_indexes(self._groups, {node: wanted}, self._asked, self._reads)
        for group in self._groups:
            members = [each for each in group if each in new]
            # A cycle starts as not computable, and grows until nothing changes.
            while sum(self._settle(each, new[each]) for each in members):
                if group[0] not in self._cycle_of:
                    break
        for each, indexes in new.items():
            self._asked[each] = ix.union([self._asked.get(each, ix.EMPTY), indexes])

    def _term_reads(self, part: Part, indexes: Indexes) -> Iterator[tuple[int, Indexes]]:
        for term in terms_of(part, indexes, None):
            if term.node != CONSTANT:
                yield self._deciders[term.node], term.indexes

    def _reads(self, index: int, indexes: Indexes) -> Iterator[tuple[int, Indexes]]:
        node = self._nnet.nodes[index]
        if node.kind is NodeKind.COMPONENT:
            yield index - 1, self._nnet.component_at(index).dependencies(indexes)
        cycle = self._cycle_of.get(index, ())
        for part in node.descriptor:
            for source, read in self._term_reads(part, indexes):
                yield source, read[self.within_reach(read)] if source in cycle else read

    def _settle(self, index: int, indexes: Indexes) -> bool:
        """Record which of the indexes are computable, and say whether that is news."""
        node = self._nnet.nodes[index]
        if node.kind is NodeKind.INPUT:
            return False
        if node.kind is NodeKind.COMPONENT:
            available = self._computable.get(index - 1, ix.EMPTY)
            indexes = indexes[self._nnet.component_at(index).computable(indexes, available)]
        for part in node.descriptor:
            indexes = indexes[self._evaluate(part, indexes)]
        before = self._computable.get(index, ix.EMPTY)
        self._computable[index] = ix.union([before, indexes]) if before.size else indexes
        return self._computable[index].size > before.size

    def _evaluate(self, part: Part, indexes: Indexes) -> BoolArray:
        """The answer for a part, from what is known of the nodes that it reads."""
        if isinstance(part, Sum):
            return self._evaluate(part.first, indexes) & self._evaluate(part.second, indexes)
        if isinstance(part, Failover):
            return self._evaluate(part.first, indexes) | self._evaluate(part.second, indexes)
        result = np.ones(indexes.size, bool)
        for term in terms_of(part, indexes, None):
            if term.node != CONSTANT:
                known = self._computable.get(self._deciders[term.node], ix.EMPTY)
                result[term.rows] = ix.contains(known, term.indexes)
        return result
