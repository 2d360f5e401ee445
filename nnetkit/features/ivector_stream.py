"""The i-vector of a speaker whose features arrive in pieces."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.features import transforms
from nnetkit.features.ivector import IvectorExtractor

REVISABLE_FRAMES = 300  # how far back a decoder can change its mind about silence
_REMEMBERED_FRAMES = 30_000  # older speech fades, so that a long stream can follow a new speaker


class IvectorStream:
    """A frame counts once the frames that it is spliced with have come.

    Each frame has a weight, which a decoder lowers where it finds silence. The latest frames are
    kept, so that a change in their weights can be added to the statistics.
    """

    def __init__(self, extractor: IvectorExtractor, first_weight: float = 1.0) -> None:
        self.has_frames = False
        self._extractor = extractor
        self._speaker = extractor.new_speaker()
        self._estimate = extractor.prior_mean()
        # The kept frames, raw and normalized, with the context that splicing needs around them.
        self._frames = np.zeros((2, 0, extractor.feature_dim), np.float32)
        self._first = 0  # the number of the first kept frame
        self._weights = np.zeros(0, np.float32)  # what each kept frame should count for
        self._counted = np.zeros(0, np.float32)  # what it counts for in the statistics
        self._next_weight = first_weight

    def accept(self, features: FloatArray) -> None:
        if not len(features):
            return
        extractor, splice = self._extractor, self._extractor.splice
        raw = np.ascontiguousarray(features[:, : extractor.feature_dim], np.float32)
        new = np.stack([raw, self._speaker.cmvn.accept(raw)])
        if not self.has_frames:
            self.has_frames = True
            self._frames = new[:, :1].repeat(splice.left_context, axis=1)
        self._frames = np.concatenate([self._frames, new], axis=1)
        added = max(self._frames.shape[1] - splice.width + 1, 0) - len(self._weights)
        self._weights = np.append(self._weights, np.full(added, self._next_weight, np.float32))
        self._counted = np.append(self._counted, np.zeros(added, np.float32))

    def set_weights(self, first_frame: int, weights: FloatArray) -> None:
        """Weights for the frames from `first_frame` on. The last holds for all that follow."""
        start = max(first_frame - self._first, 0)
        rows = np.arange(start, len(self._weights)) + self._first - first_frame
        self._weights[start:] = weights.take(rows, mode="clip")
        self._next_weight = float(weights[-1])

    def estimate(self) -> FloatArray:
        """The i-vector from all frames so far."""
        extractor, stats = self._extractor, self._speaker.stats
        changed = np.flatnonzero(self._weights != self._counted)
        if len(changed):
            raw, normalized = (
                transforms.windows(each, extractor.splice.width)[changed] for each in self._frames
            )
            changes = self._weights[changed] - self._counted[changed]
            extractor.assign_to_gaussians(raw, normalized, changes).add_to(stats, 0, len(changed))
            self._counted[:] = self._weights
            most = _REMEMBERED_FRAMES * extractor.options.posterior_scale
            if stats[0] > most:
                stats *= most / stats[0]
            extractor.improve(self._estimate, stats)
        self._drop_old_frames()
        return (self._estimate - extractor.prior_mean()).astype(np.float32)

    def _drop_old_frames(self) -> None:
        old = max(len(self._weights) - REVISABLE_FRAMES, 0)
        self._first += old
        self._frames = self._frames[:, old:]
        self._weights, self._counted = self._weights[old:], self._counted[old:]
