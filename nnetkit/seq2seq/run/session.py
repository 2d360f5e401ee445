"""Runs the computations of a model in order, and for gradients in reverse order."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from nnetkit.backends.interface import working
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import to_host
from nnetkit.base.errors import located, quoted
from nnetkit.nnet.component import Component
from nnetkit.runtime.steps.workspace import Workspace
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.loops import LoopOutput, SearchOutput, step_nodes
from nnetkit.seq2seq.graph.nodes import (
    Constant,
    FromLengths,
    GatherRows,
    Level,
    Placeholder,
    SeqNode,
    Subnetwork,
    WeightedLayer,
    in_order,
)
from nnetkit.seq2seq.graph.subgraph import Subgraph
from nnetkit.seq2seq.graph.values import Value, to_value
from nnetkit.seq2seq.graph.weights import Weights
from nnetkit.seq2seq.run.computations import (
    Computation,
    LengthComputation,
    LoopComputation,
    RowComputation,
)
from nnetkit.seq2seq.run.gather import GatherComputation, RowGather
from nnetkit.seq2seq.run.partition import partition
from nnetkit.seq2seq.run.search import SearchComputation
from nnetkit.seq2seq.run.subnetwork import SubnetworkComputation


class Session:
    """Computes `outputs` for batch after batch. One thread at a time may use it.

    With `training`, dropout is on and `backward` works; `derivs_at` names the data variables
    whose derivatives it returns. The back end is cpu, cuda, reference or reference64.
    """

    def __init__(
        self,
        outputs: Sequence[SeqNode],
        training: bool = False,
        derivs_at: Collection[SeqNode] = (),
        backend: str = "cpu",
        precision: str = "fp32",
    ) -> None:
        self._outputs = [x if isinstance(x, SeqNode) else SeqNode.constant(x) for x in outputs]
        self._nodes = in_order(self._outputs)
        for node in self._nodes:
            if node.in_step:
                raise SequenceError(f"{node} exists only in its block; give it to output() there")
        if not all(training and isinstance(node.origin, Placeholder) for node in derivs_at):
            raise SequenceError("derivs_at takes data variables, in a session for training")
        self._derivs_at = list(derivs_at)
        self._with_derivs = _nodes_with_derivs(self._nodes, derivs_at) if training else set()

        self._versions = {each: each.version for node in self._nodes for each in _weights_of(node)}
        self._workspace = Workspace(_all_components(self._versions), training, backend, precision)
        for weights in self._versions if training else ():
            weights.session_statistics.append(self._workspace.statistics)
        self._gather = RowGather(self._workspace)
        self._computations = [(each, self._computation(each)) for each in partition(self._nodes)]
        # Those of a forward pass that awaits its backward pass.
        self._last_values: dict[SeqNode, Value] | None = None

    def _computation(self, group: list[SeqNode]) -> Computation:
        node, workspace, with_derivs = group[0], self._workspace, self._with_derivs
        if isinstance(node.origin, FromLengths):
            return LengthComputation(node)
        if isinstance(node.origin, GatherRows):
            return GatherComputation(self._gather, node)
        if isinstance(node.origin, Subnetwork):
            return SubnetworkComputation(workspace, self._gather, node, with_derivs)
        if isinstance(node.origin, LoopOutput):
            return LoopComputation(workspace, group, with_derivs)
        if isinstance(node.origin, SearchOutput):
            return SearchComputation(workspace, group)
        members = set(group)
        read_outside = {x for each in self._nodes if each not in members for x in each.inputs}
        outputs = [each for each in group if each in read_outside or each in self._outputs]
        return RowComputation(workspace, Subgraph(outputs, members.__contains__), with_derivs)

    def forward(self, feed: Mapping[Any, Any], seed: int = 0) -> list[Any]:
        """The outputs. Here and in `feed`, a sequence is a list with a matrix for each sample."""
        self._last_values = None
        values = self._given_values(feed)
        versions = {weights: weights.version for weights in self._versions}
        if versions != self._versions:
            self._versions = versions
            self._workspace.refresh()
        with working(self._workspace.backend):
            for number, (_, computation) in enumerate(self._computations):
                values.update(computation.forward(values, zlib.crc32(f"{seed} {number}".encode())))
            results = [_for_user(values[node], node.dtype) for node in self._outputs]
        self._last_values = values if self._workspace.training else None
        return results

    def _given_values(self, feed: Mapping[Any, Any]) -> dict[SeqNode, Value]:
        values = {}
        for node in self._nodes:
            if isinstance(node.origin, Constant):
                values[node] = node.origin.value
            elif isinstance(node.origin, Placeholder):
                if node not in feed:
                    raise SequenceError(f"no value is fed for {node}")
                with located(f"the value for {node}"):
                    values[node] = to_value(feed[node], node.level is Level.SEQUENCE, node.dim)
        return values

    def backward(self, derivs: Mapping[Any, Any]) -> dict[Any, Any]:
        """From the objective's derivatives by some outputs, each a number or shaped like it.

        It sets `gradients`, and returns the derivatives by the variables in `derivs_at`.
        """
        values = self._last_values
        if values is None:
            raise SequenceError("each backward needs a forward before it, in a training session")
        sums = {node: self._given_deriv(node, each, values) for node, each in derivs.items()}
        self._last_values = None
        with working(self._workspace.backend), self._workspace.new_gradients():
            for group, computation in reversed(self._computations):
                if any(node in sums and node in self._with_derivs for node in group):
                    for node, deriv in computation.backward(sums):
                        sums[node] = sums[node] + deriv if node in sums else deriv
            results = {}
            for node in filter(values.__contains__, self._derivs_at):
                rows, lengths = values[node]
                results[node] = _for_user(Value(sums.get(node, np.zeros(rows.shape)), lengths))
        return results

    def _given_deriv(
        self, node: SeqNode, given: Any, values: Mapping[SeqNode, Value]
    ) -> FloatArray:
        if node not in self._outputs:
            raise SequenceError(f"{node} is not an output of this session")
        shape, is_sequence = values[node].rows.shape, node.level is Level.SEQUENCE
        rows = np.full(shape, given) if np.isscalar(given) else to_value(given, is_sequence).rows
        if rows.shape != shape:
            raise SequenceError(f"the derivative by {node} is {rows.shape}, not {shape}")
        return self._workspace.to_backend(rows.astype(self._workspace.dtype))

    @property
    def gradients(self) -> dict[tuple[str, str], FloatArray]:
        """Of the last `backward`, under the keys of `Network.parameters`; CuPy's on a GPU."""
        return self._workspace.gradients

    def holding(self) -> AbstractContextManager[None]:
        """A block in which a GPU keeps the parameters. The networks have them back after it."""
        return self._workspace.resident.holding(self._workspace.backend)

    def parameter(self, layer: str, tensor: str) -> FloatArray:
        """The array for an updater to change within `holding`. On a GPU it is CuPy's."""
        return self._workspace.resident.to_train(self._workspace.backend, layer, tensor)

    def absorb_stats(self) -> None:
        """Give the batch norms this session's statistics at once, before `Network.changed` does."""
        for weights in self._versions:
            weights.absorb(self._workspace.statistics)

    def write_programs(self, folder: str) -> list[str]:
        """Write each computation as it was last compiled, for nnet-show. Returns the paths."""
        return self._workspace.write_programs(folder)


def _weights_of(node: SeqNode) -> list[Weights]:
    origins = [each.origin for each in (node, *step_nodes(node))]
    return [origin.weights for origin in origins if isinstance(origin, WeightedLayer | Subnetwork)]


def _all_components(networks: Collection[Weights]) -> dict[str, Component]:
    components: dict[str, Component] = {}
    for network in networks:
        for name, component in network.components.items():
            if components.setdefault(name, component) is not component:
                raise SequenceError(f"two networks have a layer named {quoted(name)}")
    return components


def _nodes_with_derivs(nodes: Sequence[SeqNode], derivs_at: Collection[SeqNode]) -> set[SeqNode]:
    """Those that depend on weights or on `derivs_at`, other than through lengths or a search."""
    found = set(derivs_at)
    for node in nodes:
        is_differentiable = not isinstance(node.origin, FromLengths | SearchOutput)
        if is_differentiable and (_weights_of(node) or found.intersection(node.inputs)):
            found.add(node)
    return found


def _for_user(value: Value, dtype: Any = float) -> Any:
    rows = to_host(value.rows)
    if np.dtype(dtype).kind != "f":
        rows = rows.astype(dtype)
    return rows if value.lengths is None else np.split(rows, value.lengths.cumsum()[:-1])
