"""Cuts a model into the groups of nodes that one computation makes."""

from __future__ import annotations

from collections.abc import Sequence

from nnetkit.seq2seq.graph.loops import LoopOutput, SearchOutput
from nnetkit.seq2seq.graph.nodes import SeqNode


def partition(nodes: Sequence[SeqNode]) -> list[list[SeqNode]]:
    """The groups, in an order in which they can run. Each of `nodes` must follow its inputs.

    A row-wise node has the rows of its inputs, so it joins their groups into one. Any other node
    has rows of its own, and needs its inputs whole: their groups are finished before it.
    """
    finished: list[list[SeqNode]] = []
    growing: list[list[SeqNode]] = []
    for node in _row_wise_first(nodes):
        read = [group for group in growing if any(each in group for each in node.inputs)]
        growing = [group for group in growing if group not in read]
        if node.is_row_wise:
            growing.append([*(member for group in read for member in group), node])
        elif node.inputs:
            finished += read
            group = _made_together(node, nodes)
            if group not in finished:
                finished.append(group)
    return finished + growing


def _row_wise_first(nodes: Sequence[SeqNode]) -> list[SeqNode]:
    """Each row-wise node as early as its inputs allow, so that no group is finished too soon."""
    rounds: dict[SeqNode, int] = {}
    for node in nodes:
        last_input = max((rounds[each] for each in node.inputs), default=0)
        rounds[node] = last_input if node.is_row_wise else last_input + 1
    return sorted(nodes, key=lambda node: (rounds[node], node.is_row_wise))


def _made_together(node: SeqNode, nodes: Sequence[SeqNode]) -> list[SeqNode]:
    """A loop runs once for all its outputs, which have the same inputs."""
    loop = _loop_of(node)
    return [each for each in nodes if _loop_of(each) is loop] if loop else [node]


def _loop_of(node: SeqNode) -> object:
    return node.origin.loop if isinstance(node.origin, LoopOutput | SearchOutput) else None
