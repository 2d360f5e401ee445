"""Batches for networks whose answer depends on the chunking: Kaldi's chunks, run in batches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nnetkit.runtime.batching.joining import Joiner
from nnetkit.runtime.batching.pieces import BatchShape, Piece, PieceBatch
from nnetkit.runtime.batching.waiting import WaitingLines
from nnetkit.runtime.utterance import UtteranceIo

_BATCHES_HELD = 6  # a batch that is not full runs once this many batches' chunks came after it

_Kind = tuple[int, int, int]  # the left and right context, and the outputs or 0 for any number


class Chunking(NamedTuple):
    outputs: int  # of a full chunk
    subsampling: int
    left: int
    right: int
    first_left: int  # the context of an utterance's first chunk
    last_right: int


class Chunker:
    """With `paddable`, frames after a chunk cannot change it, so a short one joins any batch.

    With `fixed`, every batch has the full length and number of sequences. A `joiner` takes the
    chunks that are so short that they cost less in a row than padded.
    """

    def __init__(
        self,
        chunking: Chunking,
        sequences: int,
        output_dim: int,
        paddable: bool,
        fixed: bool = False,
        joiner: Joiner | None = None,
    ) -> None:
        self._joiner = joiner
        self._chunking, self._sequences, self._output_dim = chunking, sequences, output_dim
        self._paddable, self._fixed = paddable or fixed, fixed
        self._lines: WaitingLines[_Kind, Piece] = WaitingLines()
        self._count = 0  # times are counted in chunks

    def add(self, utterance: UtteranceIo) -> Iterator[PieceBatch]:
        full, step, *_ = chunking = self._chunking
        total = -(-len(utterance.features) // step)
        utterance.expect(total, self._output_dim)
        for first in range(0, total, full):
            count = min(full, total - first)
            left = chunking.left if first else chunking.first_left
            right = chunking.right if first + count < total else chunking.last_right
            ivector = utterance.ivector_at(first * step + (count - 1) * step // 2)
            self._count += 1
            if self._joiner and (full - count) * step > left + right:
                rest = range(first, total)
                yield from self._joiner.add_outputs(utterance, rest, ivector, self._count)
            else:
                piece = Piece(utterance, first, count, first * step - left, 0, ivector)
                kind = left, right, 0 if self._paddable else count
                if self._lines.join(kind, piece, self._count) == self._sequences:
                    yield self._batch(kind, self._lines.take(kind))
            yield from self._release(self._count - _BATCHES_HELD * self._sequences)

    def flush(self) -> Iterator[PieceBatch]:
        yield from self._release(self._count + 1)

    def _release(self, before: int) -> Iterator[PieceBatch]:
        for kind, pieces in self._lines.overdue(before):
            yield self._batch(kind, pieces)
        if self._joiner:
            yield from self._joiner.release(before)

    def _batch(self, kind: _Kind, pieces: list[Piece]) -> PieceBatch:
        left, right, outputs = kind
        sequences, step = self._sequences, self._chunking.subsampling
        if self._fixed:
            outputs = self._chunking.outputs
        else:
            sequences = _halved(sequences, len(pieces))
            outputs = outputs or _halved(self._chunking.outputs, max(p.outputs for p in pieces))
        inputs = range(-left, (outputs - 1) * step + right + 1)
        shape = BatchShape(inputs, range(0, outputs * step, step), sequences)
        placed = [each._replace(inputs=len(inputs), sequence=n) for n, each in enumerate(pieces)]
        return PieceBatch(shape, placed)


def _halved(size: int, needed: int) -> int:
    """The size, halved for as long as what is needed fits."""
    while size > 1 and -(-size // 2) >= needed:
        size = -(-size // 2)
    return size
