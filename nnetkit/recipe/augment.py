"""Random changes to an utterance's features, so that no epoch sees the same input twice."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.options import option

_NATS_PER_DB = math.log(10) / 10


@dataclass
class AugmentSettings:
    stretch: float = option(0.0, "Most that an utterance is made longer or shorter, as a share")
    trim: float = option(0.0, "Most that is cut off each end of an utterance, as a share")
    warp: float = option(0.0, "Most that fbank's frequency axis is stretched, as a share")
    gain: float = option(0.0, "Most that fbank's level is changed, in dB")
    tilt: float = option(0.0, "Most that fbank's highest and lowest bands are changed, in dB")
    time_mask: float = option(0.0, "Longest part of an utterance that is blanked, as a share")
    frequency_mask: float = option(0.0, "Widest band of features that is blanked, as a share")


def _interpolated(values: FloatArray, positions: FloatArray) -> FloatArray:
    """The rows at fractional positions."""
    positions = np.minimum(positions, len(values) - 1)
    below = positions.astype(np.intp)
    shares = (positions - below).astype(np.float32)[:, None]
    low, high = values[below], values[np.minimum(below + 1, len(values) - 1)]
    return low + shares * (high - low)


def stretched(features: FloatArray, frames: int) -> FloatArray:
    if frames == len(features):
        return features
    step = np.float32((len(features) - 1) / max(1, frames - 1))
    return _interpolated(features, np.arange(frames, dtype=np.float32) * step)


def _span(length: int, most: float, rng: np.random.Generator) -> slice:
    """A random part of `length` rows, which covers up to the share `most` of them."""
    width = int(rng.random() * (int(most * length) + 1))
    start = int(rng.random() * (length - width + 1))
    return slice(start, start + width)


def augmented(
    features: FloatArray, settings: AugmentSettings, rng: np.random.Generator
) -> FloatArray:
    """Everything but the trimming and the stretch, which are drawn when minibatches are planned."""
    frames, dim = features.shape
    warp, gain, tilt = rng.uniform(-1, 1, 3).tolist()
    bands = np.arange(dim, dtype=np.float32)
    if settings.warp:
        features = _interpolated(features.T, bands * (1 + warp * settings.warp)).T
    slope = 2 * bands / max(1, dim - 1) - 1  # from -1 in the lowest band to 1 in the highest
    decibels = gain * settings.gain + tilt * settings.tilt * slope
    features = features + _NATS_PER_DB * decibels
    if settings.time_mask or settings.frequency_mask:
        mean = features.mean(axis=0)
        features[_span(frames, settings.time_mask, rng)] = mean
        band = _span(dim, settings.frequency_mask, rng)
        features[:, band] = mean[band]
    return features
