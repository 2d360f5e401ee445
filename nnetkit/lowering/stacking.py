"""Builds a splice of a recurrence's frames from one stack of them, which products read in place.

A recurrence leaves each frame in its own matrix, which an `Append` copies once for each offset.
"""

from __future__ import annotations

from itertools import groupby, pairwise

from nnetkit.lowering.forwarding import as_copy
from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import Map, Op, Primitive
from nnetkit.plan.views import Buffer, View


def stack_splices(buffers: list[Buffer], section: Section) -> None:
    primitives: list[Primitive] = []
    labels: list[str] = []
    labelled = zip(section.primitives, section.labels)
    for target, group in groupby(labelled, lambda each: _target(each[0])):
        run, names = zip(*group)
        stacked = target and len(run) > 3 and _stacked(buffers, run)
        primitives += stacked or run
        labels += [names[0]] * len(stacked) if stacked else names
    section.primitives, section.labels = primitives, labels


def _target(primitive: Primitive) -> tuple[int, int] | None:
    """The buffer and the width that a plain copy from another buffer fills."""
    if type(primitive) is not Map or primitive.accumulate or primitive.alpha != 1:
        return None
    out, source = primitive.out, as_copy(primitive)
    if not source or source.view.buffer == out.buffer or (out.step, out.blocks) != (1, 1):
        return None
    return out.buffer, out.cols


def _stacked(buffers: list[Buffer], copies: tuple[Map, ...]) -> list[Primitive] | None:
    """None unless the copies fill blocks of columns with runs of the same frames."""
    starts: dict[View | float, int] = {}  # of each frame in the stack
    blocks: dict[int, tuple[View, int]] = {}  # by first column: what is filled, and from which row
    height = 0
    for copy in copies:
        out, (frame,) = copy.out, copy.operands
        if frame not in starts:
            starts[frame], height = height, height + out.rows
        filled, first = blocks.get(out.col) or (out._replace(rows=0), starts[frame])
        if (out.row, starts[frame]) != (filled.row + filled.rows, first + filled.rows):
            return None  # a block must go on with the next frame of the stack
        blocks[out.col] = filled._replace(rows=filled.rows + out.rows), first
    cols = copies[0].out.cols
    blocks_overlap = any(after - before < cols for before, after in pairwise(sorted(blocks)))
    if blocks_overlap or len(starts) + len(blocks) >= len(copies):
        return None
    stack = View(len(buffers), 0, height, 0, cols)
    buffers.append(Buffer(height, cols))
    into_stack = [
        Map(stack.row_range(start, end - start), Op.COPY, (frame,))
        for frame, (start, end) in zip(starts, pairwise([*starts.values(), height]))
    ]
    # Forwarding will turn these into segments of the product that reads them.
    out_of_stack = [
        Map(out, Op.COPY, (stack.row_range(row, out.rows),)) for out, row in blocks.values()
    ]
    return [*into_stack, *out_of_stack]
