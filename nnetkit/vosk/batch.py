"""Vosk's batch classes. Streams that have audio waiting go through the network together."""

from __future__ import annotations

import threading
import weakref
from functools import reduce
from typing import Any

from nnetkit.asr.recognizer import Recognizer, advance
from nnetkit.asr.results import Segment
from nnetkit.asr.samples import MonoSamples
from nnetkit.asr.vosk_results import as_json, result_fields
from nnetkit.vosk.models import Folder, Model


class BatchModel:
    def __init__(self, model_path: Folder = "model", *_: object) -> None:
        self.speech = Model(model_path).speech
        self.waiting: weakref.WeakSet[Recognizer] = weakref.WeakSet()
        self.lock = threading.Lock()  # any thread's call advances the streams of all

    def Wait(self) -> None:
        """Recognize all the audio that has been accepted."""
        with self.lock:
            streams = list(self.waiting)
            self.waiting.clear()
            advance(streams)


class BatchRecognizer:
    def __init__(self, model: BatchModel, sample_rate: float) -> None:
        self._model, self._convert = model, MonoSamples()
        self._stream = Recognizer(model.speech, sample_rate)

    def AcceptWaveform(self, data: Any) -> None:
        with self._model.lock:
            self._stream.feed(self._convert(data))
            self._model.waiting.add(self._stream)

    def FinishStream(self) -> None:
        with self._model.lock:
            self._stream.feed_end()
            self._model.waiting.add(self._stream)

    def GetPendingChunks(self) -> int:
        """Callers poll this until it is 0, so it does the work."""
        self._model.Wait()
        return 0

    def Result(self) -> str:
        """The utterances that have ended since the last call, as one; empty if there are none."""
        self._model.Wait()
        with self._model.lock:
            segments = self._stream.pop_segments()
        if not segments:
            return ""
        return as_json(result_fields(reduce(Segment.followed_by, segments), with_words=True))
