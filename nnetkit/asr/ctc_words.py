"""Words from the scores of a CTC model."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

import numpy as np

from nnetkit.asr.results import Alternative, Segment, Word, text_of
from nnetkit.base.arrays import BoolArray, FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.decode.ctc import Emission, PrefixSearch, Units


class CtcDecoder(NamedTuple):
    units: Units
    beam_size: int
    frame_shift: float

    def new_search(self, start_time: float, with_lattice: bool) -> CtcWordSearch:
        return CtcWordSearch(self, start_time)


class CtcWordSearch:
    """A `WordSearch`. A model marks each unit in one frame, so the times are those of the marks."""

    def __init__(self, decoder: CtcDecoder, start_time: float) -> None:
        self._decoder, self._start_time = decoder, start_time
        self._search = PrefixSearch(decoder.beam_size)
        self._best_units = np.zeros(0, int)

    @property
    def frames(self) -> int:
        return self._search.frames

    def accept(self, scores: FloatArray) -> None:
        if not np.isfinite(scores.max(axis=1)).all():
            raise NnetkitError("the scores hold NaN or infinity")
        self._search.accept(scores)
        self._best_units = np.append(self._best_units, scores.argmax(axis=1))

    def silent_frames(self, for_ivectors: bool = False) -> BoolArray:
        return np.isin(self._best_units, [0, self._decoder.units.space or 0])

    def final_relative_cost(self) -> float:
        return 0.0

    def _by_word(self, emissions: list[Emission]) -> list[list[Emission]]:
        space = self._decoder.units.space
        if not space:
            return [[each] for each in emissions]
        runs = groupby(emissions, lambda each: each.unit == space)
        return [list(run) for is_space, run in runs if not is_space]

    def _time_of(self, frame: int) -> float:
        return round(self._start_time + frame * self._decoder.frame_shift, 6)

    def _words(self, emissions: list[Emission]) -> list[Word]:
        names = self._decoder.units.names
        return [
            Word(
                "".join(names[each.unit] for each in word),
                self._time_of(word[0].frame),
                self._time_of(word[-1].frame + 1),
                min(each.probability for each in word),
            )
            for word in self._by_word(emissions)
        ]

    def best_words(self) -> list[Word]:
        return self._words(self._search.best())

    def best_text(self) -> str:
        return text_of(self.best_words())

    def gaps(self) -> list[tuple[int, int]]:
        words = self._by_word(self._search.best())
        starts = [0, *(word[-1].frame + 1 for word in words)]
        return list(zip(starts, [*(word[0].frame for word in words), self.frames]))

    def result(self, at_end: bool, alternatives: int) -> Segment:
        others = [
            Alternative(self._words(emissions), log_weight)
            for emissions, log_weight in self._search.ranked(alternatives)
        ]
        return Segment(self.best_words(), self._time_of(0), self._time_of(self.frames), others)
