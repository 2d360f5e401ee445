"""Each primitive's arithmetic in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.plan import primitives as prim
from nnetkit.plan.primitives import Op
from nnetkit.plan.views import View

Locator = Callable[[View], FloatArray]  # a view's memory, as rows x blocks x columns

_INTEGERS: dict[int, type[np.integer[Any]]] = {1: np.int8, 2: np.uint8, 3: np.int16, 4: np.uint16}


def evaluate(primitive: prim.Primitive, locate: Locator) -> None:
    _RULES[type(primitive)](primitive, _Memory(locate))


class _Memory:
    def __init__(self, locate: Locator) -> None:
        self.locate = locate

    def read(self, view: View) -> FloatArray:
        return self.locate(view).reshape(view.height, view.cols)

    def rows(self, rows: prim.Rows) -> FloatArray:
        values = self.read(rows.view)
        return values if rows.index is None else _pick(values, rows.index)

    def write(self, view: View, values: FloatArray, alpha: float = 1, add: bool = False) -> None:
        target = self.locate(view)
        if alpha != 1:
            values = values * target.dtype.type(alpha)
        values = np.broadcast_to(values, (view.height, view.cols)).reshape(target.shape)
        target[...] = target + values if add else values


def _pick(values: FloatArray, index: IntArray) -> FloatArray:
    picked = np.zeros((len(index), values.shape[1]), values.dtype)
    picked[index >= 0] = values[index[index >= 0]]
    return picked


def _sigmoid(x: FloatArray) -> FloatArray:
    return 1 / (1 + np.exp(-x))


_FUNCTIONS: dict[Op, Callable[..., Any]] = {
    Op.COPY: lambda a: a,
    Op.ABS: np.abs,
    Op.SQRT: np.sqrt,
    Op.EXP: np.exp,
    Op.LOG: np.log,
    Op.SIGMOID: _sigmoid,
    Op.TANH: np.tanh,
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MUL: np.multiply,
    Op.DIV: np.divide,
    Op.MAX: np.maximum,
    Op.MIN: np.minimum,
    Op.POW: np.power,
    Op.GREATER: lambda a, b: (a > b).astype(a.dtype),
    Op.EQUAL: lambda a, b: (a == b).astype(a.dtype),
    Op.SIGMOID_SLOPE: lambda a, b: a * (1 - a) * b,
    Op.TANH_SLOPE: lambda a, b: (1 - a * a) * b,
    Op.MUL_ADD: lambda a, b, c: a * b + c,
    Op.WHERE: lambda a, b, c: np.where(a > 0, b, c),
}


def _product(p: prim.Product, memory: _Memory) -> None:
    weights = memory.read(p.weights) if p.transposed else memory.read(p.weights).T
    total = np.zeros((p.out.height, p.out.cols), weights.dtype)
    for rows, start in p.segments:
        total += memory.rows(rows) @ weights[start : start + rows.view.cols]
    total *= p.alpha
    if p.accumulate:
        total += memory.read(p.out)
    if p.bias:
        total += memory.read(p.bias)
    if p.relu:
        total = np.maximum(total, 0)
    if p.scale:
        total *= memory.read(p.scale)
    if p.offset:
        total += memory.read(p.offset)
    if p.bypass:
        total += p.bypass_scale * memory.rows(p.bypass)
    memory.write(p.out, total)


def _outer(p: prim.Outer, memory: _Memory) -> None:
    memory.write(p.out, memory.read(p.a).T @ memory.read(p.b), p.alpha, add=True)


def _map(p: prim.Map, memory: _Memory) -> None:
    dtype = memory.locate(p.out).dtype
    operands = [
        memory.read(each) if isinstance(each, View) else np.full((1, 1), each, dtype)
        for each in p.operands
    ]
    memory.write(p.out, _FUNCTIONS[p.op](*operands), p.alpha, p.accumulate)


def _reduce(p: prim.Reduce, memory: _Memory) -> None:
    terms = memory.read(p.a) * memory.read(p.b) if p.b else memory.read(p.a)
    memory.write(p.out, terms.sum(p.axis, np.float64, keepdims=True), p.alpha, p.accumulate)


def _gather(p: prim.Gather, memory: _Memory) -> None:
    source = memory.read(p.source)
    picked = _pick(source.T, p.index).T if p.axis else _pick(source, p.index)
    memory.write(p.out, picked, p.alpha, p.accumulate)


def _scatter(p: prim.Scatter, memory: _Memory) -> None:
    result, source = memory.read(p.out).copy(), memory.read(p.source)
    target, source = (result.T, source.T) if p.axis else (result, source)
    used = p.index >= 0
    if p.accumulate:
        np.add.at(target, p.index[used], p.alpha * source[used])
    else:
        target[p.index[used]] = p.alpha * source[used]
    memory.write(p.out, result)


def _as_index(ids: FloatArray, table: View) -> IntArray:
    return np.where((ids >= 0) & (ids < table.height), ids, -1)[:, 0].astype(np.int64)


def _attend(p: prim.Attend, memory: _Memory) -> None:
    rows = memory.rows(prim.Rows(p.source, p.ids and _as_index(memory.read(p.ids), p.source)))
    query, height = memory.read(p.query), p.out.height
    if p.mix:
        result = query[:, None] @ rows.reshape(height, p.query.cols, p.out.cols)
    else:
        result = rows.reshape(height, p.out.cols, p.query.cols) @ query[:, :, None]
    memory.write(p.out, result.reshape(height, p.out.cols))


def _lookup(p: prim.Lookup, memory: _Memory) -> None:
    index = _as_index(memory.read(p.ids), p.out if p.scatter else p.source)
    if p.scatter:
        _scatter(prim.Scatter(p.out, 0, p.source, index, accumulate=True), memory)
    else:
        _gather(prim.Gather(p.out, 0, p.source, index), memory)


def _sum_ranges(p: prim.SumRanges, memory: _Memory) -> None:
    source = memory.read(p.source)
    sums = np.zeros((p.out.height, p.out.cols))
    for row, (begin, end) in enumerate(p.ranges):
        sums[row] = source[begin:end].sum(0, np.float64)
    memory.write(p.out, sums, p.alpha, p.accumulate)


def _softmax(p: prim.Softmax, memory: _Memory) -> None:
    source = memory.read(p.source)
    shifted = source - source.max(1, keepdims=True, initial=-np.inf)
    total = np.exp(shifted).sum(1, keepdims=True)
    memory.write(p.out, shifted - np.log(total) if p.log else np.exp(shifted) / total)


class _Lstm:
    """The forward values of the cell, which its derivative needs as well."""

    def __init__(self, source: FloatArray, peepholes: FloatArray) -> None:
        width = 5 * peepholes.shape[1]
        i, f, c, o, self.previous = np.split(source[:, :width], 5, axis=1)
        self.keep = source[:, width:].T[:, :, None] if source.shape[1] > width else (1, 1, 1)
        self.i = _sigmoid(i + peepholes[0] * self.previous)
        self.f = _sigmoid(f + peepholes[1] * self.previous)
        self.g = np.tanh(c)
        self.cell = self.keep[1] * self.f * self.previous + self.keep[0] * self.i * self.g
        self.o = _sigmoid(o + peepholes[2] * self.cell)
        self.h = np.tanh(self.cell)


def _lstm_cell(p: prim.LstmCell, memory: _Memory) -> None:
    s = _Lstm(memory.read(p.source), memory.read(p.peepholes))
    memory.write(p.out, np.hstack([s.cell, s.keep[2] * s.o * s.h]))


def _lstm_cell_backward(p: prim.LstmCellBackward, memory: _Memory) -> None:
    peepholes = memory.read(p.peepholes)
    s = _Lstm(memory.read(p.source), peepholes)
    values = [s.i, s.f, s.g, s.o, s.h]
    slopes = [s.i * (1 - s.i), s.f * (1 - s.f), 1 - s.g**2, s.o * (1 - s.o), 1 - s.h**2]
    d_cell, d_output = np.split(memory.read(p.out_deriv), 2, axis=1)
    d_output = d_output * s.keep[2]
    inwards = [1 - 2 * s.i, 1 - 2 * s.f, -s.g, 1 - 2 * s.o, -s.h]
    pulls = [a * b for a, b in zip(inwards, memory.read(p.repair))] if p.repair else [0] * 5
    d_o = d_output * s.h * slopes[3] + pulls[3]
    d_cell = d_cell + d_output * s.o * slopes[4] + d_o * peepholes[2] + pulls[4]
    d_i = d_cell * s.keep[0] * s.g * slopes[0] + pulls[0]
    d_f = d_cell * s.keep[1] * s.previous * slopes[1] + pulls[1]
    d_c = d_cell * s.keep[0] * s.i * slopes[2] + pulls[2]
    d_previous = d_cell * s.keep[1] * s.f + d_i * peepholes[0] + d_f * peepholes[1]
    for view, terms in (
        (p.peephole_gradient, [d_i * s.previous, d_f * s.previous, d_o * s.cell]),
        (p.value_sum, values),
        (p.slope_sum, slopes),
    ):
        if view:
            memory.write(view, np.sum(terms, axis=1), add=True)
    d_dropout = np.zeros((p.out.height, p.out.cols - 5 * p.peepholes.cols))
    memory.write(p.out, np.hstack([d_i, d_f, d_c, d_o, d_previous, d_dropout]))


def _compress(p: prim.Compress, memory: _Memory) -> None:
    source, integer = memory.read(p.source), _INTEGERS[p.kind]
    top = np.iinfo(integer).max
    if p.limit:
        bottom = -top if p.kind % 2 else 0
        codes = np.rint(np.clip(np.nan_to_num(source * (top / p.limit)), bottom, top))
    else:
        codes = source > 0
    packed = np.zeros((p.out.height, p.out.cols), source.dtype)
    packed.view(integer)[:, : p.source.cols] = codes
    memory.write(p.out, packed)


def _expand(p: prim.Expand, memory: _Memory) -> None:
    source, integer = np.ascontiguousarray(memory.read(p.source)), _INTEGERS[p.kind]
    codes = source.view(integer)[:, : p.out.cols].astype(source.dtype)
    memory.write(p.out, codes, p.limit / np.iinfo(integer).max if p.limit else 1)


_RULES: dict[type, Callable[[Any, _Memory], None]] = {
    prim.Product: _product,
    prim.Outer: _outer,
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
