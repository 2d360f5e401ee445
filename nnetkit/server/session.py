"""One client's conversation: its messages in, and the text of each answer out."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from nnetkit.asr.model import SpeechModel
from nnetkit.asr.recognizer import Recognizer
from nnetkit.asr.results import Segment, Word
from nnetkit.asr.samples import MonoSamples
from nnetkit.asr.vosk_results import as_json, partial_fields, result_fields, without_audio
from nnetkit.base.arrays import FloatArray
from nnetkit.server.batching import Batcher, Turn
from nnetkit.server.phrase_lists import PhraseLists
from nnetkit.server.protocol import (
    Command,
    StreamConfig,
    read_text_message,
    without_file_header,
)

# A longer message takes several turns, and so cannot keep the live streams waiting.
_SECONDS_PER_TURN = 0.25


class Shared(NamedTuple):
    """What all sessions use."""

    model: SpeechModel
    batcher: Batcher
    phrase_lists: PhraseLists


class Session:
    def __init__(self, shared: Shared, config: StreamConfig, is_open: Callable[[], bool]) -> None:
        """`is_open` tells whether the client is still there to be answered."""
        self.is_over = False
        self.seconds = 0.0  # of audio so far, from which the words' times count
        self._shared, self._config, self._is_open = shared, config, is_open
        self._recognizer: Recognizer | None = None  # from the first audio to a reset or the end
        self._phrases_in_use = config.phrases
        self._to_samples = MonoSamples()
        self._guess: list[Word] = []
        self._ended: list[Segment] = []  # utterances that the client has not been told of

    async def answer(self, message: str | bytes) -> str | None:
        """Every message but a config gets exactly one answer, since clients wait for it."""
        if not isinstance(message, str):
            await self._hear(message)
            return self._result() if self._ended else as_json(partial_fields(self._guess))
        request = read_text_message(message, self._config)
        if isinstance(request, StreamConfig):
            self._config = request
            return None
        self.is_over = request is Command.EOF
        await self._finish()
        return self._result() if self._ended else without_audio(self._config.max_alternatives)

    async def _hear(self, audio: bytes) -> None:
        if not audio:
            return
        if self._recognizer and not self._fits_config(self._recognizer):
            await self._finish()
        if not self._recognizer:
            audio, self._config = without_file_header(audio, self._config)
            self._recognizer = await self._new_recognizer()
        samples, rate = self._to_samples(audio), self._config.sample_rate
        size = round(_SECONDS_PER_TURN * rate)
        for start in range(0, len(samples), size):
            if not self._is_open():
                return
            piece = samples[start : start + size]
            await self._take_turn(self._recognizer, piece)
            self.seconds += len(piece) / rate

    def _fits_config(self, recognizer: Recognizer) -> bool:
        config = self._config
        return (recognizer.sample_rate, self._phrases_in_use) == (
            config.sample_rate,
            config.phrases,
        )

    async def _new_recognizer(self) -> Recognizer:
        self._to_samples, self._phrases_in_use = MonoSamples(), self._config.phrases
        decoder = await self._shared.phrase_lists.decoder_for(self._config.phrases)
        return await asyncio.to_thread(  # the resampler for a new rate takes a while to make
            Recognizer,
            self._shared.model,
            self._config.sample_rate,
            decoder=decoder,
            start_time=self.seconds,
        )

    async def _finish(self) -> None:
        if self._recognizer:
            await self._take_turn(self._recognizer, None)
            self._recognizer = None

    async def _take_turn(self, recognizer: Recognizer, samples: FloatArray | None) -> None:
        recognizer.segmenter.alternatives = self._config.max_alternatives
        turn = Turn(recognizer, samples)
        await self._shared.batcher.run(turn)
        self._ended += recognizer.pop_segments()
        if turn.guess is not None:
            self._guess = turn.guess

    def _result(self) -> str:
        """A long message may end several utterances, which then share its one answer."""
        segment, self._ended = reduce(Segment.followed_by, self._ended), []
        return as_json(result_fields(segment, self._config.words, self._config.max_alternatives))
