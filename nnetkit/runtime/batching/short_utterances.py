"""Batches for many short utterances, where joining them would spend most of its work on padding."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from nnetkit.runtime.batching.joining import Joiner, rounded_up
from nnetkit.runtime.batching.pieces import BatchShape, Piece, PieceBatch
from nnetkit.runtime.batching.waiting import WaitingLines
from nnetkit.runtime.utterance import UtteranceIo

_CONTEXTS_IN_SHORT = 4  # an utterance is short up to this many times the network's context
_BATCHES_HELD = 10
_WORK_WORTH_COMPILING = 3e10  # frames times parameters, by which a shape has repaid its compiling


class ShortBatcher:
    """Runs short utterances of about one length side by side, and gives all others to `joiner`."""

    def __init__(
        self, joiner: Joiner, context: int, step: int, output_dim: int, frames: int, parameters: int
    ) -> None:
        self._joiner, self._step, self._output_dim = joiner, step, output_dim
        self._longest, self._batch_frames = _CONTEXTS_IN_SHORT * context, frames
        self._frames_worth_compiling = _WORK_WORTH_COMPILING / max(parameters, 1)
        self._lines: WaitingLines[int, UtteranceIo] = WaitingLines()
        self._frames_seen: Counter[int] = Counter()
        self._frames = 0  # times are counted in frames added

    def _outputs(self, utterance: UtteranceIo) -> int:
        return -(-len(utterance.features) // self._step)

    def add(self, utterance: UtteranceIo) -> Iterator[PieceBatch]:
        frames, size = len(utterance.features), rounded_up(self._outputs(utterance), 8)
        self._frames += frames
        if frames <= self._longest:
            self._frames_seen[size] += frames
        if frames > self._longest or self._frames_seen[size] < self._frames_worth_compiling:
            yield from self._joiner.add(utterance, self._frames)
        else:
            utterance.expect(self._outputs(utterance), self._output_dim)
            count = self._lines.join(size, utterance, self._frames)
            if count * size * self._step >= self._batch_frames:
                yield self._batch(self._lines.take(size))
        yield from self._release(self._frames - _BATCHES_HELD * self._batch_frames)

    def flush(self) -> Iterator[PieceBatch]:
        yield from self._release(self._frames + 1)

    def _release(self, before: int) -> Iterator[PieceBatch]:
        for _, utterances in self._lines.overdue(before):
            for utterance in utterances:
                yield from self._joiner.add(utterance, self._frames)
        yield from self._joiner.release(before)

    def _batch(self, utterances: list[UtteranceIo]) -> PieceBatch:
        frames = max(each.missing for each in utterances) * self._step
        pieces = [
            Piece(each, 0, each.missing, 0, frames, each.ivector_at(0), sequence)
            for sequence, each in enumerate(utterances)
        ]
        return PieceBatch(
            BatchShape(range(frames), range(0, frames, self._step), len(pieces), True), pieces
        )
