"""Finds the speech in audio of several channels, so that each word is transcribed once.

A stereo recording has the same sound twice, perhaps delayed or in opposite phase: one channel is
enough. A call has a speaker on each channel: these are recognized apart, since the two may talk at
once, and the words that only leak in from the other channel are dropped.
"""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnetkit.asr.channel_spectra import (
    FIRST_CHOICE,
    HOP,
    MUCH_LOUDER,
    SAME_RECORDING,
    correlations,
    has_sound,
    spectral_products,
)
from nnetkit.asr.crosstalk import Crosstalk
from nnetkit.asr.results import Segment
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError

_NEARBY_HOPS = 8


def chosen_channel(samples: FloatArray, channel: int) -> FloatArray:
    if channel >= len(samples):
        raise NnetkitError(f"channel {channel} counts from 0, and the audio has {len(samples)}")
    return np.asarray(samples[channel])


class ChannelSplitter:
    """Takes a recording in blocks of a minute or so, and gives the tracks to recognize.

    A channel becomes a track in the first block in which it has a sound of its own.
    """

    def __init__(self, rate: float) -> None:
        self._rate, self._hop = rate, max(round(HOP * rate), 1)
        self._tracks: list[int] = []
        self._seconds = 0.0
        self._crosstalk = Crosstalk()  # it is told of the blocks that have several tracks

    def split(self, samples: FloatArray) -> dict[int, FloatArray]:
        """By channel. A track that has been given once is given for all later blocks."""
        if len(samples) == 1:
            return {0: samples[0]}
        if not samples.size:
            return {channel: samples[channel] for channel in self._tracks}
        products = spectral_products(samples, self._hop)
        similarity = correlations(products.sum(axis=0))
        copies: dict[int, list[int]] = {channel: [channel] for channel in self._tracks}
        for channel in np.flatnonzero(has_sound(samples, self._hop)).tolist():
            if channel not in copies:
                nearest = max(copies, key=similarity[channel].__getitem__, default=None)
                if nearest is not None and similarity[channel, nearest] > SAME_RECORDING:
                    copies[nearest].append(channel)
                else:
                    copies[channel] = [channel]
        self._tracks = list(copies)
        if len(copies) > 1:
            self._crosstalk.add(self._seconds, self._hop / self._rate, products)
        self._seconds += samples.shape[1] / self._rate
        energies = products.diagonal(axis1=1, axis2=2)
        return {
            track: _one_of(samples[channels], energies[:, channels], self._hop)
            for track, channels in copies.items()
        }

    def without_crosstalk(self, segments: list[Segment]) -> list[Segment]:
        return self._crosstalk.removed(segments)


def _one_of(copies: FloatArray, energies: FloatArray, hop: int) -> FloatArray:
    """The loudest copy, and another one only where that is much louder, as for a voice on one side.

    Their sum would cancel the frequencies at which they are out of phase. `energies` is by hop.
    """
    if len(copies) == 1:
        return np.asarray(copies[0])
    preference = np.ones(len(copies))
    preference[0] = FIRST_CHOICE
    usual = int(np.argmax(energies.sum(axis=0) * preference))
    padded = np.pad(energies, ((_NEARBY_HOPS, _NEARBY_HOPS), (0, 0)))
    nearby = sliding_window_view(padded, 2 * _NEARBY_HOPS + 1, axis=0).sum(axis=2)
    nearby[:, usual] = nearby[:, usual] * MUCH_LOUDER + 1
    chosen = nearby.argmax(axis=1)
    if (chosen == usual).all():
        return np.asarray(copies[usual])
    places, hop_middles = np.arange(copies.shape[1]), hop * np.arange(1, len(chosen) + 1)
    faded = (np.interp(places, hop_middles, chosen == n) * copies[n] for n in np.unique(chosen))
    return np.asarray(sum(faded), np.float32)
