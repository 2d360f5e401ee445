"""The inputs that a recurrence takes from earlier layers, all of whose frames are there at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from nnetkit.compiler.graph import ordered_groups
from nnetkit.compiler.time_use import finite_nodes, is_finite_part
from nnetkit.nnet.descriptors import NodeRef, Part, operands
from nnetkit.nnet.network import Nnet, NodeKind


class OuterInput(NamedTuple):
    """The part of a component's input that does not come from its own recurrence."""

    columns: list[range]
    finite: bool  # it is a fixed function of some input frames, and so the same in every chunk


def outer_inputs(nnet: Nnet) -> dict[int, OuterInput]:
    """By component, for those in a recurrence that append such an input to their state."""
    nodes = range(len(nnet.nodes))
    sources = [nnet.sources_of(node) for node in nodes]
    groups = ordered_groups(sources, nodes)
    cycles = [set(group) for group in groups if len(group) > 1]
    if not cycles:
        return {}
    finite, from_input = finite_nodes(nnet), {nnet.find_node("input")}
    for group in groups:
        from_input.update(node for node in group if not from_input.isdisjoint(sources[node]))
    uses = Counter(node.component for node in nnet.nodes if node.kind is NodeKind.COMPONENT)
    found = {}
    for cycle in cycles:
        for node in cycle:
            component = nnet.nodes[node].component
            if nnet.nodes[node].kind is not NodeKind.COMPONENT or uses[component] > 1:
                continue
            columns: list[range] = []
            is_finite, reads_input, end = True, False, 0
            for part in nnet.nodes[node - 1].descriptor:
                start, end = end, end + nnet.part_dim(part)
                if cycle.isdisjoint(_nodes_in(part)):
                    if columns and columns[-1].stop == start:
                        start = columns.pop().start
                    columns.append(range(start, end))
                    is_finite = is_finite and is_finite_part(nnet, part, finite)
                    reads_input = reads_input or not from_input.isdisjoint(_nodes_in(part))
            if columns:
                found[component] = OuterInput(columns, is_finite and reads_input)
    return found


def _nodes_in(part: Part) -> Iterator[int]:
    if isinstance(part, NodeRef):
        yield part.node
    for operand in operands(part):
        yield from _nodes_in(operand)
