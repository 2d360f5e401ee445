"""Decides, while audio of several channels arrives, which of them to recognize."""

from __future__ import annotations

import numpy as np

from nnetkit.asr.channel_spectra import (
    FIRST_CHOICE,
    HOP,
    MUCH_LOUDER,
    SAME_WORD,
    correlations,
    has_sound,
    spectral_products,
)
from nnetkit.asr.crosstalk import Crosstalk
from nnetkit.base.arrays import FloatArray

_BLOCK_HOPS = 8  # between two decisions, which are at fixed places in the audio
_WINDOW_HOPS = 64  # that a decision looks at, and that a new track starts with
_PATIENCE_HOPS = 32  # for which a sound is compared with the tracks before it counts as new
_REMEMBERED_SECONDS = 200.0  # longer than any utterance


class LiveChannelSplitter:
    """The first channel with a sound becomes a track, and so does each with a sound of its own."""

    def __init__(self, rate: float, channels: int) -> None:
        self._rate, self._hop = rate, max(round(HOP * rate), 1)
        self._waiting = self._window = np.zeros((channels, 0), np.float32)
        self._products: FloatArray = np.zeros((0, channels + 1, channels + 1))  # of the window
        self._tracks: list[int] = []
        self._given = 0  # samples
        self.crosstalk = Crosstalk()

    @property
    def seconds(self) -> float:
        """Where the tracks that were given last end."""
        return self._given / self._rate

    def add(self, samples: FloatArray) -> None:
        self._waiting = np.concatenate([self._waiting, samples], axis=1)

    def next_block(self, is_over: bool) -> dict[int, FloatArray] | None:
        """By channel; None until more audio comes. A new track starts with earlier samples."""
        size = _BLOCK_HOPS * self._hop
        if self._waiting.shape[1] < (1 if is_over else size + 1):  # the last block is held back
            return None
        block, self._waiting = self._waiting[:, :size], self._waiting[:, size:]
        products = spectral_products(block, self._hop)
        self.crosstalk.add(self.seconds, self._hop / self._rate, products)
        self.crosstalk.forget_before(self.seconds - _REMEMBERED_SECONDS)
        self._given += block.shape[1]
        self._window = np.hstack([self._window, block])[:, -_WINDOW_HOPS * self._hop :]
        self._products = np.concatenate([self._products, products])[-_WINDOW_HOPS:]
        split = {channel: block[channel] for channel in self._tracks}
        while (channel := self._new_track(is_last=not self._waiting.size)) is not None:
            self._tracks.append(channel)
            split[channel] = self._window[channel]
        return split

    def _new_track(self, is_last: bool) -> int | None:
        tracks, total = self._tracks, self._products.sum(axis=0)
        energies, similarity = np.diag(total), correlations(total)
        patience = _PATIENCE_HOPS * self._hop if tracks and not is_last else 0
        judged = self._window[:, : max(self._window.shape[1] - patience, 0)]
        candidates = [
            channel
            for channel in np.flatnonzero(has_sound(judged, self._hop)).tolist()
            if channel not in tracks
            and not any(
                similarity[channel, track] > SAME_WORD
                and energies[channel] < MUCH_LOUDER * energies[track]
                for track in tracks
            )
        ]
        loudest = max(energies[candidates], default=0)
        return next((each for each in candidates if FIRST_CHOICE * energies[each] >= loudest), None)
