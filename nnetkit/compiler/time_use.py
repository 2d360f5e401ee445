"""How a network uses time, which decides how freely an utterance may be cut into chunks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.compiler.graph import ordered_groups
from nnetkit.nnet.component import Component
from nnetkit.nnet.descriptors import (
    Const,
    NodeRef,
    Offset,
    Part,
    ReplaceIndex,
    Round,
    Sum,
    operands,
    rebuilt,
)
from nnetkit.nnet.network import Nnet, NodeKind

_UNBOUNDED = math.inf


class TimeUse(NamedTuple):
    """`left` and `right` bound what `output` may read, if it is there. They may be infinite."""

    finite: bool  # each frame is one fixed function of its context: any chunking gives the same
    recurrent: bool
    left: float
    right: float
    left_once: float  # `left` with each recurrence followed only once or twice
    furthest_ahead: str  # the node to blame if `right` exceeds the network's context


class _Read(NamedTuple):
    """A node is read from `low` to `high` frames away; `plain` if always, and alike at every t."""

    node: int
    low: float
    high: float
    plain: bool


def _is_pinned_ivector(part: Part, ivector: int | None) -> bool:
    """Whether it is ReplaceIndex(ivector, t, 0), which reads one i-vector for all frames."""
    if not (isinstance(part, ReplaceIndex) and isinstance(part.source, NodeRef)):
        return False
    return (part.source.node, part.variable, part.value) == (ivector, "t", 0)


def _part_reads(part: Part, ivector: int | None) -> Iterator[_Read]:
    if isinstance(part, NodeRef):
        yield _Read(part.node, 0, 0, part.node != ivector)
    elif _is_pinned_ivector(part, ivector):
        yield _Read(ivector or 0, 0, 0, True)
    elif not isinstance(part, Const):
        low: float = 0
        high: float = 0
        if isinstance(part, Offset):
            low = high = part.t
        elif isinstance(part, Round):
            low = 1 - part.modulus
        elif isinstance(part, ReplaceIndex) and part.variable == "t":
            low, high = -_UNBOUNDED, _UNBOUNDED
        plain = isinstance(part, Sum) or (isinstance(part, Offset) and not part.x)
        for operand in operands(part):
            for read in _part_reads(operand, ivector):
                yield _Read(read.node, read.low + low, read.high + high, read.plain and plain)


def _window(component: Component) -> tuple[int, int]:
    """What an output may read. The first and the last t of any period give the extremes."""
    offsets = [ix.t_of(component.dependencies(ix.pack(0, t))) - t for t in (0, -1)]
    every = np.concatenate([*offsets, [0]])
    return int(every.min()), int(every.max())


def _node_reads(nnet: Nnet, index: int, ivector: int | None) -> list[_Read]:
    node = nnet.nodes[index]
    if node.kind is NodeKind.COMPONENT:
        component = nnet.component_at(index)
        low, high = component.reach or _window(component)
        return [_Read(index - 1, low, high, plain=component.reach is not None)]
    if node.kind is NodeKind.DIM_RANGE:
        return list(_part_reads(NodeRef(node.source), ivector))
    return [read for part in node.descriptor for read in _part_reads(part, ivector)]


def time_use(nnet: Nnet) -> TimeUse:
    output, ivector = nnet.node_index("output"), nnet.find_node("ivector")
    reads = [_node_reads(nnet, index, ivector) for index in range(len(nnet.nodes))]
    groups = ordered_groups([[read.node for read in each] for each in reads], [output])
    left, left_cycle = _furthest(nnet, groups, reads, -1)
    right, right_cycle = _furthest(nnet, groups, reads, 1)
    recurrent = any(len(group) > 1 for group in groups)
    used = [node for group in groups for node in group]
    finite = not recurrent and all(read.plain for node in used for read in reads[node])

    def lookahead(node: int) -> tuple[bool, float]:
        optional = [read.high for read in reads[node] if not read.plain]
        return node in right_cycle, max(optional, default=-_UNBOUNDED)

    ahead = max(used, key=lookahead)
    if nnet.nodes[ahead].kind is NodeKind.COMPONENT_INPUT:
        ahead += 1  # the component's own node, whose name the user knows
    reach = (_UNBOUNDED if left_cycle else left), (_UNBOUNDED if right_cycle else right)
    return TimeUse(finite, recurrent, *reach, left, nnet.nodes[ahead].name)


def finite_nodes(nnet: Nnet) -> set[int]:
    """Those whose every frame is one fixed function of its context."""
    ivector, nodes = nnet.find_node("ivector"), range(len(nnet.nodes))
    reads = [_node_reads(nnet, index, ivector) for index in nodes]
    finite: set[int] = set()
    for node, *others in ordered_groups([[read.node for read in each] for each in reads], nodes):
        if not others and all(read.plain and read.node in finite for read in reads[node]):
            finite.add(node)
    return finite


def is_finite_part(nnet: Nnet, part: Part, finite: set[int]) -> bool:
    """The same for a part of a descriptor, given the `finite_nodes`."""
    reads = _part_reads(part, nnet.find_node("ivector"))
    return all(read.plain and read.node in finite for read in reads)


def _furthest(
    nnet: Nnet, groups: list[list[int]], reads: list[list[_Read]], sign: int
) -> tuple[float, list[int]]:
    """The longest path from the output to an input, leftwards or rightwards.

    If a cycle leads ever further, it is returned too, and the path goes around it at least once.
    """
    distance = {
        node: -_UNBOUNDED for group in groups for node in group
    }  # from the output, in frames
    output = groups[-1][0]
    distance[output] = 0

    def relax(group: list[int], known: dict[int, float]) -> bool:
        """One round of Bellman-Ford over what the group reads. True if a distance grew."""
        changed = False
        for node in reversed(group):
            if known[node] == -_UNBOUNDED:
                continue
            for read in reads[node]:
                further = known[node] + (read.high if sign > 0 else -read.low)
                if further > known[read.node]:
                    known[read.node], changed = further, True
        return changed

    endless_cycle: list[int] = []
    for group in reversed(groups):
        trial = distance if len(group) == 1 else dict(distance)
        never_settles = all(relax(group, trial) for _ in range(len(group) + 1))
        if never_settles:  # start again, and stop one round after all its nodes are reached
            endless_cycle = group
            while any(distance[node] == -_UNBOUNDED for node in group) and relax(group, distance):
                pass
            relax(group, distance)
        else:
            distance = trial
    inputs = (far for node, far in distance.items() if nnet.nodes[node].kind is NodeKind.INPUT)
    return max([0, *inputs]), endless_cycle


def input_reaches(nnet: Nnet) -> dict[int, tuple[int, int]]:
    """For each node of a finite network that `input` affects, the offsets at which it reads it."""
    ivector, reaches = nnet.find_node("ivector"), {nnet.node_index("input"): (0, 0)}
    reads = [_node_reads(nnet, index, ivector) for index in range(len(nnet.nodes))]
    sources = [[read.node for read in each] for each in reads]
    for (node,) in ordered_groups(sources, [nnet.node_index("output")]):
        spans = [
            (reaches[read.node][0] + read.low, reaches[read.node][1] + read.high)
            for read in reads[node]
            if read.node in reaches
        ]
        if spans:
            reaches[node] = int(min(map(min, spans))), int(max(map(max, spans)))
    return reaches


def with_ivector_period(nnet: Nnet, period: int) -> Nnet:
    """The same components, taking a new i-vector every `period` frames and not one for all."""
    ivector = nnet.find_node("ivector")

    def periodic(part: Part) -> Part:
        if not (isinstance(part, ReplaceIndex) and _is_pinned_ivector(part, ivector)):
            return part
        return Round(part.source, period) if period > 1 else part.source

    nodes = [replace(node, descriptor=rebuilt(node.descriptor, periodic)) for node in nnet.nodes]
    return Nnet(nodes, nnet.components, nnet.component_names)
