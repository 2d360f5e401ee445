"""The graph of one transcript, for alignment and for training.

It is small and has no loops but those of the HMMs, so it needs no determinization.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nnetkit.fst.fst import Fst
from nnetkit.graph.arcs import FstBuilder
from nnetkit.graph.context import with_hmms
from nnetkit.graph.hmms import HmmSet
from nnetkit.graph.lexicon import Pronunciations
from nnetkit.graph.lexicon_fst import Pause

WORD_START, PAUSE_START = 1, 2  # the graph's outputs, each on the arc of the first frame


def transcript_graph(hmms: HmmSet, words: Sequence[Pronunciations], pause: Pause) -> Fst:
    """Its paths cost what they do in an HCLG whose language model allows only these words."""
    return with_hmms(hmms, _phone_graph(words, pause))


def _phone_graph(words: Sequence[Pronunciations], pause: Pause) -> Fst:
    builder = FstBuilder()

    def add_choice(source: int, ways: Pronunciations, output: int) -> int:
        """The ways meet again in the state that is returned."""
        end = builder.new_state()
        for phones, cost in ways.items():
            builder.add_path(source, end, phones, output if phones else 0, cost)
        return end

    perhaps_pause: Pronunciations = {
        (pause.phone,) if pauses else (): cost for pauses, cost in pause.ways()
    }
    state = add_choice(0, perhaps_pause if words else {(pause.phone,): 0}, PAUSE_START)
    for pronunciations in words:
        state = add_choice(state, pronunciations, WORD_START)
        state = add_choice(state, perhaps_pause, PAUSE_START)
    return builder.finish([state])


def sample_phones(
    words: Sequence[Pronunciations],
    silence: int,
    rng: np.random.Generator,
    edge_probability: float = 0.8,
    between_probability: float = 0.2,
) -> list[int]:
    """One way to say the words, with silences by chance. Phone language models learn from it."""
    phones = [silence] if not words or rng.random() < edge_probability else []
    for position, pronunciations in enumerate(words, 1):
        # Gumbel noise picks each pronunciation as often as its cost says.
        phones += min(pronunciations, key=lambda each: pronunciations[each] - rng.gumbel())
        if rng.random() < (edge_probability if position == len(words) else between_probability):
            phones.append(silence)
    return phones
