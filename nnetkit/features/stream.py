"""Features of audio that arrives in pieces. They equal those of the whole recording."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.features.spectral import SpectralFeatures


class FeatureStream:
    def __init__(self, extractor: SpectralFeatures, vtln_warp: float = 1.0) -> None:
        self._extractor, self._warp = extractor, vtln_warp
        self.samples: FloatArray = np.zeros(0, np.float32)
        self.dropped = 0  # samples before those that are kept
        self.frames = 0  # done so far

    def feed(self, samples: FloatArray) -> FloatArray:
        self.samples = np.concatenate([self.samples, samples], dtype=np.float32)
        framing, total = self._extractor.framing, self.dropped + len(self.samples)
        whole = (total - framing.length - framing.start(0)) // framing.shift + 1
        return self._until(max(whole, self.frames))

    def flush(self) -> FloatArray:
        """The frames that reach past the end, of which there are some without --snip-edges."""
        return self._until(self._extractor.framing.count(self.dropped + len(self.samples)))

    def _until(self, end: int) -> FloatArray:
        wanted = range(self.frames, end)
        if not wanted:
            return np.zeros((0, self._extractor.dim), np.float32)
        features = self._extractor.frames(self.samples, wanted, self.dropped, warp=self._warp)
        framing, self.frames = self._extractor.framing, end
        # One more frame's worth stays, for mirroring at the end.
        spare = min(max(framing.start(end) - framing.length - self.dropped, 0), len(self.samples))
        self.samples, self.dropped = self.samples[spare:].copy(), self.dropped + spare
        return features
