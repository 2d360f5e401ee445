"""Finds the speech in audio of several channels, so that each word is transcribed once.

A stereo recording has the same sound twice, perhaps delayed or in opposite phase: one channel is
enough. A call has a speaker on each channel: these are recognized apart, since the two may talk at
once, and the words that only leak in from the other channel are dropped.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnetkit.asr.results import Segment, Word
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError

_HOP = 0.032  # seconds between two spectra, each of which covers two hops
_HIGHEST_FREQUENCY = 4000
_SPECTRA_AT_ONCE = 256
_DIGITAL_SILENCE = 2.0  # the widest swing of its samples, on the 16-bit scale
# Correlations of magnitude spectra. For one spoken digit, two speakers stay below 0.51, and two
# microphones in a room with an echo are above 0.56.
_SAME_WORD, _SAME_RECORDING = 0.55, 0.7
_MUCH_LOUDER = 4.0  # in energy
_FIRST_CHOICE = 2.0  # the first track counts as this much louder, so that equals do not take turns
_NEARBY_HOPS = 8
_SHORTEST_SPAN = 0.25  # seconds around a word that are compared; CTC gives words no length


def chosen_channel(samples: FloatArray, channel: int) -> FloatArray:
    if channel >= len(samples):
        raise NnetkitError(f"channel {channel} counts from 0, and the audio has {len(samples)}")
    return np.asarray(samples[channel])


def _products(samples: FloatArray, hop: int) -> FloatArray:
    """For each hop, the inner products of the channels' spectra and of a row of ones.

    Their sum over any stretch gives the energies and correlations there.
    """
    bins, products = round(2 * _HOP * _HIGHEST_FREQUENCY), []
    for start in range(0, samples.shape[1], hop * _SPECTRA_AT_ONCE):
        part = samples[:, start : start + hop * (_SPECTRA_AT_ONCE + 1)].astype(np.float64)
        # Differences flatten the spectrum, whose slope all speech has in common.
        part = np.pad(np.diff(part, prepend=part[:, :1]), ((0, 0), (0, 2 * hop - 1)))
        frames = sliding_window_view(part, 2 * hop, axis=1)[:, ::hop][:, :_SPECTRA_AT_ONCE]
        spectra = np.abs(np.fft.rfft(frames * np.hanning(2 * hop))[..., :bins]).swapaxes(0, 1)
        spectra = np.concatenate([spectra, np.ones_like(spectra[:, :1])], axis=1)
        products.append(spectra @ spectra.swapaxes(1, 2))
    return np.concatenate(products)


def _correlations(products: FloatArray) -> FloatArray:
    """Between the channels, from the sum of `_products` over some hops."""
    sums, count = products[-1, :-1], max(products[-1, -1], 1)
    covariances = products[:-1, :-1] - np.outer(sums, sums) / count
    deviations = np.sqrt(np.maximum(np.diag(covariances), 1e-20))
    correlations: FloatArray = covariances / np.outer(deviations, deviations)
    return correlations


class ChannelSplitter:
    """Takes a recording in blocks of a minute or so, and gives the tracks to recognize.

    A channel becomes a track in the first block in which it has a sound of its own.
    """

    def __init__(self, rate: float) -> None:
        self._rate, self._hop = rate, max(round(_HOP * rate), 1)
        self._tracks: list[int] = []
        self._seconds = 0.0
        # While there are several tracks: when each hop starts, and its `_products`.
        self._hop_times: list[FloatArray] = []
        self._hop_products: list[FloatArray] = []

    def split(self, samples: FloatArray) -> dict[int, FloatArray]:
        """By channel. A track that has been given once is given for all later blocks."""
        if len(samples) == 1:
            return {0: samples[0]}
        if not samples.size:
            return {channel: samples[channel] for channel in self._tracks}
        products = _products(samples, self._hop)
        similarity = _correlations(products.sum(axis=0))
        copies: dict[int, list[int]] = {channel: [channel] for channel in self._tracks}
        for channel in np.flatnonzero(np.ptp(samples, axis=1) > _DIGITAL_SILENCE).tolist():
            if channel not in copies:
                nearest = max(copies, key=similarity[channel].__getitem__, default=None)
                if nearest is not None and similarity[channel, nearest] > _SAME_RECORDING:
                    copies[nearest].append(channel)
                else:
                    copies[channel] = [channel]
        self._tracks = list(copies)
        if len(copies) > 1:
            starts = self._hop * np.arange(len(products)) / self._rate
            self._hop_times.append(self._seconds + starts)
            self._hop_products.append(products)
        self._seconds += samples.shape[1] / self._rate
        energies = products.diagonal(axis1=1, axis2=2)
        return {
            track: _one_of(samples[channels], energies[:, channels], self._hop)
            for track, channels in copies.items()
        }

    def without_crosstalk(self, segments: list[Segment]) -> list[Segment]:
        """Of the words that tracks have from the same sound, the loudest stays."""
        if not self._hop_times:
            return segments
        times, products = np.concatenate(self._hop_times), np.concatenate(self._hop_products)

        def around(word: Word) -> FloatArray:
            reach = max(word.end - word.start, _SHORTEST_SPAN) / 2 + _HOP / 2
            first, end = times.searchsorted(word.middle - _HOP + np.array([-reach, reach]))
            total: FloatArray = products[first:end].sum(axis=0)
            return total

        heard = [(each.channel, word, around(word)) for each in segments for word in each.words]
        heard.sort(key=lambda each: self._loudness(each[0], each[2]), reverse=True)
        kept: dict[int, list[Word]] = {track: [] for track in self._tracks}
        for channel, word, total in heard:
            energies, similarity = np.diag(total), _correlations(total)[channel]
            if not any(
                energies[other] > _MUCH_LOUDER * energies[channel] or _overlaps(word, kept[other])
                for other in kept
                if other != channel and similarity[other] > _SAME_WORD
            ):
                insort(kept[channel], word, key=_middle)
        return list(_with_only(segments, {(track, word) for track in kept for word in kept[track]}))

    def _loudness(self, track: int, products: FloatArray) -> float:
        """Its share of the energy of all channels."""
        share = float(products[track, track] / max(np.trace(products), 1))
        return share * _FIRST_CHOICE if track == self._tracks[0] else share


def _one_of(copies: FloatArray, energies: FloatArray, hop: int) -> FloatArray:
    """The loudest copy, and another one only where that is much louder, as for a voice on one side.

    Their sum would cancel the frequencies at which they are out of phase. `energies` is by hop.
    """
    if len(copies) == 1:
        return np.asarray(copies[0])
    preference = np.ones(len(copies))
    preference[0] = _FIRST_CHOICE
    usual = int(np.argmax(energies.sum(axis=0) * preference))
    padded = np.pad(energies, ((_NEARBY_HOPS, _NEARBY_HOPS), (0, 0)))
    nearby = sliding_window_view(padded, 2 * _NEARBY_HOPS + 1, axis=0).sum(axis=2)
    nearby[:, usual] = nearby[:, usual] * _MUCH_LOUDER + 1
    chosen = nearby.argmax(axis=1)
    if (chosen == usual).all():
        return np.asarray(copies[usual])
    places, hop_middles = np.arange(copies.shape[1]), hop * np.arange(1, len(chosen) + 1)
    faded = (np.interp(places, hop_middles, chosen == n) * copies[n] for n in np.unique(chosen))
    return np.asarray(sum(faded), np.float32)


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


def _with_only(segments: list[Segment], kept: set[tuple[int, Word]]) -> Iterator[Segment]:
    for each in segments:
        yield each._replace(words=[word for word in each.words if (each.channel, word) in kept])
