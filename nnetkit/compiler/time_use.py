"""How a network uses time, which decides how freely an utterance may be cut into chunks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from nnetkit.compiler.graph import ordered_groups
from nnetkit.nnet.descriptors import (
    Const,
    NodeRef,
    Offset,
    Part,
    ReplaceIndex,
    Round,
    Sum,
    operands,
)
from nnetkit.nnet.network import Nnet, NodeKind

_ANY = math.inf


class TimeUse(NamedTuple):
    """`left` and `right` bound what `output` may read, if it is there. They may be infinite."""

    finite: bool  # each frame is one fixed function of its context: any chunking gives the same
    recurrent: bool
    left: float
    right: float


class _Read(NamedTuple):
    """A node is read from `low` to `high` frames away; `plain` if always, and alike at every t."""

    node: int
    low: float
    high: float
    plain: bool


def is_pinned_ivector(part: Part, ivector: int | None) -> bool:
    if not (isinstance(part, ReplaceIndex) and isinstance(part.source, NodeRef)):
        return False
    return (part.source.node, part.variable, part.value) == (ivector, "t", 0)


def _part_reads(part: Part, ivector: int | None) -> Iterator[_Read]:
    if isinstance(part, NodeRef):
        yield _Read(part.node, 0, 0, part.node != ivector)
    elif is_pinned_ivector(part, ivector):
        yield _Read(ivector or 0, 0, 0, True)
    elif not isinstance(part, Const):
        low: float = 0
        high: float = 0
        if isinstance(part, Offset):
            low = high = part.t
        elif isinstance(part, Round):
            low = 1 - part.modulus
        elif isinstance(part, ReplaceIndex) and part.variable == "t":
            low, high = -_ANY, _ANY
        plain = isinstance(part, Sum) or (isinstance(part, Offset) and not part.x)
        for operand in operands(part):
            for read in _part_reads(operand, ivector):
                yield _Read(read.node, read.low + low, read.high + high, read.plain and plain)


def _node_reads(nnet: Nnet, index: int, ivector: int | None) -> list[_Read]:
    node = nnet.nodes[index]
    if node.kind is NodeKind.COMPONENT:
        reach = nnet.component_at(index).reach
        return [_Read(index - 1, *(reach or (-_ANY, _ANY)), reach is not None)]
    if node.kind is NodeKind.DIM_RANGE:
        return list(_part_reads(NodeRef(node.source), ivector))
    return [read for part in node.descriptor for read in _part_reads(part, ivector)]


def time_use(nnet: Nnet) -> TimeUse:
    output, ivector = nnet.node_index("output"), nnet.find_node("ivector")
    reads = [_node_reads(nnet, index, ivector) for index in range(len(nnet.nodes))]
    groups = ordered_groups([[read.node for read in each] for each in reads], [output])
    left, right = (_furthest(nnet, groups, reads, sign) for sign in (-1, 1))
    recurrent = any(len(group) > 1 for group in groups)
    plain = all(read.plain for group in groups for node in group for read in reads[node])
    return TimeUse(plain and not recurrent, recurrent, left, right)


def _furthest(nnet: Nnet, groups: list[list[int]], reads: list[list[_Read]], sign: int) -> float:
    """The longest path from the last group to any input, leftwards or rightwards."""
    distance = {node: -_ANY for group in groups for node in group}
    distance[groups[-1][0]] = 0

    def relax(group: list[int]) -> bool:
        changed = False
        for node in reversed(group):
            for read in reads[node] if distance[node] > -_ANY else ():
                further = distance[node] + (read.high if sign > 0 else -read.low)
                if further > distance[read.node]:
                    distance[read.node], changed = further, True
        return changed

    for group in reversed(groups):
        if all(relax(group) for _ in range(len(group) + 1)):
            return _ANY  # a cycle that leads ever further
    return max([0, *(far for n, far in distance.items() if nnet.nodes[n].kind is NodeKind.INPUT)])
