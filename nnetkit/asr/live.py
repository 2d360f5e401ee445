"""Words from audio that is still being spoken."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.looped import stream_layout
from nnetkit.decode.search import BestPath, Search
from nnetkit.features.stream import FeatureStream
from nnetkit.nnet.model_file import Model
from nnetkit.runtime.streaming.stream import StreamNetwork, StreamState, step_streams

if TYPE_CHECKING:
    from nnetkit.asr.transcription import Transcriber

END_OF_LINE = "\n"
_CHUNK_FRAMES = 20
_SETTLED_S = 0.8  # a word is given once this much audio has followed it
_PAUSE_S = 3.0  # without a new word for this long, the line ends and the search starts afresh
_LONGEST_LINE_S = 120.0  # bounds the search's memory


class _Line:
    def __init__(self, transcriber: Transcriber) -> None:
        self.search = Search(transcriber.decoder)
        self.words: list[int] = []
        self._last_frame = -1

    def settled(self, path: BestPath | None, before_frame: float) -> list[int]:
        """Words cannot be taken back, so a path that disagrees with them adds only later ones."""
        timed = list(zip(path.words, path.word_frames)) if path else []
        if [word for word, _ in timed[: len(self.words)]] == self.words:
            timed = timed[len(self.words) :]
        else:
            timed = [(word, frame) for word, frame in timed if frame > self._last_frame]
        timed = [(word, frame) for word, frame in timed if frame < before_frame]
        for word, self._last_frame in timed:
            self.words.append(word)
        return [word for word, _ in timed]


def _scores(transcriber: Transcriber, pieces: Iterable[FloatArray]) -> Iterator[FloatArray]:
    frontend, inference = transcriber.frontend, transcriber.inference
    if frontend.needs_whole_utterances:
        raise NnetkitError("the model normalizes by each whole utterance, so it cannot run live")
    layout = stream_layout(
        inference.nnet, _CHUNK_FRAMES, inference.options.frame_subsampling_factor
    )
    stream = StreamState(StreamNetwork.of_model(Model(inference.nnet), transcriber.backend, layout))
    audio, cmvn, ivectors = FeatureStream(frontend.features), frontend.new_online_cmvn(), None
    if frontend.extractor:
        from nnetkit.features.ivector_stream import IvectorStream

        ivectors = IvectorStream(frontend.extractor)

    waiting = stream.frames

    def step(raw: FloatArray, ended: bool) -> Iterator[FloatArray]:
        # Frames go in one chunk at a time, so the words do not depend on how the audio arrives.
        nonlocal waiting
        waiting = np.concatenate([waiting, raw])
        while ended or len(waiting) >= layout.chunk:
            frames, waiting = waiting[: layout.chunk], waiting[layout.chunk :]
            if len(frames):
                if ivectors:
                    ivectors.accept(frames)
                    stream.ivector = ivectors.estimate()
                stream.append(cmvn.accept(frames) if cmvn else frames)
            is_last = ended and not len(waiting)
            yield transcriber.log_likelihoods(step_streams([stream], [is_last])[0])
            if is_last:
                return

    for samples in pieces:
        yield from step(audio.feed(samples), False)
    yield from step(audio.flush(), True)


def live_words(transcriber: Transcriber, pieces: Iterable[FloatArray]) -> Iterator[str]:
    """Words as they settle, and END_OF_LINE after a pause. Samples are at the model's rate."""
    step = transcriber.inference.options.frame_subsampling_factor
    per_second, line = 1 / (transcriber.frontend.frame_shift * step), _Line(transcriber)

    def finish() -> Iterator[str]:
        path = line.search.best_path() if line.search.frames else None
        yield from transcriber.words.look_up(line.settled(path, np.inf))
        if line.words:
            yield END_OF_LINE

    for scores in filter(len, _scores(transcriber, pieces)):
        line.search.accept(scores)
        path, now = line.search.best_path(at_end=False), line.search.frames
        yield from transcriber.words.look_up(line.settled(path, now - _SETTLED_S * per_second))
        quiet = now - max(path.word_frames, default=0) if path else np.inf
        if quiet > _PAUSE_S * per_second or now > _LONGEST_LINE_S * per_second:
            yield from finish()
            line = _Line(transcriber)
    yield from finish()
