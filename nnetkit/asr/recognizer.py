"""The recognizer of one stream of audio, and the stepping of many as one batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nnetkit.asr.grammar import Grammar, grammar_decoder
from nnetkit.asr.model import SpeechModel
from nnetkit.asr.results import Segment, Word
from nnetkit.asr.samples import MonoSamples, checked_rate
from nnetkit.asr.segmenter import Segmenter, WordDecoder
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.features.pipeline import OnlineFeatures
from nnetkit.runtime.streaming.stream import StreamState, step_streams


class Recognizer:
    """One speaker's audio in, words out. One thread at a time may use it.

    All work is done in steps of one chunk of the network, at fixed places in the audio. So the
    results depend neither on the sizes of the pushes nor on other streams.
    """

    def __init__(
        self,
        model: SpeechModel,
        sample_rate: float | None = None,
        *,
        confidences: bool = True,
        alternatives: int = 0,
        grammar: Grammar | None = None,
        endpointing: bool = True,
        decoder: WordDecoder | None = None,
        start_time: float = 0.0,
    ) -> None:
        """`grammar` replaces the language model. `decoder` does so with one that streams share."""
        if not isinstance(model, SpeechModel):
            raise NnetkitError(f"expected what load_speech_model gives, found {model!r:.40}")
        if grammar is not None:
            decoder = grammar_decoder(model, grammar)
        self.model = model
        self.sample_rate = model.pipeline.rate if sample_rate is None else checked_rate(sample_rate)
        self._convert = MonoSamples()
        network, options = model.stream_network, model.options
        self._features = OnlineFeatures(
            model.pipeline,
            self.sample_rate,
            first_weight=options.silence_weighting.silence_weight,
        )
        self._network = StreamState(network)
        self.segmenter = Segmenter(
            decoder or model.decoder,
            options.endpoint if endpointing else None,
            model.frames_per_check,
            confidences=confidences,
            alternatives=alternatives,
            start_time=start_time,
        )
        self._has_last_chunk = False
        self._segments: list[Segment] = []

    def push(self, audio: bytes | ArrayLike) -> list[Segment]:
        """Take one channel, and give the utterances that ended in it. One of silence has no words.

        Bytes and integers are 16-bit samples, and floats run from -1 to 1.
        """
        return self.accept(self._convert(audio))

    def accept(self, samples: FloatArray) -> list[Segment]:
        """`push` for floats on the 16-bit scale, which is the one that `feed` takes too."""
        self.feed(samples)
        advance([self])
        return self.pop_segments()

    def finish(self) -> list[Segment]:
        """The audio is over: give the remaining utterances, of which there is at least one."""
        self.feed_end()
        advance([self])
        return self.pop_segments()

    def partial_words(self) -> list[Word]:
        """The best guess at the utterance under way. It is cheap, and any word may yet change."""
        return self.segmenter.search.best_words()

    def partial_segment(self) -> Segment:
        """The same from the lattice, with confidences."""
        return self.segmenter.search.result(False, 0)

    def end_utterance(self) -> Segment:
        """An endpoint by the caller's choice. Audio that awaits its chunk goes to the next."""
        return self.segmenter.end_utterance()

    # `push` in three steps, so that `advance` can take many streams at once.

    def feed(self, samples: FloatArray) -> None:
        if self._features.has_ended:
            raise NnetkitError("this recognizer has finished; make a new one for more audio")
        self._features.accept(samples)

    def feed_end(self) -> None:
        if not self._features.has_ended:
            self._features.finish()

    def pop_segments(self) -> list[Segment]:
        segments, self._segments = self._segments, []
        return segments

    def _load_chunk(self) -> bool:
        """Give the network the input of its next step, if that is there."""
        features, network = self._features, self._network
        needed, available = network.next_input.stop - network.total, features.available
        if self._has_last_chunk or (available < needed and not features.has_ended):
            return False
        self._has_last_chunk = available < needed
        frames, network.ivector = features.take(min(needed, available))
        network.append(frames)
        return True

    def _search(self, output: FloatArray) -> None:
        segmenter = self.segmenter
        if len(output):
            segmenter.extend(self.model.log_likelihoods(output))
        if self._has_last_chunk:
            self._segments.append(segmenter.end_utterance())
        else:
            self._weigh_silence()
            self._segments += segmenter.end_if_due()

    def _weigh_silence(self) -> None:
        """An i-vector should describe the speaker, and not the pauses."""
        options, ivectors = self.model.options, self._features.ivectors
        weight, step = options.silence_weighting.silence_weight, options.frame_subsampling_factor
        if ivectors and weight != 1:
            is_silent = self.segmenter.search.silent_frames(for_ivectors=True)
            weights = np.where(is_silent, np.float32(weight), np.float32(1)).repeat(step)
            ivectors.set_weights(self.segmenter.frames * step - len(weights), weights)


def advance(recognizers: Sequence[Recognizer], map_: Callable[..., Iterable[Any]] = map) -> None:
    """Recognize all that has been fed. Streams of one model go through the network together.

    `map_` runs the searches, which release the GIL; it may be a thread pool's `map`.
    """
    ready = list(recognizers)
    while ready := [each for each in ready if each._load_chunk()]:
        streams = [each._network for each in ready]
        outputs = step_streams(streams, [each._has_last_chunk for each in ready])
        list(map_(Recognizer._search, ready, outputs))
