"""The two kinds of loop, and the origins of the nodes that go into them and come out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nnetkit.seq2seq.graph.nodes import SeqNode, in_order
from nnetkit.seq2seq.policy import BeamSearchPolicy


@dataclass(eq=False)
class LoopState:
    """A back edge: `current` is `first` at step 0, and then the `following` of the step before."""

    first: SeqNode
    current: SeqNode
    following: SeqNode


@dataclass(eq=False)
class SequenceLoop:
    name: str
    sequence: SeqNode  # a sample has a step for each of its rows
    states: list[LoopState]


@dataclass(eq=False)
class BeamLoop:
    """A loop whose rows are the live rays of a beam. A ray gets its states from its parent."""

    name: str
    states: list[LoopState]
    log_probs: SeqNode
    stop: SeqNode | None  # a sample's search ends when this is positive in all its rays
    chosen_ids: SeqNode  # what `select` returned, which a state may have as its `following`
    chosen_scores: SeqNode
    first_scores: SeqNode
    max_lengths: SeqNode
    words_per_ray: int
    make_policy: Callable[[], BeamSearchPolicy]

    @property
    def step_outputs(self) -> list[SeqNode]:
        return [self.log_probs, self.stop] if self.stop else [self.log_probs]


class StepInput(NamedTuple):
    """The sequence's row at this step."""

    sequence: SeqNode


class LoopOutput(NamedTuple):
    """The values of a node of the step, as a sequence."""

    loop: SequenceLoop
    node: SeqNode


class SearchOutput(NamedTuple):
    loop: BeamLoop
    field: str  # of a Hypothesis


def needed(
    outputs: Sequence[SeqNode], states: Sequence[LoopState]
) -> tuple[list[SeqNode], list[LoopState]]:
    """What a step's outputs depend on, over any number of steps.

    The nodes are those of the step, in order, and those from outside that they read.
    """
    used: list[LoopState] = []
    while True:
        nodes = in_order([*outputs, *(state.following for state in used)], lambda x: x.in_step)
        known = set(nodes)
        reached = [state for state in states if state.current in known]
        if len(reached) == len(used):
            return nodes, used
        used = reached


def outer_inputs(outputs: Sequence[SeqNode], states: Sequence[LoopState]) -> list[SeqNode]:
    """What must be computed before the loop: its sequences, static inputs and first states."""
    nodes, used = needed(outputs, states)
    sequences = [node.origin.sequence for node in nodes if isinstance(node.origin, StepInput)]
    static = [node for node in nodes if not node.in_step]
    return [*sequences, *static, *(state.first for state in used)]


def step_nodes(node: SeqNode) -> list[SeqNode]:
    """The nodes that a loop runs at each step to make this one; none if no loop makes it."""
    origin = node.origin
    if not isinstance(origin, LoopOutput | SearchOutput):
        return []
    outputs = [origin.node] if isinstance(origin, LoopOutput) else origin.loop.step_outputs
    return [each for each in needed(outputs, origin.loop.states)[0] if each.in_step]
