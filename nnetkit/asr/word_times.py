"""When each word of a path starts and ends."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import BoolArray, IntArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.decode.search import BestPath
from nnetkit.io.files import input_name
from nnetkit.io.text import read_lines

_PLACE_OF_SUFFIX = {"_B": "begin", "_E": "end", "_I": "internal", "_S": "singleton"}
_PLACES = (*_PLACE_OF_SUFFIX.values(), "nonword")


class Transitions(Protocol):
    """Arrays with a value for each transition id."""

    @property
    def state_of_transition(self) -> IntArray: ...
    @property
    def phone_of_transition(self) -> IntArray: ...
    @property
    def is_self_loop(self) -> BoolArray: ...
    @property
    def ends_phone(self) -> BoolArray: ...


class Span(NamedTuple):
    """Frames from `start`, up to and without `end`."""

    start: int
    end: int


def read_phone_places(rxfilename: str, allow_commands: bool = True) -> dict[int, str]:
    """Each phone's place in a word, from word_boundary.int or from the suffixes in phones.txt.

    It is empty if the phones do not tell.
    """
    places = {}
    for position, line in enumerate(read_lines(rxfilename, allow_commands), 1):
        match line.split():
            case []:
                pass
            case [phone, place] if place in _PLACES and phone.isdecimal() and len(phone) < 20:
                places[int(phone)] = place
            case [name, phone] if phone.isdecimal() and len(phone) < 20:
                places[int(phone)] = _PLACE_OF_SUFFIX.get(name[-2:], "nonword")
            case _:
                raise NnetkitError(
                    f"{input_name(rxfilename)}, line {position}: expected a line of "
                    f"word_boundary.int or of phones.txt, found {quoted(line)}"
                )
    return places if {"begin", "singleton"} & set(places.values()) else {}


class WordTimer:
    """Times words by their phones, or without `places` by where the graph gives their labels."""

    def __init__(self, transitions: Transitions, places: Mapping[int, str], shift: float) -> None:
        self._transitions, self._places, self._shift = transitions, places, shift
        if not places:
            log.warn(
                "word times are rough, and take in pauses: there is no word_boundary.int, nor a "
                "phones.txt with _B and _E phones; --word-boundary names one"
            )

    def ctm_fields(self, key: str, path: BestPath, words: Sequence[str]) -> list[list[str]]:
        """For each word: the channel, the start and the length in seconds, and the word."""
        shift = self._shift
        digits = 2 if abs(shift * 100 - round(shift * 100)) < 1e-6 else 3
        return [
            ["1", f"{start * shift:.{digits}f}", f"{(end - start) * shift:.{digits}f}", word]
            for word, (start, end) in zip(words, self.spans(key, path))
        ]

    def spans(self, key: str, path: BestPath) -> list[Span]:
        if self._places and path.words:
            spans = self._spans_of_phones(path.alignment)
            if len(spans) == len(path.words):
                return spans
            log.warn(f"the word times of {quoted(key)} are rough: its phones do not fit its words")
        return [Span(*pair) for pair in pairwise([*path.word_frames, len(path.alignment)])]

    def _spans_of_phones(self, alignment: IntArray) -> list[Span]:
        spans: list[Span] = []
        for start, end in pairwise([*self._phone_starts(alignment), len(alignment)]):
            place = self._places.get(int(self._transitions.phone_of_transition[alignment[start]]))
            if place in ("begin", "singleton"):
                spans.append(Span(start, end))
            elif place in ("internal", "end") and spans:
                spans[-1] = Span(spans[-1].start, end)
        return spans

    def _phone_starts(self, alignment: IntArray) -> list[int]:
        """Most graphs are reordered: a state's self-loops come after the transition out of it."""
        loops = self._transitions.is_self_loop[alignment]
        enters = np.diff(self._transitions.state_of_transition[alignment], prepend=-1) != 0
        is_reordered = not (loops & enters).any()
        steps = np.flatnonzero(~loops) if is_reordered else np.arange(len(alignment))
        after_end = np.append(True, self._transitions.ends_phone[alignment[steps]])[:-1]
        starts: list[int] = steps[after_end].tolist()
        return starts
