"""Recordings that are read a block at a time, so that a long one never is in memory as a whole."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np

from nnetkit.asr.samples import MonoSamples, checked_rate
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.io.audio import Wave, audio_pieces, is_audio_file
from nnetkit.io.buffer import InputBuffer
from nnetkit.io.files import input_name, open_input

BLOCK_SECONDS = 30


class Recording:
    """Making one reads its first block. A short recording is then done with its file."""

    def __init__(self, key: str, pieces: Iterable[Wave], source: str = "") -> None:
        """`source` is what messages call it."""
        self.key, self.source = key, source or key
        blocks = _in_blocks(pieces)
        first = next(blocks)
        self.rate = first.rate
        self.first_seconds = first.duration
        self.blocks: Iterator[Wave] = chain([first], blocks)

    @property
    def is_long(self) -> bool:
        return self.first_seconds >= BLOCK_SECONDS


def _in_blocks(pieces: Iterable[Wave]) -> Iterator[Wave]:
    """Blocks of one size, and then the rest, which may be empty."""
    held, count, rate = [], 0, 16000.0
    for samples, rate in pieces:
        held.append(samples)
        count += samples.shape[1]
        size = math.ceil(BLOCK_SECONDS * rate)
        if count >= size:
            joined = _joined(held)
            whole = count - count % size
            for start in range(0, whole, size):
                yield Wave(joined[:, start : start + size], rate)
            held, count = [joined[:, whole:]], count - whole
    yield Wave(_joined(held) if held else np.zeros((1, 0), np.float32), rate)


def _joined(pieces: list[FloatArray]) -> FloatArray:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)


def pieces_of_file(rxfilename: str, allow_commands: bool = True) -> Iterator[Wave]:
    with open_input(rxfilename, allow_commands) as stream:
        yield from audio_pieces(InputBuffer(stream, True, input_name(rxfilename)), live=False)


def pieces_of_stream(stream: BinaryIO, name: str, raw_rate: float | None) -> Iterator[Wave]:
    """Each as soon as it has arrived. What is not an audio file is raw 16-bit mono samples."""
    reader = InputBuffer(stream, True, name)
    if is_audio_file(reader):
        yield from audio_pieces(reader)
        return
    convert, rate = MonoSamples(), checked_rate(raw_rate)
    while count := len(reader.ready(1)):
        yield Wave(convert(reader.take_at_most(count))[None], rate)
    if convert.odd_byte:
        log.warn(f"{name} ends in half a sample; is it 16-bit audio?")
