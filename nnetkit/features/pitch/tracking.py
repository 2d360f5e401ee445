"""Follows the pitch of one signal, a chunk at a time.

The search uses an NCCF with "ballast" in its denominator, which makes it small in frames that are
quiet for this signal, so that the pitch is carried smoothly across them. The ballast follows the
signal's variance so far. Where the chunks end therefore changes the result, as it does in Kaldi.
"""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.features._pitch import LagSearch, correlate
from nnetkit.features.pitch.extractor import PitchExtractor

_BLOCK_FRAMES = 512
_VARIANCE_TOLERANCE = 0.01  # a smaller change is not worth a second search


class PitchTracker:
    def __init__(self, extractor: PitchExtractor) -> None:
        self._extractor, self._options = extractor, extractor.options
        self._search = LagSearch(extractor.lags, self._options.soft_min_f0, extractor.step_cost)
        self._num_frames = 0
        self.has_ended = False
        self._samples: FloatArray = np.zeros(0, np.float32)  # those that frames still need
        self._num_dropped = 0
        self._sums = np.zeros(2)  # of all samples so far, and of their squares
        # Until the second search: blocks of the frames' NCCF, mean energy product and variance.
        self._early: list[tuple[FloatArray, FloatArray, FloatArray]] | None = None
        if self._options.recompute_frame > 0 and not self._options.nccf_ballast_online:
            self._early = []

    @property
    def _num_samples(self) -> int:
        return self._num_dropped + len(self._samples)

    @property
    def num_ready(self) -> int:
        """How many frames `track` gives in all."""
        if self.has_ended:
            return self._num_frames
        return self._num_frames - self._search.count_undecided(self._options.max_frames_latency)

    def track(self, first: int) -> FloatArray:
        """(NCCF, pitch) from this frame on, by the path that is best at present."""
        return self._search.trace_back(self._num_frames - first)[: self.num_ready - first]

    def forget_before(self, frame: int) -> None:
        if self._early is None:
            needed = max(self._num_frames - frame, self._options.max_frames_latency)
            self._search.keep_last(needed)

    def accept(self, chunk: FloatArray, is_last: bool = False) -> None:
        """The next samples, filtered and resampled."""
        self._samples = np.concatenate([self._samples, chunk])
        self.has_ended = is_last
        end = self._extractor.count_frames(self._num_samples, is_last)
        variances = self._add_to_sums(chunk, range(self._num_frames, end))
        while len(variances):
            count = _BLOCK_FRAMES
            if self._early is not None:
                count = min(count, self._options.recompute_frame - self._num_frames)
            self._add_frames(variances[:count])
            variances = variances[count:]
            if self._num_frames == self._options.recompute_frame:
                self._search_again()
        if is_last:
            self._search_again()
        next_start = self._extractor.start(self._num_frames) - self._num_dropped
        spare = min(max(next_start, 0), len(self._samples))
        self._samples, self._num_dropped = self._samples[spare:].copy(), self._num_dropped + spare

    def _add_to_sums(self, chunk: FloatArray, frames: range) -> FloatArray:
        """Returns the variance that each of the new frames is judged by."""
        earlier, values = self._sums, chunk.astype(np.float64)
        self._sums = earlier + np.array([values.sum(), np.square(values).sum()])
        if not (frames and self._options.nccf_ballast_online):
            return np.full(len(frames), _variance(self._sums, max(self._num_samples, 1)))
        starts = self._extractor.start(0) + np.array(frames) * self._extractor.shift
        ends = np.minimum(starts + self._extractor.span, self._num_samples)
        running = np.cumsum(np.column_stack([earlier, [values, values**2]]), axis=1)
        return _variance(running[:, ends - (self._num_samples - len(chunk))], ends)

    def _ballast(self, variance: FloatArray) -> FloatArray:
        return (variance * self._extractor.length) ** 2 * self._options.nccf_ballast

    def _add_frames(self, variances: FloatArray) -> None:
        extractor = self._extractor
        products, energies = correlate(
            self._samples,
            extractor.start(self._num_frames) - self._num_dropped,
            len(variances),
            length=extractor.length,
            shift=extractor.shift,
            first_lag=extractor.first_lag,
            last_lag=extractor.last_lag,
            preemphasis=self._options.preemphasis_coefficient,
        )
        ballast = self._ballast(variances).astype(np.float32)[:, None]
        nccf = _normalized(products, energies + ballast)
        self._search.add_frames(nccf, _normalized(products, energies))
        self._num_frames += len(variances)
        if self._early is not None:
            self._early.append((nccf, energies.mean(axis=1), variances))

    def _search_again(self) -> None:
        """Once, with the first frames' NCCF scaled as if the present variance had been known."""
        early, self._early = self._early, None
        if not early:
            return
        nccf, energies, old = map(np.concatenate, zip(*early))
        new = _variance(self._sums, self._num_samples)
        if (abs(old - new) > _VARIANCE_TOLERANCE * (old + new)).any():
            before, after = energies + self._ballast(old), energies + self._ballast(new)
            scales = _normalized(np.sqrt(before), after)
            self._search.redo(nccf * scales.astype(np.float32)[:, None])


def _variance(sums: FloatArray, count: int | np.ndarray) -> FloatArray:
    return sums[1] / count - (sums[0] / count) ** 2


def _normalized(products: FloatArray, energies: FloatArray) -> FloatArray:
    """Digital silence has no energy, and its product of 0 stays 0."""
    return products / np.sqrt(np.maximum(energies, np.finfo(np.float32).tiny))
