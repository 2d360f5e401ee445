"""The i-vector of a speaker whose features arrive in pieces."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.features import transforms
from nnetkit.features.ivector import IvectorExtractor


class IvectorStream:
    """A frame counts once the frames that it is spliced with have come."""

    def __init__(self, extractor: IvectorExtractor) -> None:
        self._extractor, self._speaker = extractor, extractor.new_speaker()
        self._estimate = extractor.prior_mean()
        self._held = np.zeros((2, 0, extractor.feature_dim), np.float32)  # raw, and normalized
        self._has_started = False

    def accept(self, features: FloatArray) -> FloatArray:
        """The i-vector from all frames so far."""
        extractor, splice = self._extractor, self._extractor.splice
        if len(features):
            raw = np.ascontiguousarray(features[:, : extractor.feature_dim], np.float32)
            new = np.stack([raw, self._speaker.cmvn.accept(raw)])
            if not self._has_started:
                self._held, self._has_started = new[:, :1].repeat(splice.left_context, 1), True
            self._held = np.concatenate([self._held, new], axis=1)
        count = self._held.shape[1] - splice.width + 1
        if count > 0:
            raw, normalized = (transforms.windows(each, splice.width) for each in self._held)
            frames = extractor.shared_out(raw, normalized, np.ones(count, np.float32))
            frames.add_to(self._speaker.stats, 0, count)
            extractor.improve(self._estimate, self._speaker.stats)
            self._held = self._held[:, count:]
        return (self._estimate - extractor.prior_mean()).astype(np.float32)
