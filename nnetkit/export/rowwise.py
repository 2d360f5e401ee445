"""A row-wise component as ONNX operators, translated from the primitives that it states."""

from __future__ import annotations

import copy
from itertools import groupby

import numpy as np

from nnetkit.base.errors import NnetkitError
from nnetkit.export.graph import FLOAT, OnnxGraph
from nnetkit.nnet.component import Component
from nnetkit.plan import primitives as prim
from nnetkit.plan.builder import Builder
from nnetkit.plan.primitives import Op
from nnetkit.plan.views import Role, View

_FRAMES = 100_003  # stands for the dynamic number of rows: a prime that no other height holds
_PLAIN_OPS = "Abs Sqrt Exp Log Sigmoid Tanh Add Sub Mul Div Max Min Pow"
_ONNX_NAMES = {Op[name.upper()]: name for name in _PLAIN_OPS.split()}


def rowwise(g: OnnxGraph, name: str, component: Component, x: str | None, zeros: str) -> str:
    """`zeros` is a column with a row for each frame."""
    if hasattr(component, "max_rows_process"):  # a composite would work a few rows at a time
        component = copy.copy(component)
        vars(component)["max_rows_process"] = _FRAMES
    b = Builder(lambda _, tensor: component.tensor(tensor))
    b.owner = name
    source = b.temporary(_FRAMES, max(component.input_dim, 1))
    target = b.temporary(_FRAMES, component.output_dim)
    component.forward(b, source, target, None)
    if b.sections[0].noise:
        raise NnetkitError("it is random at test time")
    memory = _ColumnOrigins(g, b, component, zeros)
    if x:
        memory.write(source, x)
    for primitive in b.sections[0].primitives:
        result = _result(g, memory, primitive)
        result = g.scaled(result, getattr(primitive, "alpha", 1))
        if not prim.overwrites(primitive) and memory.is_written(primitive.out):
            result = g("Add", memory.read(primitive.out), result)
        memory.write(primitive.out, result)
    return memory.read(target)


def _columns(view: View) -> list[int]:
    starts = view.col + view.hop * np.arange(view.blocks)
    return (starts[:, None] + np.arange(view.cols)).ravel().tolist()


class _ColumnOrigins:
    """Knows which column of which tensor holds each column of each buffer."""

    def __init__(self, g: OnnxGraph, b: Builder, component: Component, zeros: str) -> None:
        self._g, self._buffers, self._component, self._zeros = g, b.buffers, component, zeros
        self._origins: dict[tuple[int, int], tuple[str, int]] = {}
        self._widths: dict[str, int] = {}

    def zeros(self, height: int, cols: int) -> str:
        if height % _FRAMES:
            return self._g.constant(np.zeros((height, cols)))
        wide = self._g("Expand", self._zeros, [1, height // _FRAMES * cols])
        return self._g("Reshape", wide, [-1, cols])

    def is_written(self, view: View) -> bool:
        return any((view.buffer, col) in self._origins for col in _columns(view))

    def _check_whole(self, view: View) -> None:
        if view.rows != self._buffers[view.buffer].rows:
            raise NnetkitError("it mixes rows in a way that has no translation")

    def write(self, view: View, value: str) -> None:
        self._check_whole(view)
        if view.blocks > 1:
            value = self._g("Reshape", value, [-1, view.blocks * view.cols])
        self._widths[value] = view.blocks * view.cols
        for number, col in enumerate(_columns(view)):
            self._origins[view.buffer, col] = value, number

    def read(self, view: View) -> str:
        g, buffer = self._g, self._buffers[view.buffer]
        if buffer.role == Role.PARAMETER:
            matrix = np.atleast_2d(self._component.tensor(buffer.name))
            part = matrix[view.row : view.row_end : view.step, _columns(view)]
            return g.constant(part.reshape(-1, view.cols))
        self._check_whole(view)
        zero = self.zeros(view.rows, 1)
        self._widths[zero] = 1
        origins = [self._origins.get((view.buffer, col), (zero, 0)) for col in _columns(view)]
        # Columns that are neighbours in one tensor are one Slice. Too many of those are a Gather.
        runs = groupby(enumerate(origins), lambda each: (each[1][0], each[1][1] - each[0]))
        spans = [[origin for _, origin in run] for _, run in runs]
        sources = list(dict.fromkeys(value for value, _ in origins))
        if len(spans) <= len(sources) + 1:
            result = g.concat([self._cols(*span[0], len(span)) for span in spans])
        else:
            starts = dict(zip(sources, np.cumsum([0, *map(self._widths.get, sources)]).tolist()))
            result = g("Gather", g.concat(sources), [starts[v] + col for v, col in origins], axis=1)
        return g("Reshape", result, [-1, view.cols]) if view.blocks > 1 else result

    def _cols(self, value: str, start: int, count: int) -> str:
        return value if count == self._widths[value] else self._g.cols(value, start, count)


def _result(g: OnnxGraph, memory: _ColumnOrigins, p: prim.Primitive) -> str:
    """The primitive's value, before its alpha and before it is added to anything."""
    if type(p) is prim.Map:
        return _map(g, memory, p)
    if type(p) is prim.Product and not (p.relu or p.scale or p.offset):
        parts = [memory.read(segment.rows.view) for segment in p.segments]
        bias = [g("Reshape", memory.read(p.bias), [-1])] if p.bias else []
        result = g("Gemm", g.concat(parts), memory.read(p.weights), *bias, transB=1 - p.transposed)
        if p.bypass:
            result = g("Add", result, g.scaled(memory.read(p.bypass.view), p.bypass_scale))
        return result
    if type(p) is prim.SumRanges and _sums_equal_runs(p):
        shape = [-1, p.source.height // p.out.height, p.out.cols]
        return g("ReduceSum", g("Reshape", memory.read(p.source), shape), [1], keepdims=0)
    if type(p) is prim.Reduce and p.axis == 1:
        return g("ReduceSum", g.fold("Mul", [memory.read(v) for v in (p.a, p.b) if v]), [1])
    if type(p) is prim.Gather and p.axis == 1:
        padded = g.concat([memory.read(p.source), memory.zeros(p.source.height, 1)])
        return g("Gather", padded, np.where(p.index < 0, p.source.cols, p.index), axis=1)
    if type(p) is prim.Scatter and p.axis == 1 and p.accumulate:
        return g("MatMul", memory.read(p.source), 1.0 * (p.index[:, None] == range(p.out.cols)))
    if type(p) is prim.Softmax:
        return g("LogSoftmax" if p.log else "Softmax", memory.read(p.source), axis=1)
    if type(p) is prim.LstmCell:
        return _lstm_cell(g, memory, p)
    raise NnetkitError(f"its {type(p).__name__} step has no translation")


def _sums_equal_runs(p: prim.SumRanges) -> bool:
    edges = np.arange(p.out.height)[:, None] + np.arange(2)
    return np.array_equal(p.ranges, edges * (p.source.height // p.out.height))


def _map(g: OnnxGraph, memory: _ColumnOrigins, p: prim.Map) -> str:
    a, *others = (memory.read(x) if isinstance(x, View) else g.constant(x) for x in p.operands)
    if p.op is Op.MAX and p.operands[1:] == (0.0,):
        result = g("Relu", a)
    elif p.op in _ONNX_NAMES:
        result = g(_ONNX_NAMES[p.op], a, *others)
    elif p.op in (Op.GREATER, Op.EQUAL):
        result = g("Cast", g(p.op.name.title(), a, *others), to=FLOAT)
    elif p.op is Op.MUL_ADD:
        result = g("Add", g("Mul", a, others[0]), others[1])
    elif p.op is Op.WHERE:
        result = g.where(a, *others)
    elif p.op is Op.COPY:
        result = a
    else:
        raise NnetkitError(f"its function {p.op.name} has no translation")
    views = prim.read_views(p)
    is_full = any(v.height == p.out.height for v in views) and any(
        v.cols == p.out.cols for v in views
    )
    return result if is_full else g("Add", result, memory.zeros(p.out.height, p.out.cols))


def _lstm_cell(g: OnnxGraph, memory: _ColumnOrigins, p: prim.LstmCell) -> str:
    cells = p.peepholes.cols
    i, f, c, o, old = (memory.read(p.source.col_range(n * cells, cells)) for n in range(5))

    def gate(number: int, value: str, cell: str) -> str:
        peephole = memory.read(p.peepholes.row_range(number, 1))
        opened = g("Sigmoid", g("Add", value, g("Mul", peephole, cell)))
        if p.source.cols == 5 * cells:
            return opened
        return g("Mul", opened, memory.read(p.source.col_range(5 * cells + number, 1)))

    cell = g("Add", g("Mul", gate(1, f, old), old), g("Mul", gate(0, i, old), g("Tanh", c)))
    return g.concat([cell, g("Mul", gate(2, o, cell), g("Tanh", cell))])
