"""Sample rate conversion with the filter that Kaldi's feature tools use.

A resampling library has a different filter, and so would change the highest mel bins.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnetkit.base.errors import NnetkitError

MAX_RATE = 1_000_000
MAX_RATIO = 100
_ZERO_CROSSINGS = 6
_PASSBAND = 0.99
_GROUP = 32  # neighbouring output samples that one matrix product makes
_BLOCK_SECONDS = 0.04
_SAMPLES_AT_ONCE = 1 << 18


class _Group(NamedTuple):
    """Some output samples of a cycle, as a weighted sum of a run of its input samples."""

    first_output: int
    first_input: int
    weights: np.ndarray


def windowed_sinc(crossings: np.ndarray, zero_crossings: int) -> np.ndarray:
    """The filter's shape, at distances from its centre that count zero crossings."""
    hann = 0.5 + 0.5 * np.cos(np.pi * np.clip(crossings / zero_crossings, -1, 1))
    return np.sinc(crossings) * hann


class Resampler:
    """A Hann-windowed sinc filter. It holds no state, so it serves any number of signals.

    Its weights repeat after a cycle of whole samples. It works in blocks of a fixed number of
    cycles, so that the rounding does not depend on how much of the signal is at hand.
    """

    def __init__(
        self, old_rate: int, new_rate: int, cutoff: float = 0, zero_crossings: int = _ZERO_CROSSINGS
    ) -> None:
        """`cutoff` is in Hz. By default it is just below half of the lower rate."""
        lower, higher = sorted((old_rate, new_rate))
        if lower < 1 or higher > min(MAX_RATE, MAX_RATIO * lower):
            raise NnetkitError(
                f"cannot resample from {old_rate} to {new_rate} Hz; "
                f"the limits are {MAX_RATE} Hz and a ratio of {MAX_RATIO}"
            )
        common = math.gcd(old_rate, new_rate)
        repeats = max(1, _GROUP * common // new_rate)
        self._cycle_in = old_rate // common * repeats
        self._cycle_out = new_rate // common * repeats
        self._block_cycles = math.ceil(_BLOCK_SECONDS * old_rate / self._cycle_in)
        self.block_in = self._block_cycles * self._cycle_in
        self.block_out = self._block_cycles * self._cycle_out
        bandwidth = (2 * cutoff or _PASSBAND * lower) / old_rate
        self.context = math.ceil(zero_crossings / bandwidth)  # samples read on either side
        self._groups = []
        for first in range(0, self._cycle_out, _GROUP):
            centres = np.arange(first, min(first + _GROUP, self._cycle_out)) * old_rate / new_rate
            inputs = np.arange(int(centres[0]) - self.context, int(centres[-1]) + self.context + 1)
            crossings = (inputs[:, None] - centres) * bandwidth
            weights = (bandwidth * windowed_sinc(crossings, zero_crossings)).astype(np.float32)
            self._groups.append(_Group(first, inputs[0] + self.context, weights))

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        """A whole signal at the new rate."""
        stream = ResampleStream(self)
        starts = range(0, len(samples), _SAMPLES_AT_ONCE)
        pieces = [stream.feed(samples[start : start + _SAMPLES_AT_ONCE]) for start in starts]
        return np.concatenate([*pieces, stream.flush()])

    def filter_blocks(self, samples: np.ndarray, n_blocks: int) -> np.ndarray:
        """`samples` holds the blocks, with `context` more samples on either side."""
        spans = sliding_window_view(samples, self._cycle_in + 2 * self.context)[:: self._cycle_in]
        spans = spans[: n_blocks * self._block_cycles]
        out = np.empty((n_blocks, self._block_cycles, self._cycle_out), np.float32)
        for first_output, first_input, weights in self._groups:
            inputs = np.ascontiguousarray(spans[:, first_input : first_input + len(weights)])
            by_block = inputs.reshape(n_blocks, self._block_cycles, len(weights))
            out[:, :, first_output : first_output + _GROUP] = by_block @ weights
        return out.ravel()


class ResampleStream:
    """One signal that arrives in pieces. There is silence before its start and after its end."""

    def __init__(self, resampler: Resampler) -> None:
        self._resampler = resampler
        self._held = np.zeros(resampler.context, np.float32)

    def feed(self, samples: np.ndarray) -> np.ndarray:
        resampler = self._resampler
        held = np.concatenate([self._held, samples], dtype=np.float32)
        n_blocks = max(len(held) - 2 * resampler.context, 0) // resampler.block_in
        self._held = held[n_blocks * resampler.block_in :].copy()
        return resampler.filter_blocks(held, n_blocks) if n_blocks else held[:0]

    def flush(self) -> np.ndarray:
        resampler = self._resampler
        waiting = len(self._held) - resampler.context
        silence = np.zeros(-waiting % resampler.block_in + resampler.context, np.float32)
        return self.feed(silence)[: -(-waiting * resampler.block_out // resampler.block_in)]
