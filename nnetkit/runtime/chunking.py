"""Jobs for networks whose answer depends on the chunking: Kaldi's chunks, run in batches."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nnetkit.runtime.jobs import Job, Piece, Shape, Utterance

_BATCHES_HELD = 4  # a batch that is not full runs once this many batches' chunks came after it


class Chunking(NamedTuple):
    outputs: int  # of a full chunk
    subsampling: int
    left: int
    right: int
    first_left: int  # the context of an utterance's first chunk
    last_right: int


class Chunker:
    """With `paddable`, frames after a chunk cannot change it, so a short one joins any batch.

    With `fixed`, every job has the full length and number of sequences.
    """

    def __init__(
        self,
        chunking: Chunking,
        sequences: int,
        output_dim: int,
        paddable: bool,
        fixed: bool = False,
    ) -> None:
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
            key = (left, right, 0 if self._paddable else count)
            if key not in self._queues:
                self._queues[key], self._opened_at[key] = [], self._count
            queue = self._queues[key]
            queue.append(
                Piece(utterance, first, count, first * step - left, 0, ivector, len(queue))
            )
            self._count += 1
            if len(queue) == self._sequences:
                yield self._job(key)
            oldest = next(iter(self._queues), None)
            if oldest and self._count - self._opened_at[oldest] > _BATCHES_HELD * self._sequences:
                yield self._job(oldest)

    def flush(self) -> Iterator[Job]:
        while self._queues:
            yield self._job(next(iter(self._queues)))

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
