"""Splits an x-vector network at its pooling, so that neither half depends on the length."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from nnetkit.base import indexes as ix
from nnetkit.compiler.computability import Computability
from nnetkit.compiler.graph import ordered_groups
from nnetkit.compiler.time_use import time_use
from nnetkit.nnet.component import Property
from nnetkit.nnet.descriptors import NodeRef, Offset, ReplaceIndex, walk
from nnetkit.nnet.network import Nnet, Node, NodeKind

_POOLING_PAIR = ["StatisticsExtractionComponent", "StatisticsPoolingComponent"]


class PoolingSplit(NamedTuple):
    frames: Nnet  # its output is what the statistics are taken of
    segment: Nnet  # its input is one row: the count, the sum, and perhaps the sum of squares
    context: tuple[int, int]
    max_frames: int  # input frames beyond these are outside the pooling window
    squares: bool


def _with_node(nnet: Nnet, index: int, node: Node) -> Nnet:
    """The network with one node replaced. Nodes that this cuts off stay, so numbers are kept.

    An old node of the same name gets a space after its name, which no other can have.
    """
    nodes = [
        replace(old, name=f"{old.name} ") if old.name == node.name else old for old in nnet.nodes
    ]
    nodes[index] = node
    return Nnet(nodes, nnet.components, nnet.component_names)


def _used_nodes(nnet: Nnet) -> list[int]:
    sources = [nnet.sources_of(node) for node in range(len(nnet.nodes))]
    groups = ordered_groups(sources, [nnet.node_index("output")])
    return [node for group in groups for node in group]


def _nodes_across_rows(nnet: Nnet) -> list[int]:
    """The component nodes in use that look across rows."""
    nodes = [node for node in _used_nodes(nnet) if nnet.nodes[node].kind is NodeKind.COMPONENT]
    return [node for node in nodes if not nnet.component_at(node).properties & Property.SIMPLE]


def _needs_exactly(frames: Nnet, left: int, right: int) -> bool:
    """Whether an input of just this context gives one output, and in the right place."""
    span = left + right + 1
    given = Computability(frames, {frames.node_index("input"): ix.grid(range(span))})
    computable = given.node(frames.node_index("output"), ix.grid(range(-span, 2 * span)))
    return computable.nonzero()[0].tolist() == [span + left]


def _reads_only_the_pooling(segment: Nnet, statistics: int, pooling: int) -> bool:
    """Whether the output follows row by row from `pooling`, which alone reads `statistics`."""
    used, nodes = _used_nodes(segment), segment.nodes
    pooling_input = pooling - 1
    inputs = [node for node in used if nodes[node].kind is NodeKind.INPUT]
    readers = [node for node in used if statistics in segment.sources_of(node)]
    parts = walk(tuple(part for node in used for part in nodes[node].descriptor))
    return (
        _nodes_across_rows(segment) == [pooling]
        and inputs == [statistics]
        and readers == [pooling_input]
        and nodes[pooling_input].descriptor == (NodeRef(statistics),)
        and not any(isinstance(part, Offset | ReplaceIndex) for part in parts)
    )


def split_at_pooling(nnet: Nnet) -> PoolingSplit | None:
    """None unless the output at t=0 is a row-wise function of one pooling of every frame."""
    named = [(nnet.component_at(node).type_name, node) for node in _nodes_across_rows(nnet)]
    found = [(name, node) for name, node in named if name.startswith("Statistics")]
    if [name for name, _ in found] != _POOLING_PAIR:
        return None
    (_, extracting), (_, pooling) = found
    extraction: Any = nnet.component_at(extracting)
    pool: Any = nnet.component_at(pooling)
    if (extraction.input_period, extraction.output_period, pool.input_period) != (1, 1, 1):
        return None

    segment = _with_node(nnet, extracting, Node("input", NodeKind.INPUT, extraction.output_dim))
    if not _reads_only_the_pooling(segment, extracting, pooling):
        return None

    output = Node("output", NodeKind.OUTPUT, descriptor=nnet.nodes[extracting - 1].descriptor)
    frames = _with_node(nnet, nnet.node_index("output"), output)
    use = time_use(frames)
    if not use.finite or not _needs_exactly(frames, int(use.left), int(use.right)):
        return None
    left, right = int(use.left), int(use.right)
    max_frames = pool.right_context + 1 + right
    return PoolingSplit(frames, segment, (left, right), max_frames, extraction.include_variance)
