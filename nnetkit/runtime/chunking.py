"""Jobs for networks whose answer depends on the chunking: Kaldi's chunks, run in batches."""

from __future__ import annotations

from collections.abc import Iterator

from nnetkit.base.records import NamedTuple
from nnetkit.runtime.jobs import Job, Piece, Shape, Utterance
from nnetkit.runtime.joining import Joiner

_BATCHES_HELD = 6  # a batch that is not full runs once this many batches' chunks came after it


class Chunking(NamedTuple):
    outputs: int  # of a full chunk
    subsampling: int
    left: int
    right: int
    first_left: int  # the context of an utterance's first chunk
    last_right: int


class Chunker:
    """With `paddable`, frames after a chunk cannot change it, so a short one joins any batch.

    With `fixed`, every job has the full length and number of sequences. A `joiner` takes the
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
        self._queues: dict[tuple[int, int, int], list[Piece]] = {}  # the oldest first
        self._opened_at: dict[tuple[int, int, int], int] = {}
        self._count = 0

    def add(self, utterance: Utterance) -> Iterator[Job]:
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
                yield from self._enqueue((left, right, 0 if self._paddable else count), piece)
            yield from self._release(self._count - _BATCHES_HELD * self._sequences)

    def flush(self) -> Iterator[Job]:
        yield from self._release(self._count + 1)

    def _enqueue(self, key: tuple[int, int, int], piece: Piece) -> Iterator[Job]:
        if key not in self._queues:
            self._queues[key], self._opened_at[key] = [], self._count
        queue = self._queues[key]
        queue.append(piece._replace(sequence=len(queue)))
        if len(queue) == self._sequences:
            yield self._job(key)

    def _release(self, before: int) -> Iterator[Job]:
        """Run what has waited since chunk `before`, as it holds back all the output after it."""
        for key in [key for key in self._queues if self._opened_at[key] < before]:
            yield self._job(key)
        if self._joiner:
            yield from self._joiner.release(before)

    def _job(self, key: tuple[int, int, int]) -> Job:
        pieces = self._queues.pop(key)
        left, right, outputs = key
        sequences, step = self._sequences, self._chunking.subsampling
        if self._fixed:
            outputs = self._chunking.outputs
        else:
            sequences = _halved(sequences, len(pieces))
            outputs = outputs or _halved(self._chunking.outputs, max(p.outputs for p in pieces))
        inputs = range(-left, (outputs - 1) * step + right + 1)
        shape = Shape(inputs, range(0, outputs * step, step), sequences)
        return Job(shape, [piece._replace(inputs=len(inputs)) for piece in pieces])


def _halved(size: int, needed: int) -> int:
    """The size, halved for as long as what is needed fits."""
    while size > 1 and -(-size // 2) >= needed:
        size = -(-size // 2)
    return size
