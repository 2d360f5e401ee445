"""Batches for networks whose answer depends on the chunking: Kaldi's chunks, side by side."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import on_device
from nnetkit.runtime.batching.joining import Joiner
from nnetkit.runtime.batching.pieces import BatchShape, Piece, PieceBatch
from nnetkit.runtime.batching.waiting import WaitingLines
from nnetkit.runtime.utterance import UtteranceIo

_BATCHES_HELD = 6  # a batch that is not full runs once this many batches' chunks came after it
_LEAST_FILL = 4  # with fewer rows than one in so many, a batch would wait for its weights


class Chunking(NamedTuple):
    """How utterances are cut. Contexts count input frames."""

    outputs: int  # of a full chunk
    subsampling: int
    left: int
    right: int
    first_left: int  # the left context of an utterance's first chunk
    last_right: int  # the right context of its last chunk


class _ChunkKind(NamedTuple):
    """What the chunks of one batch have in common."""

    left: int
    right: int
    outputs: int | None  # None for any number, if short chunks may be padded


class _Stretch(NamedTuple):
    """Output frames of an utterance that take one i-vector."""

    outputs: range
    ivector: FloatArray | None


class Chunker:
    """Gathers up to `sequences` chunks, from any utterances, in a batch.

    With `paddable`, frames after a chunk cannot change it, so a short one joins any batch.
    With `fixed`, a batch has the full length and number of sequences, unless its chunks are short
    and cannot be padded.

    A network of finite context has a `joiner`. That takes runs of chunks with the same i-vector,
    which need their context only once, and chunks so short that they cost less end to end than
    padded. With `free_padding` the back end leaves out the rows that nobody wants, so those are
    only the utterances that would leave a batch nearly empty.

    With `share_overlap`, a plan may take the end of a chunk's input from the start of the next
    sequence. Where that is not the utterance's next chunk, a sequence without outputs stands in.
    """

    def __init__(
        self,
        chunking: Chunking,
        sequences: int,
        output_dim: int,
        paddable: bool,
        fixed: bool = False,
        joiner: Joiner | None = None,
        share_overlap: bool = False,
        free_padding: bool = False,
    ) -> None:
        self._chunking, self._sequences, self._output_dim = chunking, sequences, output_dim
        self._paddable, self._fixed, self._joiner = paddable, fixed, joiner
        self._share_overlap, self._free_padding = share_overlap, free_padding
        self._filled: set[_ChunkKind] = set()  # the kinds that have had a full batch
        self._lines: WaitingLines[_ChunkKind, Piece] = WaitingLines()
        self._chunks_seen = 0  # the clock by which chunks wait

    def add(self, utterance: UtteranceIo) -> Iterator[PieceBatch]:
        chunking = self._chunking
        step = chunking.subsampling
        total = -(-len(utterance.features) // step)
        utterance.expect(total, self._output_dim)
        for outputs, ivector in self._stretches(utterance, total):
            left = chunking.left if outputs.start else chunking.first_left
            right = chunking.right if outputs.stop < total else chunking.last_right
            self._chunks_seen += -(-len(outputs) // chunking.outputs)
            now = self._chunks_seen
            if self._joiner and self._is_better_joined(len(outputs), total, left + right):
                yield from self._joiner.add_outputs(utterance, outputs, ivector, now)
            else:
                first, count = outputs.start, len(outputs)
                piece = Piece(utterance, first, count, first * step - left, 0, ivector)
                kind = _ChunkKind(left, right, None if self._paddable else count)
                yield from self._join(kind, piece)
            yield from self._release(now - _BATCHES_HELD * self._sequences)

    def _stretches(self, utterance: UtteranceIo, total: int) -> list[_Stretch]:
        """The chunks. Where a joiner can take them, neighbours with the same i-vector are one."""
        full, step = self._chunking.outputs, self._chunking.subsampling
        stretches: list[_Stretch] = []
        for first in range(0, total, full):
            count = min(full, total - first)
            ivector = utterance.ivector_at(first * step + (count - 1) * step // 2)
            start = first
            if self._joiner and stretches and _is_same(ivector, stretches[-1].ivector):
                start = stretches.pop().outputs.start
            stretches.append(_Stretch(range(start, first + count), ivector))
        return stretches

    def _is_better_joined(self, outputs: int, of_utterance: int, context: int) -> bool:
        full = self._chunking.outputs
        if outputs > full:
            return True
        if self._free_padding and of_utterance * _LEAST_FILL >= full:
            return False
        return (full - outputs) * self._chunking.subsampling > context

    def _join(self, kind: _ChunkKind, piece: Piece) -> Iterator[PieceBatch]:
        if self._lines.join(kind, piece, self._chunks_seen) == self._sequences:
            self._filled.add(kind)
            yield self._batch(kind, self._lines.take(kind))
        elif not self._is_followed_in_line(piece) and (stand_in := self._stand_in(kind, piece)):
            yield from self._join(kind, stand_in)

    def _is_followed_in_line(self, piece: Piece) -> bool:
        """Whether the utterance has a next chunk, and that is of the same kind."""
        chunking = self._chunking
        total = -(-len(piece.utterance.features) // chunking.subsampling)
        later = total - piece.first_output - piece.outputs
        last_is_alike = chunking.last_right == chunking.right and self._paddable
        return later > (0 if last_is_alike else chunking.outputs)

    def _chunk_frames(self, kind: _ChunkKind) -> int:
        """The frames from one sequence to the next if they share their overlap, and else 0."""
        chunking = self._chunking
        in_the_middle = (kind.left, kind.right) == (chunking.left, chunking.right)
        is_full = kind.outputs in (None, chunking.outputs)
        shares = self._share_overlap and in_the_middle and is_full
        return chunking.outputs * chunking.subsampling if shares else 0

    def _stand_in(self, kind: _ChunkKind, piece: Piece) -> Piece | None:
        """The frames that follow a piece, if its input reaches into those of the next sequence."""
        frames = self._chunk_frames(kind)
        last_input = (piece.outputs - 1) * self._chunking.subsampling + kind.right
        if not (frames and piece.outputs and last_input >= frames - kind.left):
            return None
        return piece._replace(outputs=0, first_input=piece.first_input + frames)

    def flush(self) -> Iterator[PieceBatch]:
        yield from self._release(self._chunks_seen + 1)

    def _release(self, before: int) -> Iterator[PieceBatch]:
        for kind, pieces in self._lines.overdue(before):
            yield self._batch(kind, pieces)
        if self._joiner:
            yield from self._joiner.release(before)

    def _batch(self, kind: _ChunkKind, pieces: list[Piece]) -> PieceBatch:
        full, step = self._chunking.outputs, self._chunking.subsampling
        has_full_plan = self._free_padding and kind in self._filled  # cheaper than one more plan
        if (self._fixed or has_full_plan) and kind.outputs in (None, full):
            sequences, outputs = self._sequences, full
        else:
            sequences = _halved(self._sequences, len(pieces))
            if len(pieces) < sequences and (stand_in := self._stand_in(kind, pieces[-1])):
                pieces.append(stand_in)
            outputs = kind.outputs or _halved(full, max(piece.outputs for piece in pieces))
        inputs = range(-kind.left, (outputs - 1) * step + kind.right + 1)
        shape = BatchShape(
            inputs, range(0, outputs * step, step), sequences, chunk_frames=self._chunk_frames(kind)
        )
        placed = [each._replace(inputs=len(inputs), sequence=n) for n, each in enumerate(pieces)]
        return PieceBatch(shape, placed)


def _is_same(a: FloatArray | None, b: FloatArray | None) -> bool:
    """I-vectors on a GPU are not compared, since that would wait for it."""
    return a is not None and b is not None and not on_device(a) and a.tobytes() == b.tobytes()


def _halved(size: int, needed: int) -> int:
    """The size, halved for as long as what is needed fits."""
    while size > 1 and -(-size // 2) >= needed:
        size = -(-size // 2)
    return size
