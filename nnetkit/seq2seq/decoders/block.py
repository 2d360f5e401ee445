"""A decoder's block, in which one step is described."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.loops import LoopState
from nnetkit.seq2seq.graph.nodes import OPEN, Level, Placeholder
from nnetkit.seq2seq.variables import Variable, as_variable

open_block: ContextVar[Block | None] = ContextVar("open_block", default=None)


@dataclass(frozen=True)
class StepIndex:
    """The number of a block's step, from 0, plus an offset."""

    block: Block
    offset: int = 0

    def __add__(self, offset: int) -> StepIndex:
        return StepIndex(self.block, self.offset + operator.index(offset))

    def __sub__(self, offset: int) -> StepIndex:
        return self + -offset

    __radd__ = __add__


class Block:
    """What cells and tensor arrays know of a decoder. They add their states to its step."""

    BEFORE_DECODER, IN_DECODER, AFTER_DECODER = 0, 1, 2

    def __init__(self, name: str) -> None:
        self.name, self.status = name, self.BEFORE_DECODER
        self.at_end: list[Callable[[], None]] = []  # called when the step is complete
        self._states: list[LoopState] = []

    @property
    def in_block(self) -> bool:
        return self.status == self.IN_DECODER

    @contextmanager
    def block(self) -> Iterator[None]:
        """The statements in it describe one step. It can be used once."""
        if self.status != self.BEFORE_DECODER:
            raise SequenceError(f"the block of {self.name} can only be used once")
        if open_block.get():
            raise SequenceError(f"the block of {self.name} cannot lie inside another")
        self.status = self.IN_DECODER
        token = open_block.set(self)
        try:
            yield
            for action in self.at_end:
                action()
            self._close()
        finally:
            self.status = self.AFTER_DECODER
            open_block.reset(token)
            self._release()

    def _close(self) -> None:
        """Called when the block ends without an error."""
        raise NotImplementedError

    def _release(self) -> None:
        """Called when the block ends in any way."""

    def require_block(self, call: str) -> None:
        if not self.in_block:
            raise SequenceError(f"{call} works only inside the block of {self.name}")

    def _require_after(self) -> None:
        if self.status != self.AFTER_DECODER:
            raise SequenceError(f"{self.name} can only be called after its block has ended")

    @property
    def step_index(self) -> StepIndex:
        """An index for tensor arrays that moves on with each step."""
        self.require_block("step_index")
        return StepIndex(self)

    def first_step_input(self, call: str) -> Variable:
        """The sequence whose lengths are the numbers of steps. `call` is what needs it."""
        raise SequenceError(f"{call} needs a known number of steps, which {self.name} has not")

    def record(self, variable: Variable, receive: Callable[[Variable], None]) -> None:
        """When the block ends, give `receive` the sequence of the variable's values, if any."""

    def new_state(self, first: Any, need_reorder: bool = False) -> LoopState:
        first = as_variable(first)
        if first.level is not Level.SAMPLE or first.dim == OPEN:
            raise SequenceError(f"a state starts with one row for each sample, not with {first}")
        current = Variable(Placeholder("state"), (), first.dim, Level.STEP, self, first.dtype)
        self._states.append(LoopState(first, current, current))
        return self._states[-1]

    def carry(self, state: LoopState, following: Any, what: str) -> None:
        """Make `following` the state's value in the next step."""
        following = self.step_value(following, what)
        if following.dim != state.current.dim:
            raise SequenceError(f"{what} has dim {state.current.dim}, but is set to {following}")
        state.following = following

    def step_value(self, given: Any, what: str) -> Variable:
        variable = as_variable(given)
        if variable.level is Level.SEQUENCE or variable.block not in (None, self):
            raise SequenceError(f"{what} must be a value of this block's step, not {variable}")
        return variable
