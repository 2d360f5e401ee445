"""Moves rows with a GatherRowsComponent: to reverse, pad, cut or pick from sequences."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import IntArray
from nnetkit.runtime.sizes import rounded_up
from nnetkit.runtime.steps.padded_runs import PaddedRunner
from nnetkit.runtime.steps.workspace import Workspace
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.nodes import OPEN, Function, Level, Placeholder, SeqNode
from nnetkit.seq2seq.graph.subgraph import Subgraph
from nnetkit.seq2seq.graph.values import Value
from nnetkit.seq2seq.run.computations import Computation, Derivs, InputDerivs, Values

_MAX_EXACT = 1 << 24  # of the whole numbers in float32


class RowGather:
    """One serves all gathers of a session, so that they share their plans and their memory."""

    def __init__(self, workspace: Workspace) -> None:
        values = SeqNode(Placeholder("values"), (), OPEN, Level.SAMPLE)
        numbers = SeqNode(Placeholder("row numbers"), (), 1, Level.SAMPLE)
        result = SeqNode(Function("GatherRows dim={first}"), (values, numbers), OPEN, Level.SAMPLE)
        graph = Subgraph([result], lambda node: True)
        self._network = graph.network(workspace, "gather", [values] if workspace.training else None)
        self._values, self._numbers, self._result = *graph.inputs, *graph.outputs  # their names
        self._runner = PaddedRunner(workspace)

    def _run(self, rows: NDArray[Any], row_numbers: IntArray, height: int) -> NDArray[Any]:
        """The component needs its values and its row numbers padded to the same height."""
        padded = rounded_up(max(height, len(row_numbers)), 2)
        inputs = {self._values: rows, self._numbers: row_numbers[:, None]}
        return self._runner.forward_rows(self._network, padded, inputs, seed=0)[self._result]

    def forward(self, rows: NDArray[Any], row_numbers: IntArray) -> NDArray[Any]:
        return self._run(rows, row_numbers, len(rows))[: len(row_numbers)].copy()

    def backward(self, deriv: NDArray[Any], row_numbers: IntArray, height: int) -> NDArray[Any]:
        """The derivative by the `height` rows that were gathered from."""
        # Other gathers have run since. A forward pass on zeros puts the row numbers back.
        self._run(deriv[:0], row_numbers, height)
        return self._runner.backward({self._result: deriv})[self._values][:height].copy()


class GatherComputation(Computation):
    """Makes a node whose origin is GatherRows."""

    def __init__(self, gather: RowGather, node: SeqNode) -> None:
        self._gather, self._node = gather, node
        self._source, self._row_numbers = node.inputs

    def forward(self, values: Values, seed: int) -> Values:
        rows, (numbers, lengths) = values[self._source].rows, values[self._row_numbers]
        if rows.dtype.kind in "iu" and np.abs(rows).max(initial=0) > _MAX_EXACT:
            raise SequenceError(f"{self._source} has whole numbers beyond the limit, {_MAX_EXACT}")
        # A source that is wider than the node holds several rows side by side.
        self._source_shape, width = rows.shape, self._node.dim or rows.shape[1]
        rows, self._numbers = rows.reshape(-1, width), numbers.reshape(-1)
        self._shape = rows.shape
        result = self._gather.forward(rows, self._numbers)
        return {self._node: Value(result.reshape(len(numbers), numbers.shape[1] * width), lengths)}

    def backward(self, derivs: Derivs) -> InputDerivs:
        height, width = self._shape
        deriv = self._gather.backward(derivs[self._node].reshape(-1, width), self._numbers, height)
        return [(self._source, deriv.reshape(self._source_shape))]
