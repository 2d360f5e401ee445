"""A cell: named inputs, named states, and the function that takes the states one step on."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike

from nnetkit.base.errors import quoted, suggestion
from nnetkit.seq2seq.decoders.block import Block
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.loops import LoopState
from nnetkit.seq2seq.graph.nodes import SeqNode
from nnetkit.seq2seq.sequences import fill_like
from nnetkit.seq2seq.variables import as_variable

Updater = Callable[["StateCell"], Any]


class InitState:
    """A state's first value: `init`, or else `value` in `shape` for each sample of `init_boot`.

    A leading -1 in `shape` stands for the batch. Rows always stay with their samples here, so
    `need_reorder` only demands, as in Paddle, that `step_input` comes before the state's use.
    """

    def __init__(
        self,
        init: Any = None,
        shape: Sequence[int] | int | None = None,
        value: float = 0.0,
        init_boot: Any = None,
        need_reorder: bool = False,
        dtype: DTypeLike = "float32",
    ) -> None:
        self._need_reorder = need_reorder
        if init is not None:
            self._value = init
            return
        if init_boot is None:
            raise SequenceError("InitState needs init, or init_boot to take the batch size from")
        sizes = [shape] if isinstance(shape, int) else list(shape or ())
        sizes = sizes[1:] if len(sizes) > 1 else sizes
        if not sizes or min(sizes) < 1:
            raise SequenceError(
                f"InitState without init needs a shape such as [-1, 8], not {shape}"
            )
        self._value = fill_like(init_boot, math.prod(sizes), value, dtype)

    @property
    def value(self) -> Any:
        return self._value

    @property
    def need_reorder(self) -> bool:
        return self._need_reorder


class StateCell:
    """It belongs to one decoder at a time, from the decoder's making to the end of its block."""

    def __init__(
        self,
        inputs: Mapping[str, Any],
        states: Mapping[str, InitState],
        out_state: str,
        name: str | None = None,
    ) -> None:
        for key, state in states.items():
            if not isinstance(state, InitState):
                kind = type(state).__name__
                raise SequenceError(f"state {quoted(key)} must be an InitState, not {kind}")
        _check_known("state", out_state, states)
        self.name = name or "cell"
        self._given, self._initial, self._out_state = dict(inputs), dict(states), out_state
        self._updater: Updater | None = None
        self.release()

    @property
    def input_names(self) -> list[str]:
        return list(self._given)

    def claim(self, decoder: Block) -> None:
        if self._decoder is not None:
            raise SequenceError(
                f"{self.name} still belongs to {self._decoder.name}, until that one's block ends"
            )
        self._decoder: Block | None = decoder

    def release(self) -> None:
        self._decoder = None
        self._inputs = dict(self._given)
        self._states: dict[str, LoopState] = {}
        self._current: dict[str, SeqNode] = {}

    def _enter(self, call: str) -> Block:
        """The states come into being at their first use in a block."""
        decoder = self._decoder
        if decoder is None:
            raise SequenceError(f"{call} works only inside the block of a decoder of {self.name}")
        decoder.require_block(call)
        for name, initial in self._initial.items():
            if name not in self._states:
                self._states[name] = decoder.new_state(initial.value, initial.need_reorder)
                self._current.setdefault(name, self._states[name].current)
        return decoder

    def state_updater(self, updater: Updater) -> Updater:
        """A decorator for the function of the cell that sets its new states."""
        self._updater = updater
        return updater

    def compute_state(self, inputs: Mapping[str, Any]) -> None:
        self._enter("compute_state")
        for name in inputs:
            _check_known("input", name, self._inputs)
        if self._updater is None:
            raise SequenceError(f"{self.name} has no updater; decorate one with state_updater")
        self._inputs.update(inputs)
        self._updater(self)

    def get_input(self, input_name: str) -> Any:
        _check_known("input", input_name, self._inputs)
        if self._inputs[input_name] is None:
            raise SequenceError(f"input {quoted(input_name)} has no value; compute_state gives one")
        return self._inputs[input_name]

    def get_state(self, state_name: str) -> Any:
        """Outside a block, a state has its first value."""
        if self._decoder and self._decoder.in_block:
            self._enter("get_state")
        _check_known("state", state_name, {**self._initial, **self._current})
        if state_name in self._current:
            return self._current[state_name]
        return self._initial[state_name].value

    def set_state(self, state_name: str, state_value: Any) -> None:
        """For the rest of this step. A name that is not a state's is not carried further."""
        self._current[state_name] = as_variable(state_value)

    def update_states(self) -> None:
        """Hand the current states to the next step."""
        decoder = self._enter("update_states")
        for name, state in self._states.items():
            decoder.carry(state, self._current[name], f"state {quoted(name)}")

    def out_state(self) -> Any:
        return self.get_state(self._out_state)


def _check_known(kind: str, name: str, known: Mapping[str, Any]) -> None:
    if name not in known:
        hint = suggestion(str(name), known) or f"; it has {', '.join(known) or 'none'}"
        raise SequenceError(f"the cell has no {kind} {quoted(str(name))}{hint}")
