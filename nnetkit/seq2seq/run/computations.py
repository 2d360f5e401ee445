"""The computations of a session, each of which makes some of its nodes from others.

They only match nodes to a network's inputs and outputs. The compiler derives every backward pass.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.runtime.sizes import rounded_up
from nnetkit.runtime.steps.loop import StepLoop
from nnetkit.runtime.steps.padded_runs import ZEROS, PaddedRunner
from nnetkit.runtime.steps.workspace import Workspace
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.loops import LoopOutput, StepInput, needed
from nnetkit.seq2seq.graph.nodes import Constant, FromLengths, SeqNode
from nnetkit.seq2seq.graph.subgraph import Subgraph
from nnetkit.seq2seq.graph.values import Value

Values = Mapping[SeqNode, Value]
Derivs = Mapping[SeqNode, NDArray[Any]]  # a missing one is zero
InputDerivs = list[tuple[SeqNode, NDArray[Any]]]  # a node that is read twice is there twice


class Computation:
    def forward(self, values: Values, seed: int) -> Values:
        """The values of the nodes that it makes, which may be in a GPU's memory."""
        raise NotImplementedError

    def backward(self, derivs: Derivs) -> InputDerivs:
        """It belongs to the last `forward`, and adds to the workspace's gradients."""
        return []


def rows_for_batch(node: SeqNode, value: Value, count: int) -> NDArray[Any]:
    """Exactly `count` rows. A constant of one row serves every sample."""
    if len(value.rows) == 1 and isinstance(node.origin, Constant):
        return np.broadcast_to(value.rows, (count, value.rows.shape[1]))
    if len(value.rows) != count:
        raise SequenceError(f"{node} has {len(value.rows)} rows, but the batch has {count}")
    return value.rows


def _check_same_lengths(nodes: Sequence[SeqNode], values: Values) -> None:
    first = values[nodes[0]].lengths
    for node in nodes[1:]:
        other = values[node].lengths
        if first is not None and other is not None and not np.array_equal(first, other):
            raise SequenceError(
                f"{nodes[0]} and {node} are used together, but their lengths differ: "
                f"{first} and {other}"
            )


class LengthComputation(Computation):
    """Makes an input of other computations, such as a mask, from the lengths in a batch."""

    def __init__(self, node: SeqNode) -> None:
        assert isinstance(node.origin, FromLengths)
        self._node, self._function = node, node.origin.function

    def forward(self, values: Values, seed: int) -> Values:
        return {self._node: self._function(*(values[each] for each in self._node.inputs))}


class RowComputation(Computation):
    """Nodes that work row by row, for all steps of all samples at once."""

    def __init__(
        self, workspace: Workspace, graph: Subgraph, with_derivs: Collection[SeqNode]
    ) -> None:
        has_backward = any(node in with_derivs for node in graph.outputs.values())
        self._graph, self._runner = graph, PaddedRunner(workspace)
        self._network = graph.network(workspace, "rows", with_derivs if has_backward else None)
        self._sizes_per_doubling = 8 if workspace.training else 4  # training outlasts compiling

    def forward(self, values: Values, seed: int) -> Values:
        nodes = list(self._graph.inputs.values())
        _check_same_lengths(nodes, values)
        count = self._count = max(len(values[node].rows) for node in nodes)
        inputs = {}
        for name, node in self._graph.inputs.items():
            inputs[name] = rows_for_batch(node, values[node], count)
            self._graph.check_ids(node, inputs[name])
        padded = rounded_up(count, self._sizes_per_doubling)
        results = self._runner.forward_rows(self._network, padded, inputs, seed)
        return {
            node: Value(results[name][:count].copy(), values[nodes[0]].lengths)
            for name, node in self._graph.outputs.items()
        }

    def backward(self, derivs: Derivs) -> InputDerivs:
        given = {name: derivs.get(node, ZEROS) for name, node in self._graph.outputs.items()}
        results = self._runner.backward(given).items()
        return [(self._graph.inputs[name], rows[: self._count].copy()) for name, rows in results]


class LoopComputation(Computation):
    """The step of a training decoder, run by the step loop."""

    def __init__(
        self, workspace: Workspace, outputs: Sequence[SeqNode], with_derivs: Collection[SeqNode]
    ) -> None:
        origins = [node.origin for node in outputs if isinstance(node.origin, LoopOutput)]
        self._loop, step_outputs = origins[0].loop, [origin.node for origin in origins]
        _, states = needed(step_outputs, self._loop.states)
        next_states = [state.following for state in states]
        graph = self._graph = Subgraph([*step_outputs, *next_states], lambda node: node.in_step)
        output_names = list(graph.outputs)
        self._outputs = dict(zip(output_names, outputs))
        input_names = {node: name for name, node in graph.inputs.items()}

        # Each input of the step is fed from a node outside the loop. A static one is that node.
        self._sources = dict(graph.inputs)
        self._sequences = []
        for name, node in graph.inputs.items():
            if isinstance(node.origin, StepInput):
                self._sources[name] = node.origin.sequence
                self._sequences.append(name)
        back_edges = {}
        for state, output_name in zip(states, output_names[len(outputs) :]):
            self._sources[input_names[state.current]] = state.first
            back_edges[input_names[state.current]] = output_name

        derivs_at = None
        if any(node in with_derivs for node in outputs):
            derivs_at = [graph.inputs[n] for n, x in self._sources.items() if x in with_derivs]
            derivs_at += [state.current for state in states]
        step = graph.network(workspace, self._loop.name, derivs_at)
        self._steps = StepLoop(workspace, step, self._sequences, self._outputs, back_edges)

    def forward(self, values: Values, seed: int) -> Values:
        sequences = [self._sources[name] for name in self._sequences]
        _check_same_lengths([self._loop.sequence, *sequences], values)
        lengths = values[self._loop.sequence].lengths
        assert lengths is not None
        inputs = {}
        for name, source in self._sources.items():
            if name in self._sequences:
                inputs[name] = values[source].rows
            else:
                inputs[name] = rows_for_batch(source, values[source], len(lengths))
            self._graph.check_ids(self._graph.inputs[name], inputs[name])
        results = self._steps.forward(inputs, lengths, seed)
        return {node: Value(results[name], lengths) for name, node in self._outputs.items()}

    def backward(self, derivs: Derivs) -> InputDerivs:
        given = {name: derivs[node] for name, node in self._outputs.items() if node in derivs}
        return [(self._sources[name], rows) for name, rows in self._steps.backward(given).items()]
