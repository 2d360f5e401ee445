"""Drops the words that only leak into a channel from another one."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

import numpy as np

from nnetkit.asr.channel_spectra import FIRST_CHOICE, HOP, MUCH_LOUDER, SAME_WORD, correlations
from nnetkit.asr.echoes import echoes
from nnetkit.asr.results import Segment, Word
from nnetkit.base.arrays import FloatArray

_SHORTEST_SPAN = 0.25  # seconds around a word that are compared; CTC gives words no length


class Crosstalk:
    """Knows how alike and how loud the channels were at each time."""

    def __init__(self) -> None:
        self._hop_times: deque[FloatArray] = deque()
        self._hop_products: deque[FloatArray] = deque()

    def add(self, start: float, hop_seconds: float, products: FloatArray) -> None:
        """The `spectral_products` of the next block."""
        self._hop_times.append(start + hop_seconds * np.arange(len(products)))
        self._hop_products.append(products)

    def forget_before(self, time: float) -> None:
        while self._hop_times[0][-1] < time:
            self._hop_times.popleft()
            self._hop_products.popleft()

    def removed(
        self,
        segments: list[Segment],
        given: Iterable[Segment] = (),
        under_way: Sequence[Segment] = (),
    ) -> list[Segment]:
        """Of the words that tracks have from the same sound, the loudest stays.

        The words in `given` have been told already, so they stay in any case. Those `under_way`
        may yet change, so they only show what an echo repeats.
        """
        if not (self._hop_times and segments):
            return segments
        times, products = np.concatenate(self._hop_times), np.concatenate(self._hop_products)
        first_track = min(each.channel for each in segments)

        def around(word: Word) -> FloatArray:
            reach = max(word.end - word.start, _SHORTEST_SPAN) / 2 + HOP / 2
            first, end = times.searchsorted(word.middle - HOP + np.array([-reach, reach]))
            total: FloatArray = products[first:end].sum(axis=0)
            return total

        def loudness(track: int, total: FloatArray) -> float:
            """Its share of the energy of all channels."""
            share = float(total[track, track] / max(np.trace(total), 1))
            return share * FIRST_CHOICE if track == first_track else share

        kept: dict[int, list[Word]] = defaultdict(
            list, {each.channel: [] for each in (*segments, *under_way)}
        )
        for each in given:
            kept[each.channel] += each.words
        everything = {track: list(words) for track, words in kept.items()}
        for each in (*segments, *under_way):
            everything[each.channel] += each.words
        late = set(echoes(everything, times, products.diagonal(axis1=1, axis2=2)))
        heard = [
            (each.channel, word, around(word))
            for each in segments
            for word in each.words
            if (each.channel, word) not in late
        ]
        heard.sort(key=lambda each: loudness(each[0], each[2]), reverse=True)
        for channel, word, total in heard:
            energies, similarity = np.diag(total), correlations(total)[channel]
            if not any(
                energies[other] > MUCH_LOUDER * energies[channel] or _overlaps(word, kept[other])
                for other in kept
                if other != channel and similarity[other] > SAME_WORD
            ):
                insort(kept[channel], word, key=_middle)
        stay = {(track, word) for track in kept for word in kept[track]}
        return [
            each._replace(words=[word for word in each.words if (each.channel, word) in stay])
            for each in segments
        ]


def _middle(word: Word) -> float:
    return word.middle


def _overlaps(word: Word, others: list[Word]) -> bool:
    """Whether one of the two has its middle in the other. `others` are in order."""
    place = bisect_left(others, word.middle, key=_middle)
    return any(
        abs(word.middle - other.middle)
        < max(word.end - word.start, other.end - other.start, _SHORTEST_SPAN) / 2
        for other in others[max(place - 1, 0) : place + 1]
    )
