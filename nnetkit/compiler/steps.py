"""Turns requests into steps: one matrix of one node each, and where its rows come from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.indexes import Indexes
from nnetkit.compiler.computability import Computability
from nnetkit.compiler.schedule import Scheduler
from nnetkit.compiler.terms import CONSTANT, terms_of
from nnetkit.computation.request import ComputationRequest, IoSpecification
from nnetkit.nnet.component import Property
from nnetkit.nnet.network import Nnet, NodeKind


class Addend(NamedTuple):
    """Row i of some columns of a step gains `scale` times row `rows[i]` of step `steps[i]`.

    Both are -1 for a row that gains nothing.
    """

    col: int
    cols: int
    scale: float
    source_node: int
    source_col: int
    steps: IntArray
    rows: IntArray


class Constants(NamedTuple):
    """What each row of some columns of a step starts from."""

    col: int
    cols: int
    values: FloatArray


class Step:
    """A component's step comes just after the step that gathers its input."""

    __slots__ = ("addends", "constants", "has_deriv", "indexes", "node", "segment")

    def __init__(self, node: int, indexes: Indexes, segment: int, has_deriv: bool = False) -> None:
        self.node = node
        self.indexes = indexes
        self.segment = segment
        self.has_deriv = has_deriv  # whether the request gives or wants its derivative
        self.addends: list[Addend] = []
        self.constants: list[Constants] = []


def _sets_of(nnet: Nnet, specs: Sequence[IoSpecification], kind: NodeKind) -> dict[int, Indexes]:
    sets = {}
    for spec in specs:
        node, name = nnet.node_index(spec.name), quoted(spec.name)
        if nnet.nodes[node].kind is not kind:
            raise NnetkitError(f"node {name} is not an {kind.value} node")
        if node in sets:
            raise NnetkitError(f"the request has two {kind.value}s named {name}")
        sets[node] = ix.unique(spec.indexes)
        if not 0 < sets[node].size == spec.indexes.size or ix.is_blank(sets[node]).any():
            raise NnetkitError(f"the rows of {kind.value} {name} are absent, repeated or blank")
    return sets


def _for_all(indexes: Indexes, num_sequences: int) -> Indexes:
    """A set of sequence 0, repeated for every sequence."""
    return indexes if num_sequences == 1 else (indexes[:, None] + np.arange(num_sequences)).ravel()


def _count_if_alike(sets: Sequence[Indexes]) -> int:
    """The number of sequences if they all have the same indexes, and otherwise 1."""
    count = max(int(ix.n_of(each).max()) for each in sets) + 1
    alike = all(
        each.size % count == 0 and np.array_equal(each, _for_all(each[::count] & ~ix.MAX_N, count))
        for each in sets
    )
    return count if alike else 1


def build_steps(
    nnet: Nnet, requests: Sequence[ComputationRequest], use_shortcut: bool
) -> list[Step]:
    """The steps of each request in turn. A later request reuses what earlier ones computed.

    The shortcut works out the index graph for one sequence, where all of them are alike.
    """
    if not all(request.outputs for request in requests):
        raise NnetkitError("the request asks for no output")
    given = [_sets_of(nnet, each.inputs, NodeKind.INPUT) for each in requests]
    wanted = [_sets_of(nnet, each.outputs, NodeKind.OUTPUT) for each in requests]
    every_set = [each for sets in given + wanted for each in sets.values()]
    count = _count_if_alike(every_set) if use_shortcut else 1

    # Sets are sorted with n varying fastest, so `indexes[::count]` are those of sequence 0.
    steps: list[Step] = []
    inputs: dict[int, Indexes] = {}
    done: dict[int, Indexes] = {}
    for segment, request in enumerate(requests):
        for node, indexes in given[segment].items():
            done[node] = inputs[node] = ix.union([inputs.get(node, ix.EMPTY), indexes[::count]])
        computability = Computability(nnet, dict(inputs), alike=count > 1)
        scheduler = Scheduler(nnet, computability, done)
        phases = scheduler.phases({node: each[::count] for node, each in wanted[segment].items()})

        first = len(steps)
        steps += _io_steps(nnet, request.inputs, segment)
        computed: dict[int, list[Indexes]] = {}
        for node, outputs in phases:
            computed.setdefault(node, []).append(outputs)
            component = nnet.component_at(node)
            rows_in = rows_out = _for_all(outputs, count)
            if not component.properties & Property.SIMPLE:
                rows_in = _for_all(scheduler.inputs_of(node, outputs), count)
                rows_in, rows_out = component.reorder(rows_in, rows_out)
            steps += [Step(node - 1, rows_in, segment), Step(node, rows_out, segment)]
        steps += _io_steps(nnet, request.outputs, segment)
        _connect(nnet, steps, first, computability)
        if segment + 1 < len(requests):
            for node, sets in computed.items():
                done[node] = ix.union([done.get(node, ix.EMPTY), *sets])
    return steps


def _io_steps(nnet: Nnet, specs: Sequence[IoSpecification], segment: int) -> list[Step]:
    return [
        Step(nnet.node_index(each.name), each.indexes, segment, each.has_deriv) for each in specs
    ]


class _Locations:
    """Finds the step and the row that hold an index of one node."""

    def __init__(self, steps: Sequence[Step], numbers: Sequence[int]) -> None:
        sizes = np.array([steps[number].indexes.size for number in numbers])
        indexes = np.concatenate([steps[number].indexes for number in numbers])
        order = indexes.argsort(kind="stable")
        self._sorted = indexes[order]
        self._steps = np.array(numbers).repeat(sizes)[order]
        self._rows = order - (sizes.cumsum() - sizes).repeat(sizes)[order]

    def find(self, indexes: Indexes) -> tuple[IntArray, IntArray]:
        found = self._sorted.searchsorted(indexes)
        return self._steps[found], self._rows[found]


def _connect(nnet: Nnet, steps: list[Step], first: int, computability: Computability) -> None:
    """Fill in what the descriptor steps from `first` on read, evaluating each descriptor once."""
    numbers: dict[int, list[int]] = {}
    for number, step in enumerate(steps):
        numbers.setdefault(step.node, []).append(number)

    @cache
    def locations(node: int) -> _Locations:
        return _Locations(steps, numbers[node])

    for node, own_numbers in numbers.items():
        own = [steps[number] for number in own_numbers if number >= first]
        if own and nnet.nodes[node].descriptor:
            _connect_node(nnet, own, computability, locations)


def _connect_node(
    nnet: Nnet,
    own: list[Step],
    computability: Computability,
    locations: Callable[[int], _Locations],
) -> None:
    """One node's steps are evaluated with their rows end to end; then each gets its span."""
    indexes = np.concatenate([step.indexes for step in own])
    ends = list(accumulate(step.indexes.size for step in own))
    spans = list(zip(own, map(slice, [0, *ends], ends)))
    real_rows = (~ix.is_blank(indexes)).nonzero()[0]  # the others are padding, and read nothing
    col = 0
    for part in nnet.nodes[own[0].node].descriptor:
        cols = nnet.part_dim(part)
        constants = None
        for term in terms_of(part, indexes[real_rows], computability.part, real_rows):
            if term.node == CONSTANT:
                constants = np.zeros(indexes.size) if constants is None else constants
                constants[term.rows] += term.scale
                continue
            source, source_col = _holder_of(nnet, term.node)
            from_steps, from_rows = np.full((2, indexes.size), -1, np.int32)
            from_steps[term.rows], from_rows[term.rows] = locations(source).find(term.indexes)
            for step, span in spans:
                step.addends.append(
                    Addend(
                        col, cols, term.scale, source, source_col, from_steps[span], from_rows[span]
                    )
                )
        if constants is not None:
            for step, span in spans:
                step.constants.append(Constants(col, cols, constants[span]))
        col += cols


def _holder_of(nnet: Nnet, node: int) -> tuple[int, int]:
    """The node whose matrix holds this node's values, and their first column there."""
    col = 0
    while nnet.nodes[node].kind is NodeKind.DIM_RANGE:
        col += nnet.nodes[node].dim_offset
        node = nnet.nodes[node].source
    return node, col
