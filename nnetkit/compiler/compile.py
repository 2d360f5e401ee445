"""Compiles requests into an NnetComputation, laid out plainly for the optimizer to improve."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.compiler.row_commands import SubmatrixOf, backward_commands, forward_commands
from nnetkit.compiler.steps import Addend, Step, build_steps
from nnetkit.computation.commands import Command, CommandType
from nnetkit.computation.computation import Matrix, NnetComputation, PrecomputedEntry, RowLabels
from nnetkit.computation.request import ComputationRequest
from nnetkit.nnet.component import Property
from nnetkit.nnet.network import Nnet, NodeKind


def compile_computation(
    nnet: Nnet, request: ComputationRequest, use_shortcut: bool = True
) -> NnetComputation:
    return compile_segments(nnet, [request], use_shortcut)


def compile_segments(
    nnet: Nnet, requests: Sequence[ComputationRequest], use_shortcut: bool = True
) -> NnetComputation:
    """One computation for consecutive requests, with a marker after each.

    Only a single request can have derivatives.
    """
    for request in requests:
        if request.needs_derivatives and len(requests) > 1:
            raise NnetkitError("a computation of several segments cannot have derivatives")
        if request.needs_derivatives and not any(spec.has_deriv for spec in request.outputs):
            raise NnetkitError("the request wants derivatives, but gives none at any output")
    steps = build_steps(nnet, requests, use_shortcut)
    return _Emitter(nnet, requests[0], steps).computation


def _nodes_with_derivs(nnet: Nnet, request: ComputationRequest, steps: Sequence[Step]) -> set[int]:
    """The nodes that have a derivative: those that ask for one, and all that follow from them."""
    pending = [step.node for step in steps if step.has_deriv]
    readers: dict[int, set[int]] = {}
    for step in steps:
        if nnet.nodes[step.node].kind is NodeKind.COMPONENT:
            readers[step.node - 1] = {step.node}
            if request.need_model_derivative and nnet.component_at(step.node).is_trained:
                pending.append(step.node)
        for addend in step.addends:
            readers.setdefault(addend.source_node, set()).add(step.node)
    found: set[int] = set()
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += readers.get(node, ())
    return found


class _Emitter:
    """Turns steps into matrices and commands. A `number` is a step's place in the list.

    A step is the rows of one node that are computed together. A component's input is always the
    step, and the node, just before it. Every matrix starts as zeros and is only added to; the
    optimizer removes the waste.
    """

    def __init__(self, nnet: Nnet, request: ComputationRequest, steps: list[Step]) -> None:
        self.computation = NnetComputation(need_model_derivative=request.need_model_derivative)
        self._nnet, self._steps = nnet, steps
        self._store_stats = request.store_component_stats
        self._kinds = [nnet.nodes[step.node].kind for step in steps]
        self._properties = {
            index: nnet.component_at(index).properties
            for index, node in enumerate(nnet.nodes)
            if node.kind is NodeKind.COMPONENT
        }
        self._with_derivs = _nodes_with_derivs(nnet, request, steps)
        self._columns: dict[tuple[int, int, int], int] = {}  # what `_columns_of` has made
        # For each step, the submatrices of its value and its derivative; 0 stands for none.
        self._values: list[int] = []
        self._derivs: list[int] = []
        self._define_matrices()
        self._precomputed = [self._precompute(number) for number in range(len(steps))]
        self.computation.commands = list(self._commands())

    def _define_matrices(self) -> None:
        shapes: dict[int, tuple[int, bool]] = {}
        for step in self._steps:
            if step.node not in shapes:
                contiguous = (
                    self._properties.get(step.node, 0) & Property.OUTPUT_CONTIGUOUS
                    or self._properties.get(step.node + 1, 0) & Property.INPUT_CONTIGUOUS
                )
                shapes[step.node] = self._nnet.node_dim(step.node), bool(contiguous)
            matrix = Matrix(step.indexes.size, *shapes[step.node])
            nodes = np.full(matrix.rows, step.node, np.int32)
            for is_deriv, numbers in ((False, self._values), (True, self._derivs)):
                wanted = matrix.rows and (not is_deriv or step.node in self._with_derivs)
                labels = RowLabels(is_deriv, nodes, step.indexes)
                numbers.append(self.computation.new_matrix(matrix, labels) if wanted else 0)

    def _precompute(self, number: int) -> int:
        """Stores what a component works out from its rows' indexes; gives its place, or 0."""
        if self._kinds[number] is not NodeKind.COMPONENT:
            return 0
        step, inputs = self._steps[number], self._steps[number - 1].indexes
        component = self._nnet.component_at(step.node)
        with located(f"node {quoted(self._nnet.nodes[step.node].name)}"):
            data = component.precompute(inputs, step.indexes, bool(self._derivs[number]))
        if data is None:
            return 0
        # Only a computation for two sequences is later expanded to more, from these indexes.
        expandable = ix.n_of(step.indexes[-1]) == 1
        kept = (inputs, step.indexes) if expandable else (ix.EMPTY, ix.EMPTY)
        self.computation.precomputed.append(PrecomputedEntry(data, *kept, step.indexes))
        return len(self.computation.precomputed) - 1

    def _commands(self) -> Iterator[Command]:
        """Each segment takes all its inputs first, and gives all its outputs last."""
        steps, numbers = self._steps, range(len(self._steps))
        inputs = [number for number in numbers if self._kinds[number] is NodeKind.INPUT]
        outputs = [number for number in numbers if self._kinds[number] is NodeKind.OUTPUT]
        derivs_in = [number for number in outputs if steps[number].has_deriv]
        derivs_out = [number for number in inputs if steps[number].has_deriv]
        accepted = {self._values[n] for n in inputs} | {self._derivs[n] for n in derivs_in}
        provided = {self._values[n] for n in outputs} | {self._derivs[n] for n in derivs_out}
        matrices = [each for pair in zip(self._values, self._derivs) for each in pair if each]

        def transfers(kind: CommandType, among: list[int], held: list[int]) -> list[Command]:
            return [Command(kind, held[number], steps[number].node) for number in among]

        for segment in range(steps[-1].segment + 1):
            own_inputs = [number for number in inputs if steps[number].segment == segment]
            own_outputs = [number for number in outputs if steps[number].segment == segment]
            yield from transfers(CommandType.ACCEPT_INPUT, own_inputs, self._values)
            for matrix in matrices if segment == 0 else ():
                if matrix not in accepted:
                    yield Command(CommandType.ALLOC_MATRIX, matrix)
                    yield Command(CommandType.SET_CONST, matrix, alpha=0.0)
            yield Command(CommandType.NO_OPERATION_PERMANENT)
            for number in numbers:
                if steps[number].segment == segment:
                    yield from self._forward(number)
            yield from transfers(CommandType.PROVIDE_OUTPUT, own_outputs, self._values)
            yield Command(CommandType.NO_OPERATION_MARKER)

        yield from transfers(CommandType.ACCEPT_INPUT, derivs_in[::-1], self._derivs)
        for number in reversed(numbers):
            if self._derivs[number]:
                yield from self._backward(number)
        for matrix in matrices:
            if matrix not in provided:
                yield Command(CommandType.DEALLOC_MATRIX, matrix)
        yield from transfers(CommandType.PROVIDE_OUTPUT, derivs_out[::-1], self._derivs)

    def _columns_of(self, whole: int, col: int, cols: int) -> int:
        if cols == self.computation.submatrices[whole].cols:
            return whole
        key = (whole, col, cols)
        if key not in self._columns:
            self._columns[key] = self.computation.new_submatrix(whole, col=col, cols=cols)
        return self._columns[key]

    def _source_columns(self, matrices: list[int], addend: Addend, step: int) -> int:
        return self._columns_of(matrices[step], addend.source_col, addend.cols)

    def _sources(self, matrices: list[int], addend: Addend) -> SubmatrixOf:
        return partial(self._source_columns, matrices, addend)

    def _memo(self, number: int) -> int:
        """The slot for what a forward pass keeps for the backward one, such as a dropout mask."""
        uses_memo = Property.USES_MEMO in self._properties[self._steps[number].node]
        return number if uses_memo and self._derivs[number] else 0

    def _forward(self, number: int) -> Iterator[Command]:
        step, value = self._steps[number], self._values[number]
        if self._kinds[number] is NodeKind.COMPONENT:
            store_stats = self._store_stats and Property.STORES_STATS in self._properties[step.node]
            yield Command(
                CommandType.PROPAGATE,
                self._nnet.nodes[step.node].component,
                self._precomputed[number],
                self._values[number - 1],
                value,
                self._memo(number),
                int(store_stats),
            )
        for col, cols, values in step.constants:  # a command for each run of equal rows
            changes = (np.flatnonzero(np.diff(values)) + 1).tolist()
            for start, end in zip([0, *changes], [*changes, values.size]):
                if values[start]:
                    target = self.computation.new_submatrix(value, start, end - start, col, cols)
                    yield Command(CommandType.SET_CONST, target, alpha=float(values[start]))
        for addend in _by_scale(step):
            target = self._columns_of(value, addend.col, addend.cols)
            sources = self._sources(self._values, addend)
            yield from forward_commands(self.computation, target, addend, sources)

    def _backward(self, number: int) -> Iterator[Command]:
        step, deriv = self._steps[number], self._derivs[number]
        if self._kinds[number] is NodeKind.COMPONENT:
            properties = self._properties[step.node]
            if self._derivs[number - 1] or Property.UPDATABLE in properties:
                yield Command(
                    CommandType.BACKPROP,
                    self._nnet.nodes[step.node].component,
                    self._precomputed[number],
                    self._values[number - 1] if Property.BACKPROP_NEEDS_INPUT in properties else 0,
                    self._values[number] if Property.BACKPROP_NEEDS_OUTPUT in properties else 0,
                    deriv,
                    self._derivs[number - 1],
                    self._memo(number),
                )
        for addend in _by_scale(step):
            if addend.source_node in self._with_derivs:
                own = self._columns_of(deriv, addend.col, addend.cols)
                sources = self._sources(self._derivs, addend)
                yield from backward_commands(self.computation, own, addend, sources)


def _by_scale(step: Step) -> list[Addend]:
    """Kaldi's order, so that sums round as its do and the optimizer meets the same chances."""
    return sorted(step.addends, key=lambda addend: (addend.col, addend.scale))
