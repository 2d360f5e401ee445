"""A loop's segments as plans, and the rows of state that each one needs from the past.

A segment is the commands for one chunk. The first few start a stream, and the rest repeat.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray
from nnetkit.compiler.recurrences import outer_inputs
from nnetkit.computation.commands import CommandType
from nnetkit.computation.loop import first_time, loop_of, states_by_segment
from nnetkit.computation.program import Program
from nnetkit.lowering.hoisting import Hoister
from nnetkit.lowering.pairs import FEWEST_ROWS_WORTH_PAIRING, FramePairing
from nnetkit.lowering.segment import lower_segment, state_name
from nnetkit.plan.plan import Plan
from nnetkit.plan.primitives import Gather, Product, Rows, overwrites, read_views
from nnetkit.runtime.streaming.state_vector import CarriedRows, with_state_vectors


class BackEdge(NamedTuple):
    """At the loop's end, the matrix `source` becomes `state` for the next round."""

    state: str
    source: str
    rows: int
    cols: int


def rows_read(plan: Plan, taken: list[int]) -> dict[int, BoolArray]:
    """For each matrix that a segment takes, the rows that its plan reads."""
    section = plan.sections[0]
    views = {matrix: section.inputs[state_name(matrix)] for matrix in taken}
    read = {view.buffer: np.zeros(plan.buffers[view.buffer].rows, bool) for view in views.values()}
    reads = [Rows(section.outputs["output"])]
    for each in section.primitives:
        if type(each) is Gather and each.axis == 0:
            reads.append(Rows(each.source, each.index))
        elif type(each) is Product:
            reads += filter(None, [each.bypass, *(part.rows for part in each.segments)])
            reads += map(Rows, filter(None, [each.weights, each.bias, each.scale, each.offset]))
        else:
            reads += map(Rows, read_views(each))
        if not overwrites(each):
            reads.append(Rows(each.out))
    for view, index in reads:
        if view.buffer in read:
            rows = np.arange(view.rows) if index is None else index[index >= 0] // view.blocks
            read[view.buffer][view.row + rows * view.step] = True
    return {matrix: read[view.buffer][view.row : view.row_end] for matrix, view in views.items()}


class Segments:
    """`taken[n]` lists the matrices that segment n takes over from the segments before it."""

    def __init__(self, program: Program, sequences: int = 1) -> None:
        # Whether a product has pairs goes by the rows of one stream, whatever it is batched with.
        self._pairing = FramePairing(
            program.model.nnet,
            program.frame_subsampling_factor,
            FEWEST_ROWS_WORTH_PAIRING * sequences,
        )
        self.sequences = sequences
        self.nnet, self.computation = program.model.nnet, program.computation
        self.outer_inputs = outer_inputs(self.nnet)
        self.loop = loop_of(self.computation)
        self.taken = states_by_segment(self.nnet, self.computation, self.loop)
        self.plan = cache(self._plan)
        self.states = cache(self._states)
        self._read = cache(lambda segment: rows_read(self.plan(segment), self.taken[segment]))

    def following(self, segment: int) -> tuple[int, dict[int, int]]:
        """The next segment, and for each matrix that it takes, the one that this one gives."""
        if segment + 1 == len(self.taken):
            return self.loop.start, self.loop.edges
        return segment + 1, {matrix: matrix for matrix in self.taken[segment + 1]}

    def _plan(self, segment: int) -> Plan:
        commands, given = self.loop.segments[segment], list(self.following(segment)[1].values())
        taken, hoister = self.taken[segment], Hoister(self.outer_inputs)
        return lower_segment(
            self.nnet, self.computation, commands, taken, given, self._pairing, hoister
        )

    def step(self, segment: int, states: Callable[[int], list[CarriedRows]] | None = None) -> Plan:
        """The plan as a stream runs it. A batch must be told its `states`."""
        states, (following, source_of) = states or self.states, self.following(segment)
        after = [part._replace(matrix=source_of[part.matrix]) for part in states(following)]
        return with_state_vectors(
            self.plan(segment), self.sequences, states(segment), after, following
        )

    def _needed(self, segment: int, matrix: int | None) -> BoolArray:
        """The rows that this segment reads, or any later one that the matrix is handed on to."""
        reads = []
        while matrix is not None:
            reads.append(self._read(segment)[matrix])
            segment, given = self.following(segment)
            matrix = next((taken for taken, source in given.items() if source == matrix), None)
        needed: BoolArray = np.any(reads, axis=0)
        return needed

    def _states(self, segment: int) -> list[CarriedRows]:
        states, size = [], 0
        for matrix in self.taken[segment]:
            rows = self._needed(segment, matrix).nonzero()[0]
            cols = self.computation.matrices[matrix].cols
            states.append(CarriedRows(matrix, rows, cols, slice(size, size + rows.size * cols)))
            size += rows.size * cols
        return states

    def first_output_time(self, segment: int) -> int:
        (provide,) = (
            each for each in self.loop.segments[segment] if each.type is CommandType.PROVIDE_OUTPUT
        )
        matrix = self.computation.submatrices[provide.arg1].matrix
        return first_time(self.computation.row_labels[matrix])

    def row_names(self, segment: int, state: CarriedRows) -> list[str]:
        """Such as `lstm1.c@-3`: the node, and the time from the segment's first output."""
        labels, now = self.computation.row_labels[state.matrix], self.first_output_time(segment)
        indexes = labels.indexes[state.rows]
        parts = (
            labels.nodes[state.rows].tolist(),
            ix.t_of(indexes).tolist(),
            ix.x_of(indexes).tolist(),
        )
        return [
            f"{self.nnet.nodes[node].name}@{t - now}" + (f",{x}" if x else "")
            for node, t, x in zip(*parts)
        ]

    def back_edges(self) -> list[BackEdge]:
        """In the order of the swaps. A matrix is named by its node and its first time."""
        labels, now = self.computation.row_labels, self.first_output_time(self.loop.start)

        def name(matrix: int) -> str:
            node = self.nnet.nodes[labels[matrix].nodes[0]].name
            return f"{node}@{first_time(labels[matrix]) - now}"

        states = {state.matrix: state for state in self.states(self.loop.start)}
        return [
            BackEdge(name(matrix), name(donor), states[matrix].rows.size, states[matrix].cols)
            for matrix, donor in self.loop.edges.items()
        ]
