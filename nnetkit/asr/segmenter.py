"""Searches an endless run of scores one utterance at a time."""

from __future__ import annotations

from collections import deque
from typing import Protocol

import numpy as np

from nnetkit.asr.endpoints import EndpointOptions
from nnetkit.asr.results import Segment, Word
from nnetkit.base.arrays import BoolArray, FloatArray
from nnetkit.base.errors import NnetkitError

# All in seconds.
_LONG_UTTERANCE = 60.0  # ends whatever the rules say, which bounds the memory
_LONGEST_UTTERANCE = 180.0  # ends even where no gap between words is found
_SAFE_SILENCE = 0.25  # less than this may be a part of a word
_EARLIEST_CUT, _LATEST_CUT = 3.0, 0.6  # before the newest frame


class WordSearch(Protocol):
    """The search of one utterance, through a graph or over CTC units."""

    @property
    def frames(self) -> int: ...

    def accept(self, scores: FloatArray) -> None: ...

    def silent_frames(self, for_ivectors: bool = False) -> BoolArray:
        """For each frame, whether the best path so far is in silence."""

    def final_relative_cost(self) -> float:
        """How much more it costs to end the sentence here."""

    def best_words(self) -> list[Word]:
        """Those of the best path so far, which is cheap."""

    def best_text(self) -> str:
        """The same without times, which is cheaper still."""

    def gaps(self) -> list[tuple[int, int]]:
        """The ranges of frames that lie between words. They may be empty."""

    def result(self, at_end: bool, alternatives: int) -> Segment: ...


class WordDecoder(Protocol):
    """What all searches of a model share."""

    @property
    def frame_shift(self) -> float:
        """Seconds for each row of scores."""

    def new_search(self, start_time: float, with_lattice: bool) -> WordSearch: ...


class Segmenter:
    """Finds endpoints every `check_frames` frames, however the scores are cut into pieces.

    `endpoint` and `alternatives` may be changed between pieces.
    """

    def __init__(
        self,
        decoder: WordDecoder,
        endpoint: EndpointOptions | None,
        check_frames: int,
        *,
        confidences: bool = True,
        alternatives: int = 0,
        start_time: float = 0.0,
    ) -> None:
        if alternatives < 0:
            raise NnetkitError(f"the number of alternatives cannot be {alternatives}")
        self.endpoint, self.alternatives = endpoint, alternatives
        self.frames = 0  # of all utterances
        self._decoder, self._check_frames = decoder, check_frames
        self._with_lattice = confidences or alternatives > 0
        self._start_time = start_time
        self._recent: deque[FloatArray] = deque()  # scores that a cut may hand to the next search
        self._search: WordSearch | None = self._new_search(0)

    @property
    def search(self) -> WordSearch:
        """That of the current utterance. After the last one of a recording, none is started."""
        if self._search is None:
            self._search = self._new_search(self.frames)
        return self._search

    def _new_search(self, first_frame: int) -> WordSearch:
        return self._decoder.new_search(self._time_of(first_frame), self._with_lattice)

    def _time_of(self, frame: int) -> float:
        return self._start_time + frame * self._decoder.frame_shift

    def _in_frames(self, seconds: float) -> int:
        return round(seconds / self._decoder.frame_shift)

    def accept(self, scores: FloatArray) -> list[Segment]:
        """The utterances that end within these frames. One of silence has no words."""
        segments = []
        while len(scores):
            count = self._check_frames - self.frames % self._check_frames
            if not self.endpoint:  # skip the checks that can find nothing
                left = self._in_frames(_LONG_UTTERANCE) - self.search.frames - count
                count += max(left, 0) // self._check_frames * self._check_frames
            self.extend(scores[:count])
            scores = scores[count:]
            if self.frames % self._check_frames == 0:
                segments += self.end_if_due()
        return segments

    def extend(self, scores: FloatArray) -> None:
        self.search.accept(scores)
        self.frames += len(scores)
        self._recent.append(scores)
        needed = self._in_frames(_EARLIEST_CUT)
        while sum(map(len, self._recent)) - len(self._recent[0]) > needed:
            self._recent.popleft()

    def end_if_due(self) -> list[Segment]:
        search, shift = self.search, self._decoder.frame_shift
        length = search.frames * shift
        if not search.frames or (length < _LONG_UTTERANCE and not self.endpoint):
            return []
        speech = np.flatnonzero(~search.silent_frames())
        silence = (search.frames - 1 - int(speech[-1])) * shift if len(speech) else length
        rules = self.endpoint if length < _LONG_UTTERANCE else None
        if rules and not rules.detected(length, silence, search.final_relative_cost()):
            return []
        if silence >= _SAFE_SILENCE or length >= _LONGEST_UTTERANCE:
            return [self.end_utterance()]
        return self._cut_between_words()

    def end_utterance(self) -> Segment:
        segment = self.search.result(True, self.alternatives)
        self._search = None
        return segment

    def _cut_between_words(self) -> list[Segment]:
        """The speaker goes on, and an endpoint in a word would lose or double it.

        So the utterance ends in the widest recent gap, and what follows is searched again.
        """
        now = self.search.frames
        earliest = max(now - self._in_frames(_EARLIEST_CUT), 1)
        latest = now - self._in_frames(_LATEST_CUT)
        gaps = [(max(start, earliest), min(end, latest)) for start, end in self.search.gaps()]
        width, start = max(((end - start, start) for start, end in gaps), default=(-1, 0))
        if width < 0:
            return []
        again = now - (start + width // 2)
        segment = self.search.result(False, self.alternatives)
        self._search = self._new_search(self.frames - again)
        scores = np.concatenate(self._recent)
        self.search.accept(scores[len(scores) - again :])
        return [segment.until(self._time_of(self.frames - again))]
