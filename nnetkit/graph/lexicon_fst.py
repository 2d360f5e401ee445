"""L, the transducer from phones to words."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from nnetkit.fst.fst import Fst
from nnetkit.graph.arcs import FstBuilder
from nnetkit.graph.lexicon import Pronunciations


class Pause(NamedTuple):
    """The silence that may come before the first word and after each."""

    phone: int
    probability: float

    def ways(self) -> Iterator[tuple[bool, float]]:
        """Whether there is a pause, and what that costs."""
        yield False, -math.log(1 - self.probability)
        if self.probability:
            yield True, -math.log(self.probability)


def lexicon_fst(
    words: Mapping[int, Pronunciations], pause: Pause, first_marker: int, backoff_word: int
) -> Fst:
    """Inputs from `first_marker` on are Kaldi's disambiguation symbols, #0, #1 and so on.

    A graph can be determinized only if its inputs tell the words. So a marker follows each
    pronunciation that is also another, or the start of another. The first marker stands for G's
    back-off arcs, whose label is `backoff_word`, and the second follows a pause.
    """
    builder = FstBuilder()
    between_words, before_pause, after_pause = (builder.new_state() for _ in range(3))
    builder.add_arc(between_words, between_words, first_marker, backoff_word)
    builder.add_arc(before_pause, after_pause, pause.phone, 0)
    builder.add_arc(after_pause, between_words, first_marker + 1, 0)
    endings = [(before_pause if pauses else between_words, cost) for pauses, cost in pause.ways()]
    for target, cost in endings:
        builder.add_arc(0, target, 0, 0, cost)

    for word, labels, cost in _with_markers(words, first_marker + 2):
        state = between_words
        for label in labels[:-1]:
            following = builder.new_state()
            builder.add_arc(state, following, label, word, cost)
            state, word, cost = following, 0, 0  # only the first arc has the word and its cost
        for target, ending_cost in endings:
            builder.add_arc(state, target, labels[-1], word, cost + ending_cost)
    return builder.finish([between_words])


def plain_lexicon_fst(words: Mapping[int, Pronunciations], pause: Pause) -> Fst:
    """Without disambiguation symbols, for transcripts: Kaldi's L.fst."""
    builder = FstBuilder()
    between_words = builder.new_state()
    for pauses, cost in pause.ways():
        builder.add_arc(0, between_words, pause.phone if pauses else 0, 0, cost)
    for word, pronunciations in words.items():
        for phones, cost in pronunciations.items():
            builder.add_path(between_words, 0, phones, word, cost)
    return builder.finish([between_words])


def _with_markers(
    words: Mapping[int, Pronunciations], first_marker: int
) -> Iterator[tuple[int, tuple[int, ...], float]]:
    uses = Counter(phones for pronunciations in words.values() for phones in pronunciations)
    prefixes = {phones[:length] for phones in uses for length in range(1, len(phones))}
    marked: Counter[tuple[int, ...]] = Counter()
    for word, pronunciations in words.items():
        for phones, cost in pronunciations.items():
            if uses[phones] > 1 or phones in prefixes:
                yield word, (*phones, first_marker + marked[phones]), cost
                marked[phones] += 1
            else:
                yield word, phones, cost
