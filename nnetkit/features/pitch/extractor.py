"""What follows from the pitch options: frames, lags and filters."""

from __future__ import annotations

import math

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import UsageError
from nnetkit.features._pitch import Lags
from nnetkit.features.pitch.options import PitchOptions
from nnetkit.features.resample import Resampler, windowed_sinc
from nnetkit.io.tokens import as_float32

MAX_CANDIDATES = 10_000
MAX_SAMPLES = 4096  # of a frame, a shift and a lag, after resampling


class PitchExtractor:
    """It holds no state, so signals and threads share it. Sizes count resampled samples."""

    def __init__(self, options: PitchOptions) -> None:
        options.check()
        self.options = options
        rate = options.resample_frequency
        self.length = int(as_float32(rate * options.frame_length) / 1000)
        self.shift = int(as_float32(rate * options.frame_shift) / 1000)
        margin = options.upsample_filter_width / (2 * rate)  # for the interpolation, in seconds
        self.first_lag = math.ceil(rate * (1 / options.max_f0 - margin))
        self.last_lag = math.floor(rate * (1 / options.min_f0 + margin))
        self._check_sizes()
        self.span = self.length + self.last_lag  # all that a frame reads
        # Without snipping, a frame's span is centred on its share of the signal.
        self._origin = 0 if options.snip_edges else self.shift // 2 - self.span // 2
        self.resampler = Resampler(
            int(options.sample_frequency),
            int(rate),
            options.lowpass_cutoff,
            options.lowpass_filter_width,
        )
        seconds = _candidate_lags(options)
        distances = (
            seconds * np.float64(rate) - np.arange(self.first_lag, self.last_lag + 1)[:, None]
        )
        weights = windowed_sinc(distances, options.upsample_filter_width)
        self.lags = Lags(seconds, weights.astype(np.float32))
        self.step_cost = math.log1p(as_float32(options.delta_pitch)) ** 2 * options.penalty_factor

    def __reduce__(self) -> tuple[type, tuple[PitchOptions]]:
        return PitchExtractor, (self.options,)

    def _check_sizes(self) -> None:
        sizes = (self.length, self.shift, self.last_lag)
        if min(sizes) < 1 or max(sizes) > MAX_SAMPLES:
            raise UsageError(
                "--frame-length, --frame-shift and a period of --min-f0 must each be from 1 to "
                f"{MAX_SAMPLES} samples at --resample-frequency"
            )
        if self.first_lag < 0:
            raise UsageError(
                f"--max-f0={self.options.max_f0:g} is too high for --resample-frequency "
                "and --upsample-filter-width"
            )

    def start(self, frame: int) -> int:
        """The frame's first sample, which may be negative."""
        return self._origin + frame * self.shift

    def count_frames(self, num_samples: int, has_ended: bool) -> int:
        """Until the signal has ended, a frame waits for the samples of its longest lag."""
        needed = self.length if has_ended else self.span
        if num_samples < needed:
            return 0
        if self.options.snip_edges:
            return (num_samples - needed) // self.shift + 1
        centred = num_samples if has_ended else num_samples - needed // 2
        return (centred + self.shift // 2) // self.shift

    def count_filtered(self, num_input_samples: int) -> int:
        """The resampled samples that this much input decides, whatever comes after it."""
        old_rate, new_rate = (
            int(self.options.sample_frequency),
            int(self.options.resample_frequency),
        )
        ticks_per_second = math.lcm(old_rate, new_rate)
        half_filter = as_float32(
            self.options.lowpass_filter_width / 2 / self.options.lowpass_cutoff
        )
        ticks = num_input_samples * (ticks_per_second // old_rate)
        ticks -= math.floor(as_float32(half_filter * ticks_per_second))
        return max(0, -(-ticks // (ticks_per_second // new_rate)))


def _candidate_lags(options: PitchOptions) -> FloatArray:
    """In seconds. Rounding each to single precision gives Kaldi's very pitches."""
    lag, longest = as_float32(1 / options.max_f0), as_float32(1 / options.min_f0)
    ratio = 1 + as_float32(options.delta_pitch)
    lags: list[float] = []
    while lag <= longest:
        if ratio <= 1 or len(lags) == MAX_CANDIDATES:
            raise UsageError(
                f"--delta-pitch={options.delta_pitch:g} is too small: "
                f"the limit is {MAX_CANDIDATES} steps from --min-f0 to --max-f0"
            )
        lags.append(lag)
        lag = as_float32(lag * ratio)
    return np.array(lags, np.float32)
