"""The two kinds of loop, and the origins of the nodes that go into them and come out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nnetkit.seq2seq.graph.nodes import Node, in_order
from nnetkit.seq2seq.policy import BeamSearchPolicy


@dataclass(eq=False)
class State:
    """A back edge: `current` is `first` at step 0, and then the `following` of the step before."""

    first: Node
    current: Node
    following: Node


@dataclass(eq=False)
class Loop:
    name: str
    sequence: Node  # a sample has a step for each of its rows
    states: list[State]


@dataclass(eq=False)
class Search:
    """A loop whose rows are the live rays of a beam. A ray gets its states from its parent."""

    name: str
    states: list[State]
    log_probs: Node
    stop: Node | None  # a sample's search ends when this is positive in all its rays
    chosen_ids: Node  # what `select` returned, which a state may have as its `following`
    chosen_scores: Node
    first_scores: Node
    max_lengths: Node
    words_per_ray: int
    make_policy: Callable[[], BeamSearchPolicy]

    @property
    def step_outputs(self) -> list[Node]:
        return [self.log_probs, self.stop] if self.stop else [self.log_probs]


class StepInput(NamedTuple):
    """The sequence's row at this step."""

    sequence: Node


class LoopOutput(NamedTuple):
    """The values of a node of the step, as a sequence."""

    loop: Loop
    node: Node


class SearchOutput(NamedTuple):
    loop: Search
    field: str  # of a Hypothesis


def needed(outputs: Sequence[Node], states: Sequence[State]) -> tuple[list[Node], list[State]]:
    """What a step's outputs depend on, over any number of steps.

    The nodes are those of the step, in order, and those from outside that they read.
    """
    used: list[State] = []
    while True:
        nodes = in_order([*outputs, *(state.following for state in used)], lambda x: x.in_step)
        known = set(nodes)
        reached = [state for state in states if state.current in known]
        if len(reached) == len(used):
            return nodes, used
        used = reached


def outer_inputs(outputs: Sequence[Node], states: Sequence[State]) -> list[Node]:
    """What must be computed before the loop: its sequences, static inputs and first states."""
    nodes, used = needed(outputs, states)
    sequences = [node.origin.sequence for node in nodes if isinstance(node.origin, StepInput)]
    static = [node for node in nodes if not node.in_step]
    return [*sequences, *static, *(state.first for state in used)]


def step_nodes(node: Node) -> list[Node]:
    """The nodes that a loop runs at each step to make this one; none if no loop makes it."""
    origin = node.origin
    if not isinstance(origin, LoopOutput | SearchOutput):
        return []
    outputs = [origin.node] if isinstance(origin, LoopOutput) else origin.loop.step_outputs
    return [each for each in needed(outputs, origin.loop.states)[0] if each.in_step]
