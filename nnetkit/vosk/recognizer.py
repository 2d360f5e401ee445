"""Vosk's KaldiRecognizer.

Ours ends utterances by itself, where Vosk only signals an endpoint and goes on until the caller
asks for the result. So what has ended waits here, and joins the next result that is asked for.
"""

from __future__ import annotations

import copy
import enum
from typing import Any, BinaryIO

from nnetkit.asr import vosk_results
from nnetkit.asr.formats import srt_cue
from nnetkit.asr.grammar import grammar_decoder, phrases_of_json, why_no_grammar
from nnetkit.asr.recognizer import Recognizer
from nnetkit.asr.results import Segment, text_of
from nnetkit.asr.samples import MonoSamples, checked_rate
from nnetkit.asr.segmenter import WordDecoder
from nnetkit.asr.speakers import SpeakerModel, SpeakerStream
from nnetkit.base import log
from nnetkit.vosk.models import Model, SpkModel

_LONG_PUSH = 2.0  # seconds; more may well be a whole recording
_SRT_READ_BYTES = 4000


class EndpointerMode(enum.Enum):
    DEFAULT = 0
    SHORT = 1
    LONG = 2
    VERY_LONG = 3


_SILENCE_FACTORS = (1.0, 0.75, 1.5, 4.0)  # for each mode


class KaldiRecognizer:
    """One stream, for one thread at a time. `extras` are a SpkModel, a phrase list, or both."""

    def __init__(self, model: Model, sample_rate: float, *extras: SpkModel | str) -> None:
        if not (isinstance(model, Model) and all(isinstance(x, SpkModel | str) for x in extras)):
            raise TypeError("expected a Model, a sample rate, and perhaps a SpkModel or JSON text")
        self._model, self._rate = model.speech, checked_rate(sample_rate)
        self._endpoint = self._model.options.endpoint
        self._decoder: WordDecoder | None = None
        self._speaker_model: SpeakerModel | None = None
        self._alternatives = 0
        self._with_words = self._with_partial_words = self._as_nlsml = False

        self._convert = MonoSamples()
        self._sample_count = 0
        self._stream: Recognizer | None = None  # from the first audio until FinalResult
        self._speaker_stream: SpeakerStream | None = None
        self._ended: Segment | None = None  # all that has ended and was not asked for yet
        self._has_new_audio = False  # since the last result
        self._at_endpoint = self._owes_endpoint = False
        for extra in extras:
            if isinstance(extra, SpkModel):
                self.SetSpkModel(extra)
            else:
                self.SetGrammar(extra)

    # Settings.

    def SetMaxAlternatives(self, max_alternatives: int) -> None:
        self._alternatives = max(int(max_alternatives), 0)

    def SetWords(self, enable_words: bool) -> None:
        self._with_words = bool(enable_words)

    def SetPartialWords(self, enable_partial_words: bool) -> None:
        self._with_partial_words = bool(enable_partial_words)

    def SetNLSML(self, enable_nlsml: bool) -> None:
        self._as_nlsml = bool(enable_nlsml)

    def SetEndpointerMode(self, mode: EndpointerMode) -> None:
        """Scale the silence that ends speech."""
        self._endpoint = rules = copy.deepcopy(self._model.options.endpoint)
        for rule in (rules.rule2, rules.rule3, rules.rule4):
            rule.min_trailing_silence *= _SILENCE_FACTORS[EndpointerMode(mode).value]

    def SetEndpointerDelays(self, t_start_max: float, t_end: float, t_max: float) -> None:
        """In seconds: of silence before any speech, of silence after it, and of an utterance."""
        self._endpoint = rules = copy.deepcopy(self._model.options.endpoint)
        rules.rule1.min_trailing_silence = t_start_max
        for step, rule in enumerate((rules.rule2, rules.rule3, rules.rule4)):
            rule.min_trailing_silence = t_end + 0.5 * step
        rules.rule5.min_utterance_length = t_max

    def SetSpkModel(self, spk_model: SpkModel) -> None:
        self._speaker_model, self._speaker_stream = spk_model.speakers, None

    def SetGrammar(self, grammar: str) -> None:
        """A JSON list of phrases, for the audio from here on. `[]` brings the model's own back."""
        if reason := why_no_grammar(self._model):
            log.warn(f"The phrase list is ignored, as {reason}")
            return
        is_json = grammar.lstrip().startswith(("[", "{"))
        phrases = phrases_of_json(grammar) if is_json else grammar.splitlines()
        self._decoder = grammar_decoder(self._model, phrases, strict=False) if phrases else None
        self._finish_stream()

    # Audio in.

    def AcceptWaveform(self, data: Any) -> int:
        """Take 16-bit mono samples. 1 says that an utterance has ended, which `Result` gives."""
        samples, now = self._convert(data), self._sample_count / self._rate
        if not self._stream:
            self._stream = Recognizer(
                self._model, self._rate, decoder=self._decoder, start_time=now
            )
        if self._speaker_model and not self._speaker_stream:
            self._speaker_stream = SpeakerStream(self._speaker_model, self._rate, now)
        if self._speaker_stream:
            self._speaker_stream.features.accept(samples)
        self._sample_count += len(samples)
        self._has_new_audio = True
        segments = self._set_up(self._stream).accept(samples)
        self._keep(segments)

        # A caller who pushes a whole recording and is told of an endpoint takes `Result` for all
        # of it. So if more speech has followed, the endpoint is told with the next push.
        is_due = bool(segments) or self._owes_endpoint
        may_wait = len(samples) > _LONG_PUSH * self._rate and not self._owes_endpoint
        self._owes_endpoint = is_due and may_wait and bool(self._stream.partial_words())
        self._at_endpoint = is_due and not self._owes_endpoint
        return int(self._at_endpoint)

    def _set_up(self, stream: Recognizer) -> Recognizer:
        stream.segmenter.endpoint = self._endpoint
        stream.segmenter.alternatives = self._alternatives
        return stream

    def _keep(self, segments: list[Segment]) -> None:
        for segment in segments:
            self._ended = self._ended.followed_by(segment) if self._ended else segment

    def _finish_stream(self) -> None:
        if self._stream:
            self._keep(self._set_up(self._stream).finish())
        self._stream = None

    # Results out.

    def PartialResult(self) -> str:
        if not self._has_new_audio:
            return vosk_results.without_audio(self._alternatives, self._as_nlsml)
        words = self._ended.words if self._ended else []
        if self._stream and not self._with_partial_words:
            texts = filter(None, [text_of(words), self._stream.segmenter.search.best_text()])
            return vosk_results.as_json({"partial": " ".join(texts)})
        if self._stream:
            words = words + self._stream.partial_segment().words
        return vosk_results.as_json(vosk_results.partial_fields(words, self._with_partial_words))

    def Result(self) -> str:
        """All words since the last result. Without an endpoint, it ends the utterance here."""
        return self._formatted(self._take_result())

    def FinalResult(self) -> str:
        """The same at the end of the audio. More may follow, and its times count on."""
        text = self._formatted(self._take_final_result())
        self._speaker_stream = None
        return text

    def Reset(self) -> None:
        """Forget the words since the last result."""
        if self._stream:
            self._keep([self._stream.end_utterance()])
        if (forgotten := self._take_ended()) and self._speaker_stream:
            self._speaker_stream.embedding(forgotten._replace(words=[]))

    def SrtResult(self, stream: BinaryIO, words_per_line: int = 7) -> str:
        """Subtitles for all the samples in `stream`."""
        segments = []
        while data := stream.read(_SRT_READ_BYTES):
            if self.AcceptWaveform(data):
                segments.append(self._take_result())
        segments.append(self._take_final_result())
        self._speaker_stream = None
        lines = [
            segment.words[first : first + words_per_line]
            for segment in filter(None, segments)
            for first in range(0, len(segment.words), words_per_line)
        ]
        return "".join(
            srt_cue(number, words[0].start, words[-1].end, [text_of(words)])
            for number, words in enumerate(lines, 1)
        )

    def _take_result(self) -> Segment | None:
        if self._stream and self._has_new_audio and not self._at_endpoint:
            self._keep([self._set_up(self._stream).end_utterance()])
        return self._take_ended()

    def _take_final_result(self) -> Segment | None:
        self._finish_stream()
        self._convert = MonoSamples()
        if self._speaker_stream:
            self._speaker_stream.features.finish()
        return self._take_ended()

    def _take_ended(self) -> Segment | None:
        """None if there is neither new audio nor a word to report."""
        segment, had_new_audio = self._ended, self._has_new_audio
        self._ended = None
        self._has_new_audio = self._at_endpoint = self._owes_endpoint = False
        return segment if segment and (had_new_audio or segment.words) else None

    def _formatted(self, segment: Segment | None) -> str:
        if segment is None or segment.end == segment.start:
            return vosk_results.without_audio(self._alternatives, self._as_nlsml)
        if segment.problem:
            log.warn(f"The utterance at {segment.start:g} s {segment.problem}")
        speaker = self._speaker_stream.embedding(segment) if self._speaker_stream else None
        if self._alternatives and self._as_nlsml:
            return vosk_results.as_nlsml(segment)
        fields = vosk_results.result_fields(segment, self._with_words, self._alternatives)
        if speaker:
            fields |= {"spk": speaker[0].tolist(), "spk_frames": speaker[1]}
        return vosk_results.as_json(fields)
