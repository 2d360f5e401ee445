"""Batches for many short utterances, where joining them would spend most of its work on padding."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from nnetkit.runtime.batching.joining import Joiner
from nnetkit.runtime.batching.pieces import BatchShape, Piece, PieceBatch
from nnetkit.runtime.batching.waiting import WaitingLines
from nnetkit.runtime.sizes import rounded_up
from nnetkit.runtime.utterance import UtteranceIo

_CONTEXTS_IN_SHORT = 4  # an utterance is short up to this many times the network's context
_BATCHES_HELD = 10  # a batch that is not full is given up after this many batches' frames
_WORK_WORTH_COMPILING = 3e10  # frames times parameters, by which a shape has repaid its compiling


class ShortBatcher:
    """Runs short utterances of about one length side by side, and gives all others to `joiner`.

    `context` is the network's left and right context together, `frames` the size of a batch, and
    `parameters` the size of the network.
    """

    def __init__(
        self, joiner: Joiner, context: int, step: int, output_dim: int, frames: int, parameters: int
    ) -> None:
        self._joiner, self._step, self._output_dim = joiner, step, output_dim
        self._longest, self._batch_frames = _CONTEXTS_IN_SHORT * context, frames
        self._frames_worth_compiling = _WORK_WORTH_COMPILING / max(parameters, 1)
        self._lines: WaitingLines[int, UtteranceIo] = WaitingLines()  # by rounded length
        self._frames_by_length: Counter[int] = Counter()
        self._frames_seen = 0  # the clock by which utterances wait

    def add(self, utterance: UtteranceIo) -> Iterator[PieceBatch]:
        frames = len(utterance.features)
        outputs = -(-frames // self._step)
        length = rounded_up(outputs, 8)
        self._frames_seen += frames
        is_short = frames <= self._longest
        if is_short:
            self._frames_by_length[length] += frames
        if is_short and self._frames_by_length[length] >= self._frames_worth_compiling:
            utterance.expect(outputs, self._output_dim)
            count = self._lines.join(length, utterance, self._frames_seen)
            if count * length * self._step >= self._batch_frames:
                yield self._batch(self._lines.take(length))
        else:
            yield from self._joiner.add(utterance, self._frames_seen)
        yield from self._release(self._frames_seen - _BATCHES_HELD * self._batch_frames)

    def flush(self) -> Iterator[PieceBatch]:
        yield from self._release(self._frames_seen + 1)

    def _release(self, before: int) -> Iterator[PieceBatch]:
        """A batch that has not filled up would need a shape of its own, so it is joined instead."""
        for _, utterances in self._lines.overdue(before):
            for utterance in utterances:
                yield from self._joiner.add(utterance, self._frames_seen)
        yield from self._joiner.release(before)

    def _batch(self, utterances: list[UtteranceIo]) -> PieceBatch:
        frames = max(each.missing for each in utterances) * self._step
        pieces = [
            Piece(
                each,
                first_output=0,
                outputs=each.missing,
                first_input=0,
                inputs=frames,
                ivector=each.ivector_at(0),
                sequence=sequence,
            )
            for sequence, each in enumerate(utterances)
        ]
        shape = BatchShape(
            range(frames), range(0, frames, self._step), len(pieces), pads_itself=True
        )
        return PieceBatch(shape, pieces)
