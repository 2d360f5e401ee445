"""Finds the words that are only a late echo of another channel, as on a telephone line."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from nnetkit.asr.channel_spectra import HOP
from nnetkit.asr.results import Word
from nnetkit.base.arrays import FloatArray

_LONGEST_DELAY = 0.6  # seconds
_MARGIN = 0.25  # seconds on each side of a word that are compared with it
_SAME_COURSE = 0.9  # correlation of two channels' amplitudes over time
_PROOF = 3  # so many repeated words show that the line has an echo


def echoes(
    words: Mapping[int, list[Word]], times: FloatArray, energies: FloatArray
) -> Iterator[tuple[int, Word]]:
    """With their channels. `words` are in order, and `energies` has a row for each of `times`.

    Two speakers may say the same word nearly at once, but not several with one delay and with the
    same course of loudness. Once the delay is known, words that were misheard are found too.
    """
    amplitudes = np.sqrt(energies)

    def follows(channel: int, word: Word, source: int, delay: int) -> bool:
        first, end = times.searchsorted([word.start - _MARGIN, word.end + _MARGIN])
        first = max(first, delay)
        if end - first < 2:
            return False
        late, early = (
            amplitudes[first:end, channel],
            amplitudes[first - delay : end - delay, source],
        )
        late, early = late - late.mean(), early - early.mean()
        return bool(late @ early > _SAME_COURSE * np.sqrt((late @ late) * (early @ early)))

    for channel, own in words.items():
        for source in words.keys() - {channel}:
            starts = defaultdict(list)
            for word in words[source]:
                starts[word.text].append(word.start)
            votes = Counter(
                delay
                for word in own
                for delay in _delays(word.start, starts[word.text])
                if follows(channel, word, source, delay)
            )
            for delay, count in votes.most_common(1):
                if count >= _PROOF:
                    # Before the source became a track, the echo alone gave its words.
                    since = words[source][0].start
                    heard_twice = (word for word in own if word.middle > since)
                    yield from (
                        (channel, w) for w in heard_twice if follows(channel, w, source, delay)
                    )


def _delays(start: float, earlier_starts: list[float]) -> range:
    """In hops, from the last time that the same word was said. Words' times are a little rough."""
    place = bisect_left(earlier_starts, start)
    if not place or (seconds := start - earlier_starts[place - 1]) > _LONGEST_DELAY:
        return range(0)
    return range(max(round(seconds / HOP) - 2, 1), round(seconds / HOP) + 3)
