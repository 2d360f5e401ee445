"""Cuts aligned utterances into examples, changed at random so that none is learned by heart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from nnetkit.adapt.corpus import FEWEST_FRAMES, Take
from nnetkit.adapt.graphs import UnitBigram
from nnetkit.asr.model import SpeechModel
from nnetkit.base.arrays import FloatArray
from nnetkit.compiler.time_use import time_use
from nnetkit.train.egs.example import Example, timed_io
from nnetkit.train.egs.making import end_to_end_supervision
from nnetkit.train.egs.merging import Merger, MinibatchSizes
from nnetkit.train.egs.values import padded_rows

CHUNKS_PER_MINIBATCH = 8
# In output frames. Each length is a computation to compile; a take gets the longest that fits.
CHUNK_LENGTHS = (48, 24, 12, FEWEST_FRAMES)
_OFFSET = 0.3  # at most, in standard deviations: a constant for each feature, like a new channel
_MASKS, _LONGEST_MASK = (
    3,
    15,
)  # stretches of input frames that are blanked in a chunk of full length


class Chunks:
    """`least_shift` is the share of the shift to the old channel that every chunk gets."""

    def __init__(
        self, model: SpeechModel, takes: Sequence[Take], shift: FloatArray, rng: np.random.Generator
    ) -> None:
        self._takes, self._shift, self._rng = takes, shift, rng
        self.least_shift = 0.0
        inference, use = model.inference, time_use(model.inference.nnet)
        self._num_pdfs = inference.output_dim
        self._step = inference.options.frame_subsampling_factor
        self._left, self._right = inference.context
        if use.left > self._left:  # a recurrence, which warms up as it does in decoding
            self._left += inference.options.extra_left_context
        if use.right > self._right:
            self._right += inference.options.extra_right_context
        some_frames = np.concatenate([take.inputs.features[::10] for take in takes])
        self._mean, self._deviations = some_frames.mean(axis=0), some_frames.std(axis=0)

    def minibatches(self, bigram: UnitBigram) -> Iterator[tuple[list[str], Example]]:
        """Without end. Each comes after the keys of its utterances."""
        merger = Merger(MinibatchSizes(str(CHUNKS_PER_MINIBATCH)))
        return merger.minibatches(self._examples(bigram))

    def _examples(self, bigram: UnitBigram) -> Iterator[tuple[str, Example]]:
        rng = self._rng
        while True:
            epoch = []
            for take in self._takes:
                frames = len(take.alignment)
                length = next(each for each in CHUNK_LENGTHS if each <= frames)
                # Chunks that stick out are pushed in, so that the edges get their share.
                middles = rng.integers(frames, size=int(frames / length + rng.random()))
                firsts = (middles - length // 2).clip(0, frames - length).tolist()
                epoch += [(take, first, length) for first in firsts]
            for number in rng.permutation(len(epoch)):
                take, first, length = epoch[number]
                yield take.speech.key, self._example(take, first, length, bigram)

    def _example(self, take: Take, first: int, length: int, bigram: UnitBigram) -> Example:
        step, rng = self._step, self._rng
        # A network that skips frames should learn from each of those between its outputs.
        start = first * step + int(rng.integers(step)) - step // 2
        count = self._left + length * step + self._right
        features = np.array(padded_rows(take.inputs.features, start - self._left, count))
        ios = [timed_io("input", -self._left, self._changed(features, length))]
        ivector = take.inputs.ivector_at(first * step + int(rng.integers(length * step)))
        if ivector is not None:
            ios.append(timed_io("ivector", 0, ivector[None]))
        numerator = bigram.numerator(take.alignment, first, first + length)
        supervision = end_to_end_supervision(numerator, length, self._num_pdfs, step)
        weights = take.weights[first : first + length]
        return Example(tuple(ios), (supervision._replace(deriv_weights=weights),))

    def _changed(self, features: FloatArray, length: int) -> FloatArray:
        rng = self._rng
        for _ in range(_MASKS * length // CHUNK_LENGTHS[0]):
            first = rng.integers(len(features))
            features[first : first + rng.integers(_LONGEST_MASK + 1)] = self._mean
        features += _OFFSET * rng.random() * rng.normal(0, self._deviations)
        # Some chunks stay in the new channel, some move to the old one, and some lie in between.
        # Those that move stand in for the old audio, which the model should not forget.
        share = np.interp(rng.random(), [0.4, 0.7], [0, 1])
        features += max(share, self.least_shift) * self._shift
        return features
