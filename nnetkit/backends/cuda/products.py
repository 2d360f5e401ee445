"""Turns products into calls of cuBLAS, with one kernel before them and one after at most."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence

from nnetkit.backends.cuda.blas import Gemm, Plain
from nnetkit.backends.cuda.launches import Launch, Matrix, over_elements, pointer
from nnetkit.backends.cuda.packing import HALVES, Part, element_bytes, packing
from nnetkit.backends.cuda.places import Places
from nnetkit.plan.primitives import Outer, Product, Rows, Segment

Step = Launch | Gemm


def _in_place(places: Places, rows: Rows, precision: str) -> Plain | None:
    return places.plain(rows.view) if rows.index is None and precision not in HALVES else None


def _operand(
    places: Places, parts: Sequence[Rows], precision: str = "fp32"
) -> Generator[Step, None, Plain]:
    """The parts side by side as one matrix, which is a copy unless they are that already."""
    view, index = parts[0]
    if len(parts) == 1 and (found := _in_place(places, parts[0], precision)):
        return found
    height = view.height if index is None else len(index)
    packed = places.scratch(height, sum(each.view.cols for each in parts), element_bytes(precision))
    listed = [Part(places.matrix(view), places.table(index), view.cols) for view, index in parts]
    yield from packing(packed.address, listed, height, precision)
    return packed


def _groups(places: Places, p: Product, precision: str) -> Iterator[list[Segment]]:
    """The segments that each call of cuBLAS takes.

    Every further call passes over `out` again, so narrow segments are cheaper to join.
    """
    runs: list[list[Segment]] = []
    end = -1
    for segment in sorted(p.segments, key=lambda each: each.weight_col):
        if segment.rows.view.cols:
            if segment.weight_col != end:
                runs.append([])
            runs[-1].append(segment)
            end = segment.weight_col + segment.rows.view.cols
    for run in runs:
        depth = sum(segment.rows.view.cols for segment in run)
        readable = all(_in_place(places, segment.rows, precision) for segment in run)
        if readable and depth >= p.out.cols * (len(run) - 1):
            yield from ([segment] for segment in run)
        else:
            yield run


def product(p: Product, places: Places) -> Iterator[Step]:
    height, width = p.out.height, p.out.cols
    precision = places.precision(p.weights, p.transposed)
    groups = list(_groups(places, p, precision))
    if not groups:
        yield _epilogue(p, places, Matrix())
        return
    direct = None if p.bypass and p.bypass.view == p.out else places.plain(p.out)
    total = direct or places.scratch(height, width)
    if precision in HALVES:
        weights = places.half(p.weights)
    else:
        weights = yield from _operand(places, [Rows(p.weights)])
    hop = element_bytes(precision) * (weights.stride if p.transposed else 1)
    beta = float(bool(direct and p.accumulate))
    for group in groups:
        a = yield from _operand(places, [segment.rows for segment in group], precision)
        b = Plain(weights.address + hop * group[0].weight_col, weights.stride)
        shape = height, width, sum(segment.rows.view.cols for segment in group)
        yield Gemm(total, a, b, *shape, False, not p.transposed, p.alpha, beta, precision)
        beta = 1.0
    if not direct:
        yield _epilogue(p, places, Matrix(*total))
    elif p.bias or p.relu or p.scale or p.offset or p.bypass:
        yield _epilogue(p._replace(accumulate=False), places, Matrix(*total))


def _epilogue(p: Product, places: Places, total: Matrix) -> Launch:
    shape, matrix = (p.out.height, p.out.cols), places.matrix
    bypass, index = p.bypass or (None, None)
    return Launch(
        "epilogue",
        over_elements(*shape),
        *(matrix(p.out), total, p.accumulate, matrix(p.bias), p.relu),
        *(matrix(p.scale, 1.0), matrix(p.offset), matrix(bypass), pointer(places.table(index))),
        *(float(p.bypass_scale), *shape),
    )


def outer(p: Outer, places: Places) -> Iterator[Step]:
    if not p.a.height:
        return
    a = yield from _operand(places, [Rows(p.a)])
    b = yield from _operand(places, [Rows(p.b)])
    shape, direct = (p.a.cols, p.b.cols), places.plain(p.out)
    total, beta = direct or places.scratch(*shape), float(bool(direct))
    yield Gemm(total, a, b, *shape, p.a.height, True, False, p.alpha, beta, places.precision())
    if not direct:
        yield _epilogue(Product(p.out, (), p.b, accumulate=True), places, Matrix(*total))
