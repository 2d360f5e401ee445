"""The parts of a run that lie outside the decoders."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.devices import to_host
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.sequences import picked
from nnetkit.seq2seq.graph.variables import Op, Value, Variable
from nnetkit.seq2seq.run.engine import Engine, rounded_up
from nnetkit.seq2seq.run.frames import Frames
from nnetkit.seq2seq.run.row_graph import RowGraph

Values = dict[Variable, Value]
Derivs = dict[Variable, NDArray[Any]]  # a missing one is zero


class Stage(Protocol):
    def forward(self, values: Values, seed: int) -> None:
        """Add the stage's results to the values."""

    def backward(self, derivs: Derivs) -> None:
        """Add to the derivatives of the stage's inputs."""


def add_deriv(derivs: Derivs, variable: Variable, rows: NDArray[Any]) -> None:
    derivs[variable] = derivs[variable] + rows if variable in derivs else rows


def for_samples(variable: Variable, value: Value, count: int) -> NDArray[Any]:
    """The rows of a batch of `count`. A constant of one row serves them all."""
    if len(value.rows) == 1 and variable.op is Op.CONSTANT:
        return np.broadcast_to(value.rows, (count, value.rows.shape[1]))
    if len(value.rows) != count:
        raise SequenceError(f"{variable} has {len(value.rows)} rows, but the batch has {count}")
    return value.rows


def check_same_lengths(variables: Sequence[Variable], values: Values) -> None:
    first = values[variables[0]].lengths
    for variable in variables[1:]:
        other = values[variable].lengths
        if first is not None and other is not None and not np.array_equal(first, other):
            raise SequenceError(
                f"{variables[0]} and {variable} are used together, but their lengths differ: "
                f"{first} and {other}"
            )


class RowStage:
    """Variables that are computed row by row, for all steps of all samples at once."""

    def __init__(
        self,
        engine: Engine,
        name: str,
        members: Collection[Variable],
        outputs: Sequence[Variable],
        with_derivs: Collection[Variable],
    ) -> None:
        self._graph = RowGraph(engine, name, outputs, members.__contains__, Frames)
        self._graph.derivs_at = (
            with_derivs if any(each in with_derivs for each in outputs) else None
        )
        self._sizes = 8 if engine.training else 4

    def forward(self, values: Values, seed: int) -> None:
        graph = self._graph
        check_same_lengths(graph.inputs, values)
        count = self._count = max(len(values[each].rows) for each in graph.inputs)
        inputs = [for_samples(each, values[each], count) for each in graph.inputs]
        widths = [rows.shape[1] for rows in inputs]
        self._frames = graph.shape(rounded_up(count, self._sizes), widths)
        for variable, rows in zip(graph.inputs, inputs):
            graph.check_ids(variable, rows)
        self._frames.start(1, {})
        results = self._frames.forward(0, dict(enumerate(inputs)), seed)
        lengths = values[graph.inputs[0]].lengths
        for number, variable in enumerate(graph.outputs):
            values[variable] = Value(to_host(results[number][:count]).copy(), lengths)

    def backward(self, derivs: Derivs) -> None:
        graph, nothing = self._graph, np.zeros((0, 1))
        if self._graph.derivs_at is None:
            return
        given = {number: derivs.get(each, nothing) for number, each in enumerate(graph.outputs)}
        for number, rows in self._frames.backward(0, given).items():
            add_deriv(derivs, graph.inputs[number], to_host(rows[: self._count]).copy())
        self._frames.finish()


class MoveStage:
    """Rows that change places."""

    def __init__(self, variable: Variable) -> None:
        self._variable = variable

    def forward(self, values: Values, seed: int) -> None:
        variable, source = self._variable, values[self._variable.inputs[0]].rows
        self._picks, lengths = variable.detail(values[variable.inputs[-1]].lengths)
        self._shape, self._width = source.shape, variable.dim or source.shape[1]
        rows = picked(source.reshape(-1, self._width), self._picks)
        values[variable] = Value(rows.reshape(len(rows), rows.shape[1] * self._width), lengths)

    def backward(self, derivs: Derivs) -> None:
        if self._variable in derivs:
            count = self._shape[0] * self._shape[1] // self._width
            places = np.full(count + 1, -1)  # the last takes the picks of -1
            places[self._picks.reshape(-1)] = np.arange(self._picks.size)
            rows = picked(derivs[self._variable].reshape(-1, self._width), places[:-1])
            add_deriv(derivs, self._variable.inputs[0], rows.reshape(self._shape))


class MeasureStage:
    def __init__(self, variable: Variable) -> None:
        self._variable = variable

    def forward(self, values: Values, seed: int) -> None:
        variable = self._variable
        values[variable] = Value(variable.detail(*(values[each] for each in variable.inputs)))

    def backward(self, derivs: Derivs) -> None:
        """Lengths have no derivative."""
