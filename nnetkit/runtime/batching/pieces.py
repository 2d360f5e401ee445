"""The units of inference: the pieces that an utterance is cut into, and a batch of those."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from nnetkit.base.arrays import FloatArray
from nnetkit.runtime.utterance import UtteranceIo


class BatchShape(NamedTuple):
    """The times that one run takes and gives, for each of its sequences."""

    inputs: range
    outputs: range
    sequences: int = 1
    pads_itself: bool = False  # the inputs hold no context, and the edge frames stand in for it
    chunk_frames: int = (
        0  # if not 0, each sequence goes on from the one before, so many frames later
    )


class Piece(NamedTuple):
    """Some output frames of an utterance, and where they and their input stand in a batch."""

    utterance: UtteranceIo
    first_output: int
    outputs: int
    first_input: int  # may lie outside the utterance, whose edge frames then repeat
    inputs: int
    ivector: FloatArray | None
    sequence: int = 0
    output_row: int = 0
    input_row: int = 0


class PieceBatch(NamedTuple):
    shape: BatchShape
    pieces: list[Piece]


class Batcher(Protocol):
    """Cuts utterances into batches. It may hold pieces back, up to a bound, to fill a batch."""

    def add(self, utterance: UtteranceIo) -> Iterator[PieceBatch]: ...

    def flush(self) -> Iterator[PieceBatch]: ...


def copy_clamped(out: FloatArray, features: FloatArray, first: int) -> None:
    """Fill `out` with the frames from `first` on, repeating the edge frames beyond the ends."""
    start = min(max(-first, 0), len(out))
    end = max(min(len(features) - first, len(out)), start)
    if start:
        out[:start] = features[0]
    out[start:end] = features[first + start : first + end]
    if end < len(out):
        out[end:] = features[-1]
