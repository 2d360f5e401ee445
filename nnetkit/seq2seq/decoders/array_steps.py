"""The slots of a tensor array, and what its reads and writes mean inside a loop.

They become states and step inputs of the loop, so gradients need nothing of their own.
"""

from __future__ import annotations

from functools import partial
from itertools import count, takewhile
from typing import Any

import numpy as np

from nnetkit.seq2seq.decoders.block import Block, StepIndex
from nnetkit.seq2seq.errors import ArrayIndexError, SequenceError
from nnetkit.seq2seq.graph.loops import LoopState, StepInput
from nnetkit.seq2seq.graph.nodes import Level, SeqNode
from nnetkit.seq2seq.sequences import from_lengths, from_steps, step_at
from nnetkit.seq2seq.variables import Variable


class Slots:
    """An array's contents. Once a decoder has written at its step_index, the later slots are the
    rows of one sequence: `tail` is the first of those slots, and that sequence.
    """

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
        return from_lengths(sequence, lambda steps: np.maximum(start + steps, size))

    def set_tail(self, start: int, sequence: Variable) -> None:
        self.items = {index: item for index, item in self.items.items() if index < start}
        self.tail = start, sequence


def _can_be_state(item: Any) -> bool:
    if isinstance(item, Variable):
        return item.level is Level.SAMPLE and bool(item.dim)
    return bool(item.ndim == 2 and item.size)


class ArrayInBlock:
    """In a `lasting` array, a step finds what the steps before it wrote."""

    def __init__(self, slots: Slots, block: Block, lasting: bool) -> None:
        self.block = block
        self._slots, self._lasting = slots, lasting
        self._fixed_writes: dict[int, Any] = {}  # in this step, at fixed indexes
        self._fixed_reads: dict[int, LoopState] = {}  # fixed slots that were read before any write
        self._step_write: tuple[int, Variable] | None = None  # the write at step_index + offset
        self._step_reads: dict[int, LoopState] = {}  # reads at step_index + offset, by offset
        block.at_end.append(self._finish)

    def write(self, index: int | StepIndex, item: Any) -> None:
        if isinstance(index, int):
            self._slots.write(index, item)
            self._fixed_writes[index] = item
        elif index.offset < 0 or (self._step_write and self._step_write[0] != index.offset):
            raise ArrayIndexError("steps write an array at one offset from step_index, 0 or more")
        else:
            self._step_write = index.offset, self.block.step_value(item, "what a step writes")

    def read(self, index: int | StepIndex) -> Any:
        if isinstance(index, StepIndex):
            if self._step_write and self._step_write[0] == index.offset:
                return self._step_write[1]
            return self._state_at(index.offset).current
        item = self._slots.read(index)
        if index in self._fixed_writes or not (self._lasting and _can_be_state(item)):
            return item
        if index not in self._fixed_reads:
            self._fixed_reads[index] = self.block.new_state(item)
        return self._fixed_reads[index].current

    def length(self) -> Any:
        if self._step_write:
            raise SequenceError("this array grows with each step; take its length after the block")
        return self._slots.length()

    def _state_at(self, offset: int) -> LoopState:
        if offset < 0:
            raise ArrayIndexError(f"at the first step, step_index - {-offset} is before slot 0")
        if offset not in self._step_reads:
            self._step_reads[offset] = self.block.new_state(self._slots.read(offset))
        return self._step_reads[offset]

    def _finish(self) -> None:
        """Now that all reads and writes of the step are known, connect them."""
        uses_step_index = self._step_reads or self._step_write
        last_read = max([*self._fixed_reads, *self._step_reads], default=-1)
        reads_ahead = self._step_write and last_read >= self._step_write[0]
        if reads_ahead or (self._fixed_writes and uses_step_index):
            raise ArrayIndexError(
                "a block that uses an array at step_index cannot also write it at a fixed index, "
                "or read ahead of what it writes"
            )
        for index, item in self._fixed_writes.items():
            if index in self._fixed_reads:
                self.block.carry(self._fixed_reads[index], item, f"slot {index}")
            if isinstance(item, Variable) and item.in_step:
                self.block.record(item, partial(self._keep_last, index))
        if self._step_write:
            self._make_delay_line(*self._step_write)
        else:
            for offset, state in self._step_reads.items():
                self._make_step_input(offset, state.current)

    def _keep_last(self, index: int, sequence: Variable) -> None:
        self._slots.write(index, step_at(sequence, -1))

    def _make_delay_line(self, write_offset: int, written: Variable) -> None:
        """What a step has at an offset, the next step finds at the offset before it."""
        self.block.record(written, partial(self._slots.set_tail, write_offset))
        following: SeqNode = written
        for offset in reversed(range(min(self._step_reads, default=write_offset), write_offset)):
            state = self._state_at(offset)
            self.block.carry(state, following, "a slot")
            following = state.current

    def _make_step_input(self, offset: int, node: SeqNode) -> None:
        """No step writes the array, so what was taken for a state is a step input."""
        slots, like = self._slots, self.block.first_step_input("reading an array at step_index")
        filled = [slots.items[n] for n in takewhile(slots.items.__contains__, count(offset))]
        if slots.tail and (filled or offset != slots.tail[0]):
            raise ArrayIndexError(f"an earlier block's steps start at slot {slots.tail[0]}")
        node.origin = StepInput(slots.tail[1] if slots.tail else from_steps(filled, like))
