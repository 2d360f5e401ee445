"""Recognition of audio that is all there, with the network run on large batches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from nnetkit.asr.model import SpeechModel
from nnetkit.asr.results import Segment
from nnetkit.asr.segmenter import Segmenter
from nnetkit.base.arrays import FloatArray
from nnetkit.features.pipeline import OnlineFeatures
from nnetkit.runtime.inference import screen_together
from nnetkit.runtime.utterance import UtteranceIo

_WINDOW_FRAMES = 6000  # whose scores are in memory at once


def _rounded_up(frames: int, unit: int) -> int:
    return -(-frames // unit) * unit


class BatchedRecognizer:
    """Fed like a `Recognizer`, but its results come late.

    The network sees a long recording as overlapping windows. These start where its chunks do, and
    the overlap covers their context, so the scores are those of the recording in one piece.
    """

    def __init__(self, model: SpeechModel, sample_rate: float, segmenter: Segmenter) -> None:
        self._model, self._segmenter = model, segmenter
        self._features = OnlineFeatures(model.pipeline, sample_rate)
        extractor, inference = model.pipeline.extractor, model.inference
        self._ivector_period = extractor.options.ivector_period if extractor else 0
        chunk = _rounded_up(inference.options.frames_per_chunk, model.frame_grid)
        unit = math.lcm(chunk, self._ivector_period or 1)
        extra = max(inference.options.extra_left_context, inference.options.extra_right_context)
        self._window = _rounded_up(_WINDOW_FRAMES, unit)
        self._overlap = _rounded_up(max(inference.context) + extra + 1, unit)
        self._frames = np.zeros((0, model.pipeline.dim), np.float32)
        self._ivectors = np.zeros((0, extractor.dim if extractor else 0), np.float32)
        self._scored = 0  # of those frames, the first so many are only context
        self._has_last_window = False
        self._segments: list[Segment] = []

    def feed(self, samples: FloatArray) -> None:
        self._features.accept(samples)

    def feed_end(self) -> None:
        self._features.finish()

    def pop_segments(self) -> list[Segment]:
        segments, self._segments = self._segments, []
        return segments

    def _load_window(self) -> bool:
        features = self._features
        needed = self._scored + self._window + self._overlap - len(self._frames)
        if self._has_last_window or (features.available <= needed and not features.has_ended):
            return False
        self._has_last_window = features.available <= needed
        frames, ivectors = features.take_as_utterance(min(needed, features.available))
        self._frames = np.concatenate([self._frames, frames])
        if ivectors is not None:
            self._ivectors = np.concatenate([self._ivectors, ivectors])
        return True

    def _input(self) -> UtteranceIo:
        ivectors = self._ivectors if self._ivector_period else None
        return UtteranceIo("", self._frames, ivectors, self._ivector_period)

    def _search(self, window: UtteranceIo) -> None:
        step, end = self._model.options.frame_subsampling_factor, self._scored + self._window
        output = window.output[
            self._scored // step : None if self._has_last_window else end // step
        ]
        if len(output):
            self._segments += self._segmenter.accept(self._model.log_likelihoods(output))
        if self._has_last_window:
            self._segments.append(self._segmenter.end_utterance())
        dropped = max(end - self._overlap, 0)
        self._frames, self._scored = self._frames[dropped:], end - dropped
        self._ivectors = self._ivectors[dropped // (self._ivector_period or 1) :]


def advance_batched(
    recognizers: Sequence[BatchedRecognizer],
    map_: Callable[..., Iterable[Any]] = map,
    threads: int = 1,
) -> None:
    """Recognize all the whole windows that have been fed. All have the same model."""
    ready = list(recognizers)
    while ready := [each for each in ready if each._load_window()]:
        model, windows = ready[0]._model, [each._input() for each in ready]
        with_frames = [each for each in windows if len(each.features)]
        if with_frames:
            screen_together(with_frames)
        list(model.inference.compute(with_frames, model.pipeline.extractor is not None, threads))
        list(map_(BatchedRecognizer._search, ready, windows))
