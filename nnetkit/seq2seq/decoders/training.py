"""The decoder whose inputs at all steps are known beforehand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from nnetkit.seq2seq.decoders.cell import StateCell
from nnetkit.seq2seq.decoders.decoder import CellDecoder
from nnetkit.seq2seq.decoders.hoisting import close_loop
from nnetkit.seq2seq.errors import OrderError, SequenceError
from nnetkit.seq2seq.graph.loops import LoopState, SequenceLoop, StepInput
from nnetkit.seq2seq.graph.nodes import Level, SeqNode
from nnetkit.seq2seq.variables import Variable, as_variable


class TrainingDecoder(CellDecoder):
    """Runs a cell along sequences of unequal lengths. Samples keep the caller's order."""

    type = 1

    def __init__(self, state_cell: StateCell, name: str | None = None) -> None:
        super().__init__(state_cell, name or "training-decoder")
        self._first_input: Variable | None = None
        self._outputs: list[Variable] = []
        self._results: list[SeqNode] = []
        self._recorded: list[tuple[Variable, Callable[[Variable], None]]] = []

    @property
    def dynamic_rnn(self) -> TrainingDecoder:
        """In Paddle a second object, with the same `step_input`, `static_input` and `output`."""
        return self

    def first_step_input(self, call: str) -> Variable:
        if self._first_input is None:
            raise OrderError(f"{call} must come after the first step_input of {self.name}")
        return self._first_input

    def step_input(self, x: Any) -> Variable:
        """The row of the sequence `x` at this step."""
        self.require_block("step_input")
        x = as_variable(x, True)
        self._first_input = self._first_input or x
        return Variable(StepInput(x), (), x.dim, Level.STEP, self, x.dtype)

    def static_input(self, x: Any) -> Variable:
        """`x` at every step: a row for each sample, or a sequence to attend to."""
        self.require_block("static_input")
        self.first_step_input("static_input")
        variable = as_variable(x, isinstance(x, list))
        if variable.in_step:
            raise SequenceError(f"a static input comes from outside the block, unlike {variable}")
        return variable

    def output(self, *outputs: Any) -> None:
        self.require_block("output")
        self._outputs += [self.step_value(each, "an output") for each in outputs]

    def record(self, variable: Variable, receive: Callable[[Variable], None]) -> None:
        self._recorded.append((variable, receive))

    def new_state(self, first: Any, need_reorder: bool = False) -> LoopState:
        if need_reorder:
            self.first_step_input("the first use of a state with need_reorder")
        return super().new_state(first)

    def _close(self) -> None:
        wanted = [*self._outputs, *(variable for variable, _ in self._recorded)]
        if self._outputs or (wanted and self._first_input):
            loop = SequenceLoop(
                self.name, self.first_step_input("the end of the block"), self._states
            )
            results = close_loop(loop, wanted)
            self._results = results[: len(self._outputs)]
            for (_, receive), result in zip(self._recorded, results[len(self._outputs) :]):
                receive(as_variable(result))

    def __call__(self) -> Any:
        """The outputs as sequences: one variable, or a list if there are several."""
        self._require_after()
        if not self._results:
            raise SequenceError(f"the block of {self.name} gave no output, or it failed")
        return self._results[0] if len(self._results) == 1 else list(self._results)
