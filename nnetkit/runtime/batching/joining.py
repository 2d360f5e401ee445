"""Batches for networks of plain finite context: utterances run end to end in a few fixed shapes."""

from __future__ import annotations

from collections.abc import Iterator

from nnetkit.base.arrays import FloatArray
from nnetkit.runtime.batching.pieces import BatchShape, Piece, PieceBatch
from nnetkit.runtime.sizes import rounded_up
from nnetkit.runtime.utterance import UtteranceIo

_FEWEST_OUTPUTS = 16


class Joiner:
    """Lays utterances end to end in one sequence of up to `capacity` outputs.

    Each utterance is padded by its context, and nobody wants the outputs between two. Without
    `padded`, an utterance brings its own context, and has that many fewer outputs. With `fixed`,
    every batch has `capacity` outputs, even the last.

    Utterances start and are cut only at multiples of `alignment` outputs. So a frame's place in
    the batch and in its utterance are the same modulo that, as FramePairing needs.
    """

    def __init__(
        self,
        context: tuple[int, int],
        subsampling: int,
        capacity: int,
        output_dim: int,
        alignment: int = 1,
        fixed: bool = False,
        padded: bool = True,
    ) -> None:
        self._left, self._right = context
        self._step, self._output_dim = subsampling, output_dim
        self._alignment, self._fixed, self._padded = alignment, fixed, padded
        self._usable = max(capacity - capacity % alignment, alignment)
        self._capacity = capacity if fixed else self._usable
        self._pieces: list[Piece] = []
        self._opened_at = 0  # the caller's `now` when the first of them came
        self._has_filled = False  # whether a full batch has run, so that its plan is loaded

    def _input_frames(self, outputs: int) -> int:
        return self._left + (outputs - 1) * self._step + self._right + 1

    def _next_row(self) -> int:
        """The output row at which the next piece can start."""
        if not self._pieces:
            return 0
        last, unit = self._pieces[-1], self._alignment
        return -(-(last.input_row + last.inputs) // (unit * self._step)) * unit

    def add(self, utterance: UtteranceIo, now: int = 0) -> Iterator[PieceBatch]:
        step, frames = self._step, len(utterance.features)
        if not self._padded:
            frames -= self._left + self._right
        total = -(-frames // step)
        utterance.expect(total, self._output_dim)
        yield from self.add_outputs(utterance, range(total), utterance.ivector_at(0), now)

    def add_outputs(
        self, utterance: UtteranceIo, outputs: range, ivector: FloatArray | None, now: int
    ) -> Iterator[PieceBatch]:
        """Add some of an utterance's output frames, and yield the batches that this fills."""
        first_frame = -self._left if self._padded else 0
        done = outputs.start
        while done < outputs.stop:
            if not self._pieces:
                self._opened_at = now
            row = self._next_row()
            count = min(outputs.stop - done, self._usable - row)
            piece = Piece(
                utterance,
                first_output=done,
                outputs=count,
                first_input=first_frame + done * self._step,
                inputs=self._input_frames(count),
                ivector=ivector,
                output_row=row,
                input_row=row * self._step,
            )
            self._pieces.append(piece)
            done += count
            if self._next_row() >= self._usable:
                self._has_filled = True
                yield self._batch(self._capacity)

    def release(self, before: int) -> Iterator[PieceBatch]:
        """Run what is held, if it has waited since earlier than `before`."""
        if self._opened_at < before:
            yield from self.flush()

    def flush(self) -> Iterator[PieceBatch]:
        if self._pieces:
            last = self._pieces[-1]
            fitting = rounded_up(max(last.output_row + last.outputs, _FEWEST_OUTPUTS), 4)
            # Products leave out the rows that nobody wants, so those cost less than another plan.
            is_full_size = self._fixed or (self._has_filled and 8 * fitting >= self._capacity)
            yield self._batch(self._capacity if is_full_size else min(fitting, self._capacity))

    def _batch(self, outputs: int) -> PieceBatch:
        pieces, self._pieces = self._pieces, []
        inputs = range(-self._left, self._input_frames(outputs) - self._left)
        return PieceBatch(BatchShape(inputs, range(0, outputs * self._step, self._step)), pieces)
