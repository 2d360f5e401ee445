"""What a recognizer gives. Times are in seconds from the start of the audio."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

PAUSE = 0.5  # seconds without a word that end a segment


class Word(NamedTuple):
    text: str
    start: float
    end: float
    confidence: float | None = None  # from 0 to 1; None if no lattice was made

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


def text_of(words: Iterable[Word]) -> str:
    return " ".join(word.text for word in words)


class Alternative(NamedTuple):
    words: list[Word]
    log_likelihood: float

    @property
    def text(self) -> str:
        return text_of(self.words)


class Segment(NamedTuple):
    """The words of one channel between two endpoints."""

    words: list[Word]
    start: float
    end: float
    alternatives: Sequence[Alternative] = ()  # if they were asked for; the likeliest first
    channel: int = 0
    problem: str = ""  # why the words may be incomplete

    @property
    def text(self) -> str:
        return text_of(self.words)

    def until(self, time: float) -> Segment:
        """Without the words that lie mostly after that time."""

        def earlier(words: list[Word]) -> list[Word]:
            return [word._replace(end=min(word.end, time)) for word in words if word.middle < time]

        by_text: dict[str, Alternative] = {}
        for each in self.alternatives:
            shorter = each._replace(words=earlier(each.words))
            by_text.setdefault(shorter.text, shorter)
        return self._replace(words=earlier(self.words), end=time, alternatives=[*by_text.values()])

    def followed_by(self, later: Segment) -> Segment:
        """The two as one utterance. Its alternatives are the likeliest pairs of theirs."""
        count = max(len(self.alternatives), len(later.alternatives))
        pairs = [
            Alternative(first.words + second.words, first.log_likelihood + second.log_likelihood)
            for first in self.alternatives or [Alternative(self.words, 0.0)]
            for second in later.alternatives or [Alternative(later.words, 0.0)]
        ]
        return self._replace(
            words=self.words + later.words,
            end=later.end,
            alternatives=sorted(pairs, key=lambda each: -each.log_likelihood)[:count],
            problem=self.problem or later.problem,
        )

    def between_pauses(self) -> Iterator[Segment]:
        """Its stretches of speech, each from its first word to its last.

        Alternatives are those of the whole, so a segment that has some stays in one piece.
        """
        words, starts = self.words, [0]
        if not self.alternatives:
            pairs = enumerate(pairwise(words), 1)
            starts += [number for number, (a, b) in pairs if b.start - a.end >= PAUSE]
        for first, end in pairwise([*starts, len(words)] if words else []):
            part = words[first:end]
            yield self._replace(words=part, start=part[0].start, end=part[-1].end)


class Transcript(NamedTuple):
    """A whole recording. Its segments are in the order in which they start, and all have words."""

    key: str
    segments: list[Segment]
    duration: float

    @property
    def words(self) -> list[Word]:
        return [word for segment in self.segments for word in segment.words]

    @property
    def text(self) -> str:
        return text_of(self.words)
