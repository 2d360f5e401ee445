"""Triangular filters on the mel scale, with vocal tract length warping."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import UsageError
from nnetkit.base.options import option

MAX_FILTERS = 1024


@dataclass
class MelOptions:
    num_mel_bins: int = option(23, "Number of mel filters")
    low_freq: float = option(20.0, "Where the lowest filter begins, in Hz")
    high_freq: float = option(
        0.0, "Where the highest filter ends, in Hz; 0 or less counts from half the sample rate"
    )
    vtln_low: float = option(100.0, "Lower bend of the VTLN warp, in Hz")
    vtln_high: float = option(
        -500.0, "Upper bend of the VTLN warp, in Hz; below 0 counts from half the sample rate"
    )
    debug_mel: bool = option(False, "Log the weights of each filter")


def _mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(np.divide(hertz, 700))


def _hertz(mel: np.ndarray) -> np.ndarray:
    return 700 * np.expm1(mel / 1127)


def mel_filters(options: MelOptions, rate: float, fft_size: int, warp: float = 1.0) -> np.ndarray:
    """One row for each filter, with a weight for each FFT bin below half the sample rate."""
    nyquist = rate / 2
    low, high = options.low_freq, options.high_freq + (nyquist if options.high_freq <= 0 else 0)
    if not 3 <= options.num_mel_bins <= MAX_FILTERS:
        raise UsageError(f"--num-mel-bins={options.num_mel_bins} must be from 3 to {MAX_FILTERS}")
    if not 0 <= low < high <= nyquist:
        raise UsageError(
            f"--low-freq and --high-freq give the band {low:g} to {high:g} Hz, which must be "
            f"a part of 0 to {nyquist:g} Hz (half of --sample-frequency)"
        )
    corners = np.linspace(_mel(low), _mel(high), options.num_mel_bins + 2)[:, None]
    if warp != 1:
        bends = _warp_bends(options, nyquist, low, high, warp)
        corners = _mel(np.interp(_hertz(corners), [low, *bends, high], [low, *bends / warp, high]))
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    bins = _mel(np.arange(fft_size // 2) * rate / fft_size)
    rising, falling = (bins - left) / (centre - left), (right - bins) / (right - centre)
    filters = np.minimum(rising, falling).clip(min=0)
    if empty := np.count_nonzero(~filters.any(axis=1)):
        log.warn(
            f"{empty} of the {len(filters)} mel filters cover none of the {fft_size // 2} FFT "
            "bins, and so are constant; use a lower --num-mel-bins or longer frames"
        )
    if options.debug_mel:
        for number, row in enumerate(filters):
            weights = " ".join(f"{weight:.6g}" for weight in row[row > 0])
            log.info(f"filter {number} begins at bin {np.argmax(row > 0)}: {weights}")
    return filters


def _warp_bends(
    options: MelOptions, nyquist: float, low: float, high: float, warp: float
) -> np.ndarray:
    """Between these two frequencies the warp divides; outside, it returns to the band's ends."""
    lower, upper = options.vtln_low, options.vtln_high + (nyquist if options.vtln_high < 0 else 0)
    if not low < lower < upper < high:
        raise UsageError(
            f"--vtln-low and --vtln-high give {lower:g} to {upper:g} Hz, "
            f"which must lie inside the filters' band of {low:g} to {high:g} Hz"
        )
    bends = np.array([lower * max(1, warp), upper * min(1, warp)])
    if not (warp > 0 and bends[0] < bends[1]):
        raise UsageError(f"the VTLN warp factor {warp:g} is out of range; usual ones are near 1")
    return bends
