"""Several chunks of one stream as one step, which reads the weights once for all of them.

A long step takes and gives the state of the loop's own step, and its outputs have the same bits.
So a stream may take one whenever the input is there, and no result depends on when that was.
"""

from __future__ import annotations

from collections import Counter
from itertools import groupby

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.compiler.compile import compile_segments
from nnetkit.compiler.looped import StreamLayout, chunk_requests
from nnetkit.computation.commands import Command, CommandType
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.loop import segment_spans
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.packed import PackedComputation
from nnetkit.lowering.hoisting import Hoister
from nnetkit.lowering.pairs import FramePairing
from nnetkit.lowering.segment import lower_segment
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.passes.consolidate_io import consolidate_io
from nnetkit.optimize.passes.move_sizing import move_sizing
from nnetkit.plan.plan import Plan
from nnetkit.plan.primitives import (
    Gather,
    Map,
    Op,
    Primitive,
    Product,
    Scatter,
    overwrites,
    read_views,
)
from nnetkit.plan.views import Role
from nnetkit.runtime.streaming.segments import Segments, rows_read
from nnetkit.runtime.streaming.state_vector import CarriedRows, with_state_vectors

_Row = tuple[int, int]  # a node, and an index of it


def long_step(loop: Segments, layout: StreamLayout, chunks: int) -> Plan | None:
    """For a loop of `compile_looped` whose body is one segment. None if bits could differ."""
    segment, nnet = loop.loop.start, loop.nnet
    own_step = loop.plan(segment)
    if own_step.sections[0].noise:
        return None
    computation = _compiled(loop, layout, chunks)
    labels = loop.computation.row_labels
    state = [
        (int(labels[part.matrix].nodes[row]), int(labels[part.matrix].indexes[row]))
        for part in loop.states(segment)
        for row in part.rows
    ]
    indexes = np.array([index for _, index in state], np.int64)
    if ix.is_blank(indexes).any():
        return None
    later = ix.shifted(indexes, chunks * layout.chunk).tolist()
    before = _located(computation, state)
    after = _located(computation, [(node, index) for (node, _), index in zip(state, later)])
    if before is None or after is None:
        return None

    first, last = segment_spans(nnet, computation)
    taken = {*np.flatnonzero((first < segment) & (last == segment)).tolist()}
    taken.update(part.matrix for part in before)
    given = {part.matrix for part in after}
    taken.update(matrix for matrix in given if first[matrix] < segment)
    pairing = FramePairing.without_pairs(layout.subsampling)
    commands, hoister = _last_segment(computation), Hoister(loop.outer_inputs)
    plan = lower_segment(
        nnet, computation, commands, sorted(taken), sorted(given), pairing, hoister
    )

    missing = rows_read(plan, sorted(taken))
    for part in after:
        if part.matrix in taken:  # these rows are only handed on
            missing[part.matrix][part.rows] = True
    for part in before:
        missing[part.matrix][part.rows] = False
    if any(rows.any() for rows in missing.values()) or not _rounds_alike(own_step, plan, chunks):
        return None
    return with_state_vectors(plan, 1, before, after, segment)


def _compiled(loop: Segments, layout: StreamLayout, chunks: int) -> NnetComputation:
    """The segments that start a stream, and then one for so many chunks."""
    start = loop.loop.start
    requests = chunk_requests(loop.nnet, layout, start + chunks, 1)
    joined, *others = requests[start:]
    for specs in zip(*([*each.inputs, *each.outputs] for each in (joined, *others))):
        specs[0].indexes = np.concatenate([spec.indexes for spec in specs])
    packed = PackedComputation.of(compile_segments(loop.nnet, requests[: start + 1]))
    context = PassContext(loop.nnet, packed, OptimizeOptions())
    move_sizing(context)
    consolidate_io(context)
    return context.packed.unpack()


def _last_segment(computation: NnetComputation) -> list[Command]:
    """It frees nothing, as the next state is still to be taken from its matrices."""
    commands = computation.commands
    markers = [n for n, each in enumerate(commands) if each.type is CommandType.NO_OPERATION_MARKER]
    own = commands[markers[-2] + 1 : markers[-1]]
    return [each for each in own if each.type is not CommandType.DEALLOC_MATRIX]


def _located(computation: NnetComputation, rows: list[_Row]) -> list[CarriedRows] | None:
    """Where the rows of a state lie in the computation; None if it lacks one."""
    nodes = {node for node, _ in rows}
    places: dict[_Row, tuple[int, int]] = {}  # a matrix, and a row of it
    for matrix, labels in enumerate(computation.row_labels):
        if labels.nodes.size and labels.nodes[0] in nodes:
            for number, row in enumerate(zip(labels.nodes.tolist(), labels.indexes.tolist())):
                places[row] = matrix, number
    if not places.keys() >= set(rows):
        return None
    parts, size = [], 0
    for matrix, run in groupby((places[row] for row in rows), lambda place: place[0]):
        numbers, cols = np.array([number for _, number in run]), computation.matrices[matrix].cols
        parts.append(CarriedRows(matrix, numbers, cols, slice(size, size + numbers.size * cols)))
        size += numbers.size * cols
    return parts


def _rounds_alike(short: Plan, long: Plan, chunks: int) -> bool:
    """Fusion and pairs depend on shapes, and change the rounding.

    So both plans must do the same kinds of arithmetic. A kind whose rows do not grow with the
    chunks serves only a step's edge, and the long step lacks the edges between its chunks.
    """
    few, many = _rows_by_arithmetic(short), _rows_by_arithmetic(long)
    return few.keys() == many.keys() and all(2 * many[kind] > chunks * few[kind] for kind in few)


def _rows_by_arithmetic(plan: Plan) -> Counter[tuple[object, ...]]:
    """For each layer and kind of arithmetic, the rows. Work on parameters alone is left out."""
    section = plan.sections[0]
    constant = {n for n, buffer in enumerate(plan.buffers) if buffer.role != Role.TEMPORARY}
    rows: Counter[tuple[object, ...]] = Counter()
    for label, primitive in zip(section.labels, section.primitives):
        sources = {view.buffer for view in read_views(primitive)}
        if sources and sources <= constant and overwrites(primitive):
            constant.add(primitive.out.buffer)
        elif rounding := _rounding(primitive):
            constant.discard(primitive.out.buffer)
            rows[label, rounding] += primitive.out.height
    return rows


def _rounding(primitive: Primitive) -> tuple[object, ...]:
    """All that decides how a primitive rounds; nothing for one that only moves values."""
    if type(primitive) is Product:
        p = primitive
        depth = sum(segment.rows.view.cols for segment in p.segments)
        stages = (each is None for each in (p.bias, p.scale, p.offset, p.bypass, p.pairs))
        return "product", depth, p.alpha, p.accumulate, p.relu, p.bypass_scale, *stages
    op = primitive.op if type(primitive) is Map else None
    scaling = getattr(primitive, "alpha", 1), getattr(primitive, "accumulate", False)
    if op is Op.COPY or type(primitive) in (Gather, Scatter):
        return () if scaling == (1, False) else ("copy", *scaling)
    return type(primitive).__name__, op, *scaling
