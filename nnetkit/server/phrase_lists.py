"""The decoders for the phrase lists that clients send."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from nnetkit.asr.grammar import grammar_decoder, why_no_grammar
from nnetkit.asr.model import SpeechModel
from nnetkit.asr.segmenter import WordDecoder
from nnetkit.base import log

_LISTS_KEPT = 16  # the callers of one telephone menu all send the same few


class PhraseLists:
    """They are built on a thread of their own, so that running streams do not wait for them."""

    def __init__(self, model: SpeechModel) -> None:
        self._model = model
        self._builder = ThreadPoolExecutor(1)
        self._built = lru_cache(_LISTS_KEPT)(self._build)

    async def decoder_for(self, phrases: tuple[str, ...]) -> WordDecoder:
        if not phrases:
            return self._model.decoder
        return await asyncio.wrap_future(self._builder.submit(self._built, phrases))

    def _build(self, phrases: tuple[str, ...]) -> WordDecoder:
        """Vosk's clients count on its leniency, both with such a model and with unknown words."""
        if reason := why_no_grammar(self._model):
            log.warn(f"a client's phrase_list has no effect, since {reason}")
            return self._model.decoder
        return grammar_decoder(self._model, phrases, strict=False)

    def close(self) -> None:
        self._builder.shutdown(cancel_futures=True)
