"""Turns each primitive into launches of kernels and calls of cuBLAS."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nnetkit.backends.cuda.addresses import Addresses
from nnetkit.backends.cuda.launches import (
    KernelMatrix,
    Launch,
    over_columns,
    over_elements,
    over_rows,
    pointer,
)
from nnetkit.backends.cuda.products import DeviceCall, outer, product
from nnetkit.plan import primitives as prim
from nnetkit.plan.views import View

_ROWS_PER_PART = 256  # of a sum down tall columns, which takes two rounds to keep the GPU busy
_MAX_PARTS = 256
_LOOKUP_LANES = 64


def steps_of(primitive: prim.Primitive, addresses: Addresses) -> list[DeviceCall]:
    if not (primitive.out.height and primitive.out.cols):
        return []
    addresses.free_scratch()
    return list(_RULES[type(primitive)](primitive, addresses))


def _each_element(name: str, height: int, cols: int, *arguments: Any) -> Launch:
    return Launch(name, over_elements(height, cols), *arguments, height, cols)


def _filling(name: str, out: View, addresses: Addresses, *arguments: Any) -> Launch:
    return _each_element(name, out.height, out.cols, addresses.matrix(out), *arguments)


def _broadcast(operand: prim.Operand, addresses: Addresses) -> KernelMatrix:
    if not isinstance(operand, View):
        with np.errstate(over="ignore"):
            return KernelMatrix(number=float(np.float32(operand)))
    matrix = addresses.matrix(operand)._replace(col_step=int(operand.cols > 1))
    return matrix._replace(step=0) if operand.height == 1 else matrix


def _map(p: prim.Map, addresses: Addresses) -> Iterator[DeviceCall]:
    operands = [_broadcast(each, addresses) for each in (*p.operands, 0.0, 0.0)[:3]]
    yield _filling("map", p.out, addresses, int(p.op), *operands, float(p.alpha), p.accumulate)


def _reduce(p: prim.Reduce, addresses: Addresses) -> Iterator[DeviceCall]:
    out, a, b = addresses.matrix(p.out), addresses.matrix(p.a), addresses.matrix(p.b, 1.0)
    height, cols, scaling = p.a.height, p.a.cols, (float(p.alpha), p.accumulate)
    if p.axis:
        yield Launch("sum_across", over_rows(height, cols), out, a, b, *scaling, height, cols)
        return
    parts = min(height // _ROWS_PER_PART, _MAX_PARTS)
    if parts > 1:
        partial = KernelMatrix(*addresses.scratch(parts, cols))
        yield Launch("sum_down", over_columns(cols, parts), partial, a, b, 1.0, False, height, cols)
        a, b, height = partial, KernelMatrix(number=1.0), parts
    yield Launch("sum_down", over_columns(cols, 1), out, a, b, *scaling, height, cols)


def _gather(p: prim.Gather, addresses: Addresses) -> Iterator[DeviceCall]:
    source, index = addresses.matrix(p.source), pointer(addresses.table(p.index))
    yield _filling("gather", p.out, addresses, source, p.axis, index, float(p.alpha), p.accumulate)


def _scatter(p: prim.Scatter, addresses: Addresses) -> Iterator[DeviceCall]:
    """The index is known, so the sources of each target are listed and need no atomics."""
    members = np.argsort(p.index, kind="stable")[np.count_nonzero(p.index < 0) :]
    targets, starts, counts = np.unique(p.index[members], return_index=True, return_counts=True)
    if len(targets):
        ranges = np.stack([starts, starts + counts], 1)
        tables = [pointer(addresses.table(each)) for each in (targets, ranges, members)]
        shape = (p.out.height, len(targets)) if p.axis else (len(targets), p.out.cols)
        views, scaling = map(addresses.matrix, (p.out, p.source)), (float(p.alpha), p.accumulate)
        yield _each_element("sum_groups", *shape, *views, p.axis, *tables, *scaling)


def _sum_ranges(p: prim.SumRanges, addresses: Addresses) -> Iterator[DeviceCall]:
    tables = pointer(0), pointer(addresses.table(p.ranges)), pointer(0)
    source, scaling = addresses.matrix(p.source), (float(p.alpha), p.accumulate)
    yield _filling("sum_groups", p.out, addresses, source, 0, *tables, *scaling)


def _lookup(p: prim.Lookup, addresses: Addresses) -> Iterator[DeviceCall]:
    out, source, ids = map(addresses.matrix, (p.out, p.source, p.ids))
    if p.scatter:
        heights, lanes = (p.out.height, p.source.height), min(p.out.height, _LOOKUP_LANES)
        yield _each_element("lookup_backward", lanes, p.out.cols, out, source, ids, *heights)
    else:
        yield _filling("lookup", p.out, addresses, source, ids, p.source.height)


def _attend(p: prim.Attend, addresses: Addresses) -> Iterator[DeviceCall]:
    operands = *map(addresses.matrix, (p.source, p.query, p.ids)), p.source.height
    if p.mix:
        yield _filling("attend_mix", p.out, addresses, *operands, p.query.cols)
    else:
        shape = p.out.height, p.out.cols, p.query.cols
        grid = over_rows(p.out.height * p.out.cols, p.query.cols)
        yield Launch("attend_scores", grid, addresses.matrix(p.out), *operands, *shape)


def _softmax(p: prim.Softmax, addresses: Addresses) -> Iterator[DeviceCall]:
    shape, views = (p.out.height, p.out.cols), map(addresses.matrix, (p.out, p.source))
    yield Launch("softmax", over_rows(*shape), *views, p.log, *shape)


def _lstm_cell(p: prim.LstmCell, addresses: Addresses) -> Iterator[DeviceCall]:
    cells, views = p.peepholes.cols, map(addresses.matrix, p)
    yield _each_element("lstm_cell", p.out.height, cells, *views, p.source.cols > 5 * cells)


def _lstm_cell_backward(p: prim.LstmCellBackward, addresses: Addresses) -> Iterator[DeviceCall]:
    height, cells, views = p.out.height, p.peepholes.cols, map(addresses.matrix, p)
    has_sums = p.peephole_gradient or p.value_sum or p.slope_sum
    grid = over_columns(cells, 1 if has_sums else min(-(-height // 16), _MAX_PARTS))
    yield Launch("lstm_cell_backward", grid, *views, p.source.cols > 5 * cells, height, cells)


def _codes(kind: int) -> tuple[int, bool, float]:
    """Their bits, whether they have a sign, and the largest."""
    bits, signed = 8 if kind <= 2 else 16, kind % 2 == 1
    return bits, signed, 2.0 ** (bits - signed) - 1


def _compress(p: prim.Compress, addresses: Addresses) -> Iterator[DeviceCall]:
    bits, signed, top = _codes(p.kind)
    ranges = top / p.limit if p.limit else 0.0, -top if signed else 0.0, top
    yield _filling(
        "compress", p.out, addresses, addresses.matrix(p.source), bits, *ranges, p.source.cols
    )


def _expand(p: prim.Expand, addresses: Addresses) -> Iterator[DeviceCall]:
    bits, signed, top = _codes(p.kind)
    scale = p.limit / top if p.limit else 1.0
    yield _filling("expand", p.out, addresses, addresses.matrix(p.source), bits, signed, scale)


_RULES: dict[type, Callable[[Any, Addresses], Iterator[DeviceCall]]] = {
    prim.Product: product,
    prim.Outer: outer,
    prim.Map: _map,
    prim.Reduce: _reduce,
    prim.Gather: _gather,
    prim.Scatter: _scatter,
    prim.SumRanges: _sum_ranges,
    prim.Lookup: _lookup,
    prim.Attend: _attend,
    prim.Softmax: _softmax,
    prim.LstmCell: _lstm_cell,
    prim.LstmCellBackward: _lstm_cell_backward,
    prim.Compress: _compress,
    prim.Expand: _expand,
}
