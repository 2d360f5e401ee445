"""Replaces each phone of a graph by the HMM that it has in its context.

Nothing is determinized, so this suits graphs that are small or nearly deterministic already:
a transcript's, or a phone language model.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from nnetkit.base.errors import NnetkitError
from nnetkit.fst.fst import Fst
from nnetkit.graph.arcs import FstBuilder
from nnetkit.graph.hmms import Hmm, HmmSet

_Phone = tuple[int, int]  # its number, and the output of its arc
_Step = tuple[_Phone | None, int, float, int]  # or no phone; an output, the cost, the target

_UNSPOKEN = -1  # in place of the output of a phone that is only context
_BEYOND = (0, _UNSPOKEN)  # before the first phone and after the last


def with_hmms(hmms: HmmSet, phones: Fst, lefts: Sequence[int] = (0,)) -> Fst:
    """From phones to transition ids as inputs. A phone's output goes with its first frame.

    State n is the start for speech that follows the phone `lefts[n]`.
    """
    steps, final_costs = _padded_steps(phones, padding=hmms.width - 1 - hmms.center)
    unknown = np.setdiff1d(phones.arcs()["input"], [0, *hmms.model.topology.entry_of_phone])
    if unknown.size:
        raise NnetkitError(f"phone {unknown[0]} is not among the phones of the model")
    builder = _HmmBuilder()
    # A state is a node of the phone graph with the last phones on the way there.
    nothing = (_BEYOND,) * (hmms.width - 1)
    pending = [
        (builder.new_state() if number else 0, phones.start, (*nothing, (left, _UNSPOKEN))[1:])
        for number, left in enumerate(lefts)
    ]
    states = {(node, history): state for state, node, history in pending}
    ends = {}
    while pending:
        state, node, history = pending.pop()
        ends[state] = final_costs[node]
        for phone, output, cost, target in steps[node]:
            window = (*history, phone) if phone else ()
            following = (target, window[1:] if phone else history)
            if following not in states:
                states[following] = builder.new_state()
                pending.append((states[following], *following))
            # The phone at the center is the one to speak, as its right context is now known.
            spoken = window[hmms.center] if phone else _BEYOND
            if spoken[1] == _UNSPOKEN:
                builder.add_arc(state, states[following], 0, output, cost)
            else:
                hmm = hmms.of_window([number for number, _ in window])
                builder.add_hmm(hmm, state, states[following], spoken[1], cost)
    return hmms.with_self_loops(builder.finish(list(ends), list(ends.values())))


def _padded_steps(phones: Fst, padding: int) -> tuple[list[list[_Step]], list[float]]:
    """Each node's steps and final cost. Paths end in `padding` steps beyond the last phone."""
    final_costs = phones.states["final_cost"].tolist()
    steps: list[list[_Step]] = [[] for _ in final_costs]
    arcs = zip(phones.sources().tolist(), phones.arcs().tolist())
    for source, (phone, output, cost, target) in arcs:
        step = ((phone, output), 0, cost, target) if phone else (None, output, cost, target)
        steps[source].append(step)
    for _ in range(padding):
        for node, cost in enumerate(final_costs):
            if cost < math.inf:
                steps[node].append((_BEYOND, 0, cost, len(steps)))
        final_costs = [math.inf] * len(steps) + [0.0]
        steps.append([])
    return steps, final_costs


class _HmmBuilder(FstBuilder):
    def __init__(self) -> None:
        super().__init__()
        self._states_of: dict[tuple[int, int], list[int]] = {}

    def add_hmm(self, hmm: Hmm, start: int, end: int, output: int, cost: float) -> None:
        """Equal HMMs that end in one state share all but their first arcs."""
        key = id(hmm), end
        if key not in self._states_of:
            self._states_of[key] = self._add_later_arcs(hmm, end)
        states = self._states_of[key]
        for arc in hmm.arcs:
            if arc.source == 0:
                self.add_arc(start, states[arc.target], arc.transition, output, cost + arc.cost)

    def _add_later_arcs(self, hmm: Hmm, end: int) -> list[int]:
        """Other phones leave the start too, so a way back to the first state leads to a copy."""
        returns_to_start = any(arc.target == 0 for arc in hmm.arcs)
        copy = self.new_state() if returns_to_start else -1
        states = [copy, *(self.new_state() for _ in range(hmm.num_states - 2)), end]
        for arc in hmm.arcs:
            if arc.source or returns_to_start:
                self.add_arc(states[arc.source], states[arc.target], arc.transition, 0, arc.cost)
        return states
