"""A decoder's block as a loop, with all that need not be in it moved out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from nnetkit.seq2seq.graph.policy import BeamSearchPolicy
from nnetkit.seq2seq.graph.variables import ROW_WISE, Level, Op, Variable, in_order


@dataclass(eq=False)
class State:
    """A back edge: `current` is `first` at step 0, and then the `following` of the step before."""

    first: Variable
    current: Variable
    following: Variable


@dataclass(eq=False)
class Loop:
    name: str
    pace: Variable  # the sequence whose lengths are the numbers of steps
    states: list[State]


@dataclass(eq=False)
class Search:
    """A loop whose rows are the live rays of a beam. Its back edges follow each ray's parent."""

    name: str
    states: list[State]
    log_probs: Variable
    first_scores: Variable
    limits: Variable  # of each sample's length
    stop: Variable | None  # a sample's search ends when this is positive in all its rays
    words_per_ray: int
    make_policy: Callable[[], BeamSearchPolicy]

    @property
    def roots(self) -> list[Variable]:
        return [self.log_probs, *([self.stop] if self.stop else [])]


def is_step(variable: Variable) -> bool:
    return variable.level is Level.STEP


def needed(
    roots: Sequence[Variable], states: Sequence[State]
) -> tuple[list[Variable], list[State]]:
    """The variables and the states that the roots depend on, over any number of steps."""
    used: list[State] = []
    while True:
        found = in_order([*roots, *(state.following for state in used)], is_step)
        known = set(found)
        reached = [state for state in states if state.current in known]
        if len(reached) == len(used):
            return found, used
        used = reached


def outer_inputs(roots: Sequence[Variable], states: Sequence[State]) -> list[Variable]:
    found, used = needed(roots, states)
    sequences = [each.detail for each in found if each.op is Op.STEP_INPUT]
    return [*sequences, *(each for each in found if not is_step(each)), *(s.first for s in used)]


def _on_sequences(variable: Variable, inputs: Sequence[Variable]) -> Variable:
    return replace(variable, inputs=tuple(inputs), level=Level.SEQUENCE, block=None)


def close_loop(loop: Loop, outputs: Sequence[Variable]) -> list[Variable]:
    """The outputs as sequences.

    What depends on step inputs alone, such as an embedding, is computed for all steps before the
    loop. What no state depends on, such as the projection, is computed after it.
    """
    found, used = needed(outputs, loop.states)
    moved: dict[Variable, Variable] = {}
    for variable in found:
        inputs = tuple(moved[each] for each in variable.inputs) if is_step(variable) else ()
        if not inputs:
            moved[variable] = variable
        elif all(each.op is Op.STEP_INPUT for each in inputs):
            sequence = _on_sequences(variable, [each.detail for each in inputs])
            moved[variable] = replace(variable, op=Op.STEP_INPUT, inputs=(), detail=sequence)
        else:
            moved[variable] = replace(variable, inputs=inputs)
    states = [replace(state, following=moved[state.following]) for state in used]
    loop = replace(loop, states=states)
    recurrent = set(in_order([state.following for state in states], is_step))
    sources = (loop.pace, *outer_inputs([moved[each] for each in outputs], states))

    @cache
    def as_sequence(variable: Variable) -> Variable:
        if variable.op is Op.STEP_INPUT and variable.detail is loop.pace:
            return loop.pace
        free = variable.op in ROW_WISE and variable not in recurrent
        if free and is_step(variable) and all(map(is_step, variable.inputs)):
            return _on_sequences(variable, [as_sequence(each) for each in variable.inputs])
        detail = loop, variable
        return Variable(
            Op.LOOP, sources, variable.dim, Level.SEQUENCE, detail, None, variable.dtype
        )

    return [as_sequence(moved[each]) for each in outputs]
