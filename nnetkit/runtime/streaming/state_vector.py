"""A stream keeps its state as one vector. A step's plan unpacks that, and packs the next one."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.plan.plan import Plan
from nnetkit.plan.primitives import Gather, Primitive, Scatter, read_views, written_views
from nnetkit.plan.views import View

STATE = "the state"  # no node has a space in its name
_STATE_FOR_SEGMENT = "the state for segment "


class CarriedRows(NamedTuple):
    """The rows of a matrix that are still to be read, and their place in a stream's vector.

    For a batch, `rows` has a line for each stream.
    """

    matrix: int
    rows: IntArray
    cols: int
    span: slice


def next_state(plan: Plan) -> tuple[int, View]:
    """The segment that comes after this step, and the state that it takes."""
    outputs = plan.sections[0].outputs
    (name,) = outputs.keys() - {"output"}
    return int(name.removeprefix(_STATE_FOR_SEGMENT)), outputs[name]


def with_state_vectors(
    plan: Plan, streams: int, before: list[CarriedRows], after: list[CarriedRows], following: int
) -> Plan:
    """From a plan of `lower_segment`, one whose state is a matrix with a row for each stream.

    Rows are unpacked as late as possible and packed as early, so that matrices can share memory.
    """
    # Imported here: with a warm cache they are never needed, and start-up counts.
    from nnetkit.lowering.arena import place
    from nnetkit.lowering.segment import state_name

    plan, section = replace(plan, buffers=list(plan.buffers)), plan.sections[0]
    first_use: dict[int, int] = {}  # by buffer, as positions among the primitives
    after_last_write: dict[int, int] = {}
    for position, primitive in enumerate(section.primitives):
        for view in read_views(primitive) + written_views(primitive):
            first_use.setdefault(view.buffer, position)
        for view in written_views(primitive):
            after_last_write[view.buffer] = position + 1

    old, new = (
        plan.new_buffer(streams, max((part.span.stop for part in parts), default=0))
        for parts in (before, after)
    )
    copies: dict[int, list[Primitive]] = defaultdict(list)  # by the position that they precede
    for part in filter(lambda part: part.rows.size, before):
        matrix = section.inputs[state_name(part.matrix)]
        unpack = Scatter(matrix, 0, _as_rows(old, part), part.rows.ravel().astype(np.int32))
        copies[first_use.get(matrix.buffer, 0)].append(unpack)
    for part in filter(lambda part: part.rows.size, after):
        matrix = section.outputs[state_name(part.matrix)]
        pack = Gather(_as_rows(new, part), 0, matrix, part.rows.ravel().astype(np.int32))
        position = after_last_write.get(matrix.buffer, first_use.get(matrix.buffer, 0))
        copies[position].append(pack)

    primitives, labels = list(section.primitives), list(section.labels)
    for position in sorted(copies, reverse=True):
        primitives[position:position] = copies[position]
        labels[position:position] = [STATE] * len(copies[position])
    inputs = {name: view for name, view in section.inputs.items() if name in ("input", "ivector")}
    outputs = {"output": section.outputs["output"], f"{_STATE_FOR_SEGMENT}{following}": new}
    step = replace(
        section, primitives=primitives, labels=labels, inputs=inputs | {STATE: old}, outputs=outputs
    )
    return Plan(plan.buffers, [step], *place(plan.buffers, [step]), fixed_pairs=True)


def _as_rows(vectors: View, part: CarriedRows) -> View:
    """One matrix's part of each stream's vector, stream by stream."""
    return vectors.windows(part.cols, part.rows.shape[-1], part.cols, part.span.start)
