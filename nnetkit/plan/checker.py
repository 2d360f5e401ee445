"""Checks that a plan keeps the rules that its primitives state.

This is the full contract, for tests and debugging. A native back end repeats the part that its
memory safety rests on.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import NnetkitError, located
from nnetkit.plan import primitives as prim
from nnetkit.plan.plan import Plan
from nnetkit.plan.views import Role, View


def check_plan(plan: Plan) -> None:
    """Raise NnetkitError, naming the primitive, if bounds, shapes or overlaps are wrong."""
    for number, (offset, stride) in plan.placements.items():
        with located(f"bad plan: buffer {number}"):
            _require(0 <= number < len(plan.buffers), "it is placed but does not exist")
            rows, cols = plan.buffers[number][:2]
            _require(offset % 16 == 0 and stride % 16 == 0, "its place is not a multiple of 16")
            _require(stride >= cols, "its rows overlap")
            end = offset + (rows - 1) * stride + cols if rows else offset
            _require(offset >= 0 and end <= plan.arena_size, "it lies outside the arena")
    for number, section in enumerate(plan.sections):
        with located(f"bad plan: section {number}"):
            noise = [each.view for each in section.noise]
            for view in [*section.inputs.values(), *section.outputs.values(), *noise]:
                _check_view(plan, view)
        for position, primitive in enumerate(section.primitives):
            label = "".join(
                f" of {each}" for each in section.labels[position : position + 1] if each
            )
            kind = type(primitive).__name__
            with located(f"bad plan: section {number}, primitive {position} ({kind}{label})"):
                _check_primitive(plan, primitive)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise NnetkitError(fault)


def _check_view(plan: Plan, view: View) -> None:
    _require(min(view) >= 0, "a view has a negative field")
    _require(view.buffer < len(plan.buffers), f"buffer {view.buffer} does not exist")
    buffer = plan.buffers[view.buffer]
    if buffer.role == Role.TEMPORARY:
        _require(view.buffer in plan.placements, f"buffer {view.buffer} has no place in the arena")
    if view.height and (view.row_end > buffer.rows or view.col_end > buffer.cols):
        raise NnetkitError(f"{view} lies outside its buffer of {buffer.rows} x {buffer.cols}")


def _check_primitive(plan: Plan, primitive: prim.Primitive) -> None:
    _require(type(primitive) in _SHAPE_RULES, "it is not a primitive")
    read, written = prim.read_views(primitive), prim.written_views(primitive)
    for view in read + written:
        _check_view(plan, view)
    _SHAPE_RULES[type(primitive)](primitive)
    if type(primitive) in (prim.Map, prim.Softmax):
        read = [view for view in read if view != primitive.out]
    elif type(primitive) is prim.Product and primitive.bypass:
        view, index = primitive.bypass
        if view == primitive.out and index is None:
            read.pop()
    for out in written:
        _require(plan.buffers[out.buffer].role != Role.PARAMETER, "it writes to a parameter")
        _require(out.blocks < 2 or out.hop >= out.cols, "it writes to blocks that overlap")
        _require(out.rows < 2 or out.step, "it writes to one row twice")
        for view in read:
            if out.overlaps(view) and _share_elements(out, view):
                raise NnetkitError(f"it writes {out}, which overlaps the operand {view}")


def _share_elements(a: View, b: View) -> bool:
    def rows(view: View) -> IntArray:
        return view.row + view.step * np.arange(view.rows)

    def cols(view: View) -> IntArray:
        return view.col + view.hop * np.arange(view.blocks)[:, None] + np.arange(view.cols)

    return bool(np.isin(rows(a), rows(b)).any() and np.isin(cols(a), cols(b)).any())


def _shape(name: str, view: View | None, height: int, cols: int) -> None:
    if view and (view.height, view.cols) != (height, cols):
        raise NnetkitError(f"{name} is {view.height} x {view.cols}, not {height} x {cols}")


def _index(index: IntArray, length: int, bound: int) -> None:
    _require(index.shape == (length,), f"an index has the shape {index.shape}, not ({length},)")
    _require(index.dtype.kind in "iu", "an index does not hold integers")
    _require(((index >= -1) & (index < bound)).all(), "an index is out of range")


def _rows(name: str, rows: prim.Rows, height: int, cols: int) -> None:
    _shape(name, rows.view, height if rows.index is None else rows.view.height, cols)
    if rows.index is not None:
        _index(rows.index, height, rows.view.height)


def _product(p: prim.Product) -> None:
    width, depth = p.weights.height, p.weights.cols
    if p.transposed:
        width, depth = depth, width
    _shape("out", p.out, p.out.height, width)
    for rows, start in p.segments:
        _rows("a segment", rows, p.out.height, rows.view.cols)
        _require(0 <= start <= depth - rows.view.cols, "a segment lies outside the weights")
    for name in ("bias", "scale", "offset"):
        _shape(f"the {name}", getattr(p, name), 1, width)
    if p.bypass:
        _rows("the bypass", p.bypass, p.out.height, width)
    if p.pairs is not None:
        widths = [rows.view.cols for rows, _ in p.segments]
        is_splice = len(widths) in (2, 3) and len(set(widths)) == 1
        _require(is_splice, "pairs need two or three segments of one width")
        listed = np.sort(p.pairs[p.pairs != -1])
        is_complete = p.pairs.shape[1:] == (2,) and np.array_equal(listed, range(p.out.height))
        _require(is_complete, "its pairs do not hold each row once")


def _outer(p: prim.Outer) -> None:
    _shape("out", p.out, p.a.cols, p.b.cols)
    _shape("b", p.b, p.a.height, p.b.cols)


def _map(p: prim.Map) -> None:
    _require(0 <= p.op < len(prim.Op), "its function is unknown")
    _require(len(p.operands) == prim.Op(p.op).arity, "it has the wrong number of operands")
    for view in prim.read_views(p):
        height = 1 if view.height == 1 else p.out.height
        _shape("an operand", view, height, 1 if view.cols == 1 else p.out.cols)


def _reduce(p: prim.Reduce) -> None:
    _require(p.axis in (0, 1), "the axis is not 0 or 1")
    _shape("out", p.out, *((p.a.height, 1) if p.axis else (1, p.a.cols)))
    _shape("b", p.b, p.a.height, p.a.cols)


def _indexed(listed: View, picked: View, axis: int, index: IntArray) -> None:
    _require(axis in (0, 1), "the axis is not 0 or 1")
    if axis:
        _require(listed.height == picked.height, "out and the source differ in height")
        _index(index, listed.cols, picked.cols)
    else:
        _require(listed.cols == picked.cols, "out and the source differ in width")
        _index(index, listed.height, picked.height)


def _scatter(p: prim.Scatter) -> None:
    _indexed(p.source, p.out, p.axis, p.index)
    used = p.index[p.index >= 0]
    _require(p.accumulate or len(np.unique(used)) == len(used), "an index repeats")


def _sum_ranges(p: prim.SumRanges) -> None:
    _require(p.out.cols == p.source.cols, "out and the source differ in width")
    _require(p.ranges.shape == (p.out.height, 2), "there is not one range for each row")
    begin, end = p.ranges.T
    inside = (begin >= 0) & (begin < end) & (end <= p.source.height)
    _require((inside | (begin == end)).all(), "a range is out of bounds")


def _lstm_source(source: View, peepholes: View) -> None:
    _shape("peepholes", peepholes, 3, peepholes.cols)
    _require(source.cols - 5 * peepholes.cols in (0, 3), "the source does not fit the peepholes")


def _lstm_cell(p: prim.LstmCell) -> None:
    _lstm_source(p.source, p.peepholes)
    _shape("out", p.out, p.source.height, 2 * p.peepholes.cols)


def _lstm_cell_backward(p: prim.LstmCellBackward) -> None:
    _lstm_source(p.source, p.peepholes)
    cells = p.peepholes.cols
    _shape("out", p.out, p.source.height, p.source.cols)
    _shape("out_deriv", p.out_deriv, p.source.height, 2 * cells)
    _shape("peephole_gradient", p.peephole_gradient, 3, cells)
    _shape("value_sum", p.value_sum, 5, cells)
    _shape("slope_sum", p.slope_sum, 5, cells)
    _shape("repair", p.repair, 5, cells)


def _compression(plain: View, packed: View, kind: int, limit: float) -> None:
    _require(1 <= kind <= 4 and limit >= 0, "the kind or limit of compression is wrong")
    _shape("the packed matrix", packed, plain.height, prim.compressed_cols(plain.cols, kind))


def _lookup(p: prim.Lookup) -> None:
    _require(p.out.cols == p.source.cols, "out and the source differ in width")
    _shape("ids", p.ids, (p.source if p.scatter else p.out).height, 1)


def _attend(p: prim.Attend) -> None:
    height = p.source.height if p.ids else p.out.height
    _shape("the memory", p.source, height, p.out.cols * p.query.cols)
    _shape("the query", p.query, p.out.height, p.query.cols)
    _shape("ids", p.ids, p.out.height, 1)


_SHAPE_RULES: dict[type, Callable[[Any], None]] = {
    prim.Product: _product,
    prim.Outer: _outer,
    prim.Map: _map,
    prim.Reduce: _reduce,
    prim.Gather: lambda p: _indexed(p.out, p.source, p.axis, p.index),
    prim.Scatter: _scatter,
    prim.SumRanges: _sum_ranges,
    prim.Lookup: _lookup,
    prim.Attend: _attend,
    prim.Softmax: lambda p: _shape("the source", p.source, p.out.height, p.out.cols),
    prim.LstmCell: _lstm_cell,
    prim.LstmCellBackward: _lstm_cell_backward,
    prim.Compress: lambda p: _compression(p.source, p.out, p.kind, p.limit),
    prim.Expand: lambda p: _compression(p.out, p.source, p.kind, p.limit),
}
