"""Random changes to an utterance's features, so that no epoch sees the same input twice."""

from __future__ import annotations

import math

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.recipe.experiment import AugmentSettings

_NATS_PER_DB = math.log(10) / 10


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
    decibels = gain * settings.gain + tilt * settings.tilt * (2 * bands / max(1, dim - 1) - 1)
    features = features + _NATS_PER_DB * decibels
    if settings.time_mask or settings.frequency_mask:
        mean = features.mean(axis=0)
        features[_span(frames, settings.time_mask, rng)] = mean
        band = _span(dim, settings.frequency_mask, rng)
        features[:, band] = mean[band]
    return features
