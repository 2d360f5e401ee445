"""Compares the channels of a recording by their magnitude spectra, which ignore phase."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnetkit.base.arrays import BoolArray, FloatArray

HOP = 0.032  # seconds between two spectra, each of which covers two hops
# Correlations of magnitude spectra. For one spoken digit, two speakers stay below 0.51, and two
# microphones in a room with an echo are above 0.56.
SAME_WORD, SAME_RECORDING = 0.55, 0.7
MUCH_LOUDER = 4.0  # in energy
FIRST_CHOICE = 2.0  # the first track counts as this much louder, so that equals do not take turns

_HIGHEST_FREQUENCY = 4000
_SPECTRA_AT_ONCE = 256
_DIGITAL_SILENCE = 2.0  # the widest swing of its samples, on the 16-bit scale
_STEADY = 2.0  # in energy: hiss and hum rise less than this above their quiet moments


def has_sound(samples: FloatArray, hop: int) -> BoolArray:
    """For each channel, whether it holds more than digital silence, steady hiss or hum."""
    stretch = 2 * hop
    count = samples.shape[1] // stretch
    if not count:
        return np.zeros(len(samples), bool)
    stretches = samples[:, : count * stretch].reshape(len(samples), count, stretch)
    slopes = np.diff(stretches)  # in which speech stands out from a hum
    rises = np.zeros(len(samples), bool)
    for levels in (stretches.var(axis=2), slopes.var(axis=2)):
        rises |= levels.max(axis=1) > _STEADY * levels.min(axis=1)
    audible: BoolArray = np.ptp(samples, axis=1) > _DIGITAL_SILENCE
    return audible & rises


def spectral_products(samples: FloatArray, hop: int) -> FloatArray:
    """For each hop, the inner products of the channels' spectra and of a row of ones.

    Their sum over any stretch gives the energies and correlations there.
    """
    bins, products = round(2 * HOP * _HIGHEST_FREQUENCY), []
    for start in range(0, samples.shape[1], hop * _SPECTRA_AT_ONCE):
        part = samples[:, start : start + hop * (_SPECTRA_AT_ONCE + 1)].astype(np.float64)
        # Differences flatten the spectrum, whose slope all speech has in common.
        part = np.pad(np.diff(part, prepend=part[:, :1]), ((0, 0), (0, 2 * hop - 1)))
        frames = sliding_window_view(part, 2 * hop, axis=1)[:, ::hop][:, :_SPECTRA_AT_ONCE]
        spectra = np.abs(np.fft.rfft(frames * np.hanning(2 * hop))[..., :bins]).swapaxes(0, 1)
        spectra = np.concatenate([spectra, np.ones_like(spectra[:, :1])], axis=1)
        products.append(spectra @ spectra.swapaxes(1, 2))
    return np.concatenate(products)


def correlations(products: FloatArray) -> FloatArray:
    """Between the channels, from the sum of `spectral_products` over some hops."""
    sums, count = products[-1, :-1], max(products[-1, -1], 1)
    covariances = products[:-1, :-1] - np.outer(sums, sums) / count
    deviations = np.sqrt(np.maximum(np.diag(covariances), 1e-20))
    return np.asarray(covariances / np.outer(deviations, deviations))
