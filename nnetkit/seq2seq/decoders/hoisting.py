"""Closes a training decoder's loop, and moves out of it all that need not run step by step.

Outside the loop, one large product serves all steps, and no padding is computed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nnetkit.seq2seq.graph.loops import LoopOutput, SequenceLoop, StepInput, needed, outer_inputs
from nnetkit.seq2seq.graph.nodes import Level, SeqNode, in_order


def close_loop(loop: SequenceLoop, step_outputs: Sequence[SeqNode]) -> list[SeqNode]:
    """The step's outputs as sequences."""
    nodes, states = needed(step_outputs, loop.states)
    replaced = _hoist_before(nodes)
    states = [replace(state, following=replaced[state.following]) for state in states]
    return _hoist_after(replace(loop, states=states), [replaced[each] for each in step_outputs])


def _on_sequences(node: SeqNode, sequences: Sequence[SeqNode]) -> SeqNode:
    return replace(node, inputs=tuple(sequences), level=Level.SEQUENCE, block=None)


def _hoist_before(nodes: Sequence[SeqNode]) -> dict[SeqNode, SeqNode]:
    """What depends on step inputs alone, such as an embedding, becomes a step input itself."""
    replaced = {node: node for node in nodes}
    for node in filter(lambda node: node.in_step and node.inputs, nodes):
        inputs = tuple(replaced[each] for each in node.inputs)
        sequences = [x.origin.sequence for x in inputs if isinstance(x.origin, StepInput)]
        if len(sequences) == len(inputs):
            origin = StepInput(_on_sequences(node, sequences))
            replaced[node] = replace(node, origin=origin, inputs=(), vocabulary_size=0)
        else:
            replaced[node] = replace(node, inputs=inputs)
    return replaced


def _hoist_after(loop: SequenceLoop, step_outputs: Sequence[SeqNode]) -> list[SeqNode]:
    """What no state depends on, such as the projection, is computed from the loop's outputs."""
    recurrent = set(in_order([state.following for state in loop.states], lambda x: x.in_step))
    loop_inputs = (loop.sequence, *outer_inputs(step_outputs, loop.states))

    def can_move(node: SeqNode) -> bool:
        reads_step_alone = node.is_row_wise and all(each.in_step for each in node.inputs)
        return reads_step_alone and node not in recurrent

    sequences: dict[SeqNode, SeqNode] = {}
    for node in in_order(step_outputs, can_move):
        if can_move(node):
            sequences[node] = _on_sequences(node, [sequences[each] for each in node.inputs])
        elif isinstance(node.origin, StepInput) and node.origin.sequence is loop.sequence:
            sequences[node] = loop.sequence
        else:
            output = replace(node, origin=LoopOutput(loop, node), vocabulary_size=0)
            sequences[node] = _on_sequences(output, loop_inputs)
    return [sequences[each] for each in step_outputs]
