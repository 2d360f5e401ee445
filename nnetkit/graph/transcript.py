"""The graph of one transcript, for alignment.

It is small and has no loops but those of the HMMs, so it needs no determinization.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from nnetkit.fst.fst import Fst
from nnetkit.graph.arcs import FstBuilder
from nnetkit.graph.hmms import Hmm, HmmSet
from nnetkit.graph.lexicon import Pronunciations
from nnetkit.graph.lexicon_fst import Pause

WORD_START, PAUSE_START = 1, 2  # the graph's outputs, each on the arc of the first frame


class _Phone(NamedTuple):
    number: int
    output: int = 0


class _Step(NamedTuple):
    phone: _Phone | None
    cost: float
    target: int


_BEYOND = _Phone(0)  # the context before the first phone and after the last


def transcript_graph(hmms: HmmSet, words: Sequence[Pronunciations], pause: Pause) -> Fst:
    """Its paths cost what they do in an HCLG whose language model allows only these words."""
    steps = _phone_graph(words, pause, padding=hmms.width - 1 - hmms.center)
    builder, final_states = FstBuilder(), []
    # A state is a node of the phone graph with the last phones on the way there.
    start = (0, (_BEYOND,) * (hmms.width - 1))
    states, pending = {start: 0}, [start]
    while pending:
        node, history = current = pending.pop()
        if not steps[node]:
            final_states.append(states[current])
        for phone, cost, target in steps[node]:
            window = (*history, phone) if phone else ()
            following = (target, window[1:] if phone else history)
            if following not in states:
                states[following] = builder.new_state()
                pending.append(following)
            # The phone at the center is the one to speak, as its right context is now known.
            spoken = window[hmms.center] if phone else _BEYOND
            if spoken == _BEYOND:
                builder.add_arc(states[current], states[following], 0, 0, cost)
            else:
                hmm = hmms.of_window([each.number for each in window])
                _add_hmm(builder, hmm, states[current], states[following], spoken.output, cost)
    return hmms.with_self_loops(builder.finish(final_states))


def _phone_graph(words: Sequence[Pronunciations], pause: Pause, padding: int) -> list[list[_Step]]:
    """The steps out of each node. Node 0 is the start, and the node without steps is the end."""
    steps: list[list[_Step]] = [[]]

    def add_choice(source: int, ways: list[tuple[list[_Phone], float]]) -> int:
        """Each way is some phones and their cost. They meet again in the node that is returned."""
        end = len(steps)
        steps.append([])
        for phones, cost in ways:
            node = source
            for phone in phones[:-1]:
                steps[node].append(_Step(phone, cost, len(steps)))
                node, cost = len(steps), 0
                steps.append([])
            steps[node].append(_Step(phones[-1] if phones else None, cost, end))
        return end

    silence = _Phone(pause.phone, PAUSE_START)
    perhaps_pause = [([silence] if pauses else [], cost) for pauses, cost in pause.ways()]
    node = add_choice(0, perhaps_pause if words else [([silence], 0)])
    for pronunciations in words:
        ways = [
            ([_Phone(first, WORD_START), *map(_Phone, others)], cost)
            for (first, *others), cost in pronunciations.items()
        ]
        node = add_choice(add_choice(node, ways), perhaps_pause)
    add_choice(node, [([_BEYOND] * padding, 0)])
    return steps


def _add_hmm(builder: FstBuilder, hmm: Hmm, start: int, end: int, output: int, cost: float) -> None:
    """Other phones leave `start` too, so a way back to the HMM's first state leads to a copy."""
    states = [*(builder.new_state() for _ in range(hmm.num_states - 1)), end]
    returns_to_start = any(arc.target == 0 for arc in hmm.arcs)
    for arc in hmm.arcs:
        if arc.source == 0:
            builder.add_arc(start, states[arc.target], arc.transition, output, cost + arc.cost)
        if arc.source or returns_to_start:
            builder.add_arc(states[arc.source], states[arc.target], arc.transition, 0, arc.cost)
