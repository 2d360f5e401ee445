"""The user's utterances: which of them can be used, and their alignments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nnetkit.adapt.feature_shift import shift_to_old_channel
from nnetkit.asr.alignment import Aligner, AlignOptions, DecoderGraphs, TypedWord, network_input
from nnetkit.asr.model import SpeechModel
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.runtime.inference import Inference
from nnetkit.runtime.utterance import UtteranceIo

FEWEST_FRAMES = 6  # of the network's output
_OTHER_SPEEDS = (0.9, 1.1)


class Speech(NamedTuple):
    """An utterance as the data folder has it."""

    key: str
    place: str  # its line in the transcripts, for messages
    transcript: list[str]
    samples: FloatArray
    rate: float


@dataclass
class Take:
    """An utterance at one speed, as the network sees it."""

    speech: Speech
    words: list[TypedWord]
    inputs: UtteranceIo
    # These have a value for each output frame, once the take is aligned.
    alignment: IntArray = field(default_factory=lambda: np.zeros(0, np.int32))
    weights: FloatArray = field(default_factory=lambda: np.zeros(0))  # 0 in unknown words, else 1


class Corpus:
    """`takes` are the usable utterances at their own speed. `remarks` name the others."""

    def __init__(self, model: SpeechModel, speech: Sequence[Speech]) -> None:
        self._model = model
        self._aligner = Aligner(model, DecoderGraphs(model), {}, AlignOptions())
        self.remarks: list[str] = []
        self.takes: list[Take] = []
        for each in speech:
            try:
                self.takes.append(self._take(each, self._words(each), speed=1))
            except NnetkitError as error:
                self._leave_out(each, error)
        self.shift = np.zeros(model.pipeline.dim, np.float32)
        if self.takes:
            inputs = [take.inputs for take in self.takes]
            self.shift = shift_to_old_channel(model.inference.nnet, inputs)
        for take, failure in self._align(self.takes, model.inference, self.shift):
            self._leave_out(take.speech, failure)
        self.takes = [take for take in self.takes if len(take.alignment)]

    def _leave_out(self, speech: Speech, error: NnetkitError) -> None:
        log.warn(f"Not used: {speech.place}: {error}")
        self.remarks.append(f"Not used: {speech.key}: {error}")

    def _words(self, speech: Speech) -> list[TypedWord]:
        words = self._aligner.look_up(speech.transcript, speech.place)
        if not words:  # it is more often forgotten than meant, and would teach deafness
            raise NnetkitError("its transcript has no words")
        unknown = [word.text for word in words if self._aligner.is_unknown(word)]
        if len(unknown) == len(words):
            raise NnetkitError("the model knows none of its words")
        if unknown:
            listed = ", ".join(map(quoted, dict.fromkeys(unknown)))
            self.remarks.append(f"Words not learned from: {speech.key}: {listed}")
        return words

    def _take(self, speech: Speech, words: list[TypedWord], speed: float) -> Take:
        # Whole hundreds keep the resampler's cycle short.
        rate = speech.rate if speed == 1 else round(speech.rate * speed, -2)
        inputs = network_input(self._model, speech.key, speech.samples, rate)
        if len(inputs.features) < FEWEST_FRAMES * self._model.options.frame_subsampling_factor:
            raise NnetkitError(f"its audio is too short for {FEWEST_FRAMES} output frames")
        return Take(speech, words, inputs)

    def with_other_speeds(self, takes: Sequence[Take]) -> list[Take]:
        """Also slower and faster, which sounds like other voices, where those can be aligned."""
        others = []
        for take in takes:
            for speed in _OTHER_SPEEDS:
                try:
                    others.append(self._take(take.speech, take.words, speed))
                except NnetkitError as error:
                    log.detail(1, f"{take.speech.place}, at speed {speed}: {error}")
        self.realign(others, self._model.inference, self.shift)
        return [*takes, *(take for take in others if len(take.alignment))]

    def realign(self, takes: Sequence[Take], inference: Inference, shift: FloatArray) -> None:
        """A take that cannot be aligned keeps the alignment that it has."""
        for take, error in self._align(takes, inference, shift):
            log.detail(1, f"{take.speech.place}: {error}")

    def _align(
        self, takes: Sequence[Take], inference: Inference, shift: FloatArray
    ) -> Iterator[tuple[Take, NnetkitError]]:
        """Gives those that fail."""
        moved = _shifted((take.inputs for take in takes), shift)
        outputs = inference.compute(moved, self._model.pipeline.extractor is not None)
        for scored, take in zip(outputs, takes):
            try:
                aligned = self._aligner.align(take.words, scored.output)
            except NnetkitError as error:
                yield take, error
                continue
            take.alignment = aligned.transitions
            take.weights = np.ones(len(take.alignment), np.float32)
            for word, timed in zip(take.words, aligned.words):
                if self._aligner.is_unknown(word):
                    seconds = self._aligner.frame_shift
                    take.weights[round(timed.start / seconds) : round(timed.end / seconds)] = 0


def _shifted(inputs: Iterable[UtteranceIo], shift: FloatArray) -> Iterator[UtteranceIo]:
    for each in inputs:
        yield UtteranceIo(each.key, each.features + shift, each.ivectors, each.ivector_period)
