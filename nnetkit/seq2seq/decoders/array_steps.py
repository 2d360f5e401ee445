"""The slots of a tensor array, and what its reads and writes mean inside a loop.

They become states and step inputs of the loop, so gradients need nothing of their own.
"""

from __future__ import annotations

from functools import partial
from itertools import count, takewhile
from typing import Any

import numpy as np

from nnetkit.seq2seq.decoders.block import Decoder, StepIndex
from nnetkit.seq2seq.errors import ArrayIndexError, SequenceError
from nnetkit.seq2seq.graph.loops import State, is_step
from nnetkit.seq2seq.graph.sequences import measure, step_at, unstack
from nnetkit.seq2seq.graph.variables import Level, Op, Variable


class Slots:
    """`tail` is (a slot, the sequence that a decoder's steps wrote from that slot on)."""

    def __init__(self) -> None:
        self.items: dict[int, Any] = {}
        self.tail: tuple[int, Variable] | None = None
        self._size = 0

    def write(self, index: int, item: Any) -> None:
        self.items[index] = item
        self._size = max(self._size, index + 1)

    def read(self, index: int) -> Any:
        if index in self.items:
            item = self.items[index]
            return item if isinstance(item, Variable) else item.copy()
        if self.tail and index >= self.tail[0]:
            return step_at(self.tail[1], index - self.tail[0])
        if index < self._size:
            raise ArrayIndexError(f"slot {index} of the array is empty: it was never written")
        raise ArrayIndexError(f"slot {index} is past the end of an array of length {self._size}")

    def length(self) -> Any:
        if self.tail is None:
            return np.array([self._size], np.int64)
        (start, sequence), size = self.tail, self._size
        return measure(sequence, 1, lambda v: np.maximum(v.lengths + start, size)[:, None], "int64")

    def set_tail(self, start: int, sequence: Variable) -> None:
        self.items = {index: item for index, item in self.items.items() if index < start}
        self.tail = start, sequence


def _can_be_state(item: Any) -> bool:
    if isinstance(item, Variable):
        return item.level is Level.SAMPLE and bool(item.dim)
    return bool(item.ndim == 2 and item.size)


class ArrayInBlock:
    """In a `lasting` array, a step finds what the steps before it wrote."""

    def __init__(self, slots: Slots, decoder: Decoder, lasting: bool) -> None:
        self.decoder = decoder
        self._slots, self._lasting = slots, lasting
        self._written: dict[int, Any] = {}  # in this step, at fixed indexes
        self._carried: dict[int, State] = {}  # fixed slots that were read before any write
        self._running: tuple[int, Variable] | None = None  # the write at step_index + offset
        self._behind: dict[int, State] = {}  # reads at step_index + offset, by offset
        decoder.at_end.append(self._finish)

    def write(self, index: int | StepIndex, item: Any) -> None:
        if isinstance(index, int):
            self._slots.write(index, item)
            self._written[index] = item
        elif index.offset < 0 or (self._running and self._running[0] != index.offset):
            raise ArrayIndexError("steps write an array at one offset from step_index, 0 or more")
        else:
            self._running = index.offset, self.decoder.of_step(item, "what a step writes")

    def read(self, index: int | StepIndex) -> Any:
        if isinstance(index, StepIndex):
            if self._running and self._running[0] == index.offset:
                return self._running[1]
            return self._delayed(index.offset).current
        item = self._slots.read(index)
        if index in self._written or not (self._lasting and _can_be_state(item)):
            return item
        if index not in self._carried:
            self._carried[index] = self.decoder.new_state(item)
        return self._carried[index].current

    def length(self) -> Any:
        if self._running:
            raise SequenceError("this array grows with each step; take its length after the block")
        return self._slots.length()

    def _delayed(self, offset: int) -> State:
        if offset < 0:
            raise ArrayIndexError(f"at the first step, step_index - {-offset} is before slot 0")
        if offset not in self._behind:
            self._behind[offset] = self.decoder.new_state(self._slots.read(offset))
        return self._behind[offset]

    def _finish(self) -> None:
        decoder, slots = self.decoder, self._slots
        start = self._running[0] if self._running else None
        if (self._written and (self._behind or self._running)) or (
            start is not None and max([*self._carried, *self._behind], default=-1) >= start
        ):
            raise ArrayIndexError(
                "a block that uses an array at step_index cannot also write it at a fixed index, "
                "or read ahead of what it writes"
            )
        for index, item in self._written.items():
            if index in self._carried:
                decoder.carry(self._carried[index], item, f"slot {index}")
            if isinstance(item, Variable) and is_step(item):
                decoder.trace(item, partial(self._keep_last, index))
        if self._running:
            start, following = self._running
            decoder.trace(following, partial(slots.set_tail, start))
            for offset in range(start - 1, min(self._behind, default=start) - 1, -1):
                decoder.carry(self._delayed(offset), following, "a slot")
                following = self._behind[offset].current
        else:
            for offset, state in self._behind.items():
                self._read_along(offset, state.current)

    def _keep_last(self, index: int, sequence: Variable) -> None:
        self._slots.write(index, step_at(sequence, -1))

    def _read_along(self, offset: int, variable: Variable) -> None:
        """No step writes the array, so what was taken for a state is a step input."""
        slots, pace = self._slots, self.decoder.pace("reading an array at step_index")
        filled = [slots.items[n] for n in takewhile(slots.items.__contains__, count(offset))]
        if slots.tail and (filled or offset != slots.tail[0]):
            raise ArrayIndexError(f"an earlier block's steps start at slot {slots.tail[0]}")
        variable.op = Op.STEP_INPUT
        variable.detail = slots.tail[1] if slots.tail else unstack(filled, pace)
