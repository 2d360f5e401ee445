"""nnet-transcribe --live: raw audio from standard input, and words to standard output."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from nnetkit.asr.live import END_OF_LINE, live_words
from nnetkit.asr.transcription import Transcriber
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.extras import import_extra
from nnetkit.io.files import open_input, open_output
from nnetkit.io.text import encode_text

_READ_BYTES = 1 << 13
_RATES = range(1000, 1_000_000)


def _samples(stream: Any) -> Iterator[FloatArray]:
    data = stream.read(4)
    if data in (b"RIFF", b"fLaC", b"OggS"):
        raise NnetkitError(
            "standard input: --live takes raw samples, but this is an audio file; "
            "leave out --live, or convert it: sox FILE -t raw -e signed -b 16 -c 1 -"
        )
    while True:
        more = stream.read1(_READ_BYTES)
        data += more
        whole = len(data) & ~1
        yield np.frombuffer(data[:whole], "<i2").astype(np.float32)
        data = data[whole:]
        if not more:
            break
    if data:
        log.warn("standard input ends in half a sample; is it 16-bit audio?")


def _resampled(pieces: Iterator[FloatArray], rate: float, wanted: float) -> Iterator[FloatArray]:
    log.info(f"resampling from {rate:g} Hz to {wanted:g} Hz with soxr")
    resampler = import_extra("soxr", "decode").ResampleStream(rate, wanted, 1)
    yield from map(resampler.resample_chunk, pieces)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def transcribe_live(transcriber: Transcriber, rate: int) -> None:
    if rate and rate not in _RATES:
        raise UsageError(f"--sample-rate={rate} must be from {_RATES[0]} to {_RATES[-1]}")
    wanted, separator = transcriber.frontend.features.rate, ""
    with open_input("-") as source, open_output("-") as target:
        pieces = _samples(source)
        if rate not in (0, wanted):
            pieces = _resampled(pieces, rate, wanted)
        for word in live_words(transcriber, pieces):
            target.write(encode_text(word if word == END_OF_LINE else separator + word))
            target.flush()
            separator = "" if word == END_OF_LINE else " "
