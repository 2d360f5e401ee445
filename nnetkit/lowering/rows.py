"""Kaldi's row commands as primitives. Evenly spaced rows become plain strided copies."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.plan.builder import Builder
from nnetkit.plan.primitives import Gather, Scatter
from nnetkit.plan.views import View

ViewOf = Callable[[int], View]


def evenly_spaced(view: View, rows: IntArray) -> View | None:
    """The rows of the view as a view, if they rise in equal steps."""
    first = int(rows[0])
    step = int(rows[1]) - first if rows.size > 1 else 1
    if first < 0 or step < 1 or (rows[1:] - rows[:-1] != step).any():
        return None
    return view.row_range(first, rows.size, step)


def gather(b: Builder, out: View, source: View, index: IntArray, alpha: float, add: bool) -> None:
    used = np.flatnonzero(index >= 0)
    start, end = (int(used[0]), int(used[-1]) + 1) if used.size else (0, 0)
    for first, count in ((0, start), (end, out.rows - end)):
        if count and not add:
            b.copy(out.row_range(first, count), 0.0)
    if used.size:
        out, index = out.row_range(start, end - start), index[start:end]
        regular = evenly_spaced(source, index)
        if regular:
            b.copy(out, regular, alpha=alpha, accumulate=add)
        else:
            b.emit(Gather(out, 0, source, index, alpha, add))


def _by_submatrix(pairs: IntArray) -> Iterator[tuple[int, IntArray, IntArray]]:
    """Each submatrix that the pairs name, with their positions and its rows."""
    order = pairs[:, 0].argsort(kind="stable")
    numbers, starts = np.unique(pairs[order, 0], return_index=True)
    for number, positions in zip(numbers.tolist(), np.split(order, starts[1:])):
        if number >= 0:
            yield number, positions, pairs[positions, 1]


def _spread_out(own: View, positions: IntArray, rows: IntArray) -> tuple[View, IntArray]:
    """A view that holds the positions, and an index for it with -1 at its other rows."""
    regular = evenly_spaced(own, positions)
    if regular:
        return regular, rows
    first = int(positions[0])
    index = np.full(positions[-1] - first + 1, -1, np.int32)
    index[positions - first] = rows
    return own.row_range(first, index.size), index


def gather_multi(
    b: Builder, out: View, pairs: IntArray, view_of: ViewOf, alpha: float, add: bool
) -> None:
    parts = [
        (view_of(number), *_spread_out(out, positions, rows))
        for number, positions, rows in _by_submatrix(pairs)
    ]
    gaps = (pairs[:, 0] < 0).any() or sum(index.size for _, _, index in parts) > out.rows
    if gaps and not add:
        b.copy(out, 0.0)
    for source, part, index in parts:
        gather(b, part, source, index, alpha, add or bool(gaps))


def scatter_multi(
    b: Builder, source: View, pairs: IntArray, view_of: ViewOf, alpha: float, add: bool
) -> None:
    for number, positions, rows in _by_submatrix(pairs):
        part, index = _spread_out(source, positions, rows)
        regular = evenly_spaced(view_of(number), index)
        if regular:
            b.copy(regular, part, alpha=alpha, accumulate=add)
        else:
            b.emit(Scatter(view_of(number), 0, part, index, alpha, add))
