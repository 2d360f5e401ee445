"""From a track of (NCCF, pitch) to the features that networks take."""

from __future__ import annotations

import zlib

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.features.pitch.options import ProcessPitchOptions
from nnetkit.features.transforms import DeltaOptions, Deltas
from nnetkit.io.text import encode_text


def _voicing_feature(nccf: FloatArray) -> FloatArray:
    """Spreads out the NCCF's peak just below 1."""
    return (1.0001 - nccf.clip(-1, 1)) ** 0.15 - 1


def _voicing_probability(nccf: FloatArray) -> FloatArray:
    """The curve that Kaldi's authors fitted to recordings whose voicing is marked."""
    size = np.minimum(abs(nccf), 1)
    log_odds = -5.2 + 4.8 * size - 2 * np.exp(-10 * size)
    log_odds += 5.4 * np.exp(7.5 * (size - 1)) + 4.2 * np.exp(20 * (size - 1))
    return 1 / (1 + np.exp(-log_odds))


class PitchProcessor:
    """The features of one signal. `key` and `seed` decide the noise of the delta."""

    def __init__(self, options: ProcessPitchOptions, key: str = "", seed: int = 0) -> None:
        options.check()
        self._options, self.dim = options, options.dim
        self._deltas = Deltas(DeltaOptions(1, options.delta_window))
        self._random = np.random.default_rng([zlib.crc32(encode_text(key)), seed % 2**32])
        self._num_done = 0

    @property
    def first_needed(self) -> int:
        """The frame at which the next track must start."""
        options = self._options
        context = max(options.normalization_left_context, options.delta_window)
        return max(0, self._num_done - options.delay - context)

    def next_features(self, track: FloatArray, has_ended: bool = True) -> FloatArray:
        """Those that have become ready. A later track may differ about the same frames."""
        options, first = self._options, self.first_needed
        end = first + len(track) + options.delay
        if not has_ended:
            end -= options.normalization_right_context
        if not len(track) or end <= self._num_done:
            return np.zeros((0, options.dim), np.float32)
        rows = np.maximum(np.arange(self._num_done, end) - options.delay, 0) - first
        self._num_done = end
        nccf, log_pitch = track[:, 0].astype(np.float64), np.log(track[:, 1])
        columns = []
        if options.add_pov_feature:
            columns.append(_voicing_feature(nccf[rows]) * options.pov_scale + options.pov_offset)
        if options.add_normalized_log_pitch:
            means = self._local_means(log_pitch, _voicing_probability(nccf), rows)
            columns.append((log_pitch[rows] - means) * options.pitch_scale)
        if options.add_delta_pitch:
            deltas = self._deltas(log_pitch[:, None])[rows, 1]
            noise = self._random.standard_normal(len(rows)) * options.delta_pitch_noise_stddev
            columns.append((deltas + noise) * options.delta_pitch_scale)
        if options.add_raw_log_pitch:
            columns.append(log_pitch[rows])
        return np.stack(columns, axis=1).astype(np.float32)

    def _local_means(self, values: FloatArray, weights: FloatArray, rows: np.ndarray) -> FloatArray:
        starts = np.maximum(rows - self._options.normalization_left_context, 0)
        ends = np.minimum(rows + self._options.normalization_right_context + 1, len(values))
        running = np.zeros((2, len(values) + 1))
        np.cumsum([values * weights, weights], axis=1, out=running[:, 1:])
        weighted_sums, total_weights = running[:, ends] - running[:, starts]
        return weighted_sums / total_weights
