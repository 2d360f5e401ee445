"""Sample rate conversion with the filter that Kaldi's feature tools use.

A resampling library has a different filter, and so would change the highest mel bins.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnetkit.base.errors import NnetkitError

MAX_RATE = 1_000_000
MAX_RATIO = 100
_ZERO_CROSSINGS = 6
_PASSBAND = 0.99
_GROUP = 32  # neighbouring output samples that one matrix product makes
_BLOCK_SAMPLES = 1 << 18


class Resampler:
    """A Hann-windowed sinc filter. Its weights repeat after a cycle of whole samples."""

    def __init__(self, old_rate: int, new_rate: int) -> None:
        lower, higher = sorted((old_rate, new_rate))
        if lower < 1 or higher > min(MAX_RATE, MAX_RATIO * lower):
            raise NnetkitError(
                f"cannot resample from {old_rate} to {new_rate} Hz; "
                f"the limits are {MAX_RATE} Hz and a ratio of {MAX_RATIO}"
            )
        common = math.gcd(old_rate, new_rate)
        repeats = max(1, _GROUP * common // new_rate)
        self._cycle_in, self._cycle_out = (r // common * repeats for r in (old_rate, new_rate))
        bandwidth = _PASSBAND * lower / old_rate
        self._reach = math.ceil(_ZERO_CROSSINGS / bandwidth)
        self._groups = []
        for first in range(0, self._cycle_out, _GROUP):
            centres = np.arange(first, min(first + _GROUP, self._cycle_out)) * old_rate / new_rate
            taps = np.arange(int(centres[0]) - self._reach, int(centres[-1]) + self._reach + 1)
            crossings = (taps[:, None] - centres) * bandwidth
            taper = 0.5 + 0.5 * np.cos(np.pi * np.clip(crossings / _ZERO_CROSSINGS, -1, 1))
            weights = (bandwidth * np.sinc(crossings) * taper).astype(np.float32)
            self._groups.append((first, taps[0] + self._reach, weights))

    def __call__(self, samples: np.ndarray) -> np.ndarray:
        n_cycles = -(-len(samples) // self._cycle_in)
        out = np.empty((n_cycles, self._cycle_out), np.float32)
        block = max(1, _BLOCK_SAMPLES // self._cycle_in)
        for cycle in range(0, n_cycles, block):
            rows = out[cycle : cycle + block]
            spans = self._spans(samples, cycle, len(rows))
            for first, tap, weights in self._groups:
                inputs = np.ascontiguousarray(spans[:, tap : tap + len(weights)])
                rows[:, first : first + _GROUP] = inputs @ weights
        return out.ravel()[: -(-len(samples) * self._cycle_out // self._cycle_in)]

    def _spans(self, samples: np.ndarray, first_cycle: int, n_cycles: int) -> np.ndarray:
        """For each cycle, the samples that it reads, with silence outside the signal."""
        start = first_cycle * self._cycle_in - self._reach
        padded = np.zeros(n_cycles * self._cycle_in + 2 * self._reach, np.float32)
        inside = samples[max(start, 0) : start + len(padded)]
        padded[max(-start, 0) :][: len(inside)] = inside
        return sliding_window_view(padded, self._cycle_in + 2 * self._reach)[:: self._cycle_in]
