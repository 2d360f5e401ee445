"""Turns products into calls of cuBLAS, with one kernel before them and one after at most."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence

from nnetkit.backends.cuda.addresses import Addresses
from nnetkit.backends.cuda.blas import Gemm, Plain
from nnetkit.backends.cuda.launches import KernelMatrix, Launch, over_elements, pointer
from nnetkit.backends.cuda.packing import HALVES, Part, element_bytes, packing
from nnetkit.plan.primitives import Outer, Product, ProductSegment, Rows

DeviceCall = Launch | Gemm


def _in_place(addresses: Addresses, rows: Rows, precision: str) -> Plain | None:
    return addresses.plain(rows.view) if rows.index is None and precision not in HALVES else None


def _operand(
    addresses: Addresses, parts: Sequence[Rows], precision: str = "fp32"
) -> Generator[DeviceCall, None, Plain]:
    """The parts side by side as one matrix, which is a copy unless they are that already."""
    view, index = parts[0]
    if len(parts) == 1 and (found := _in_place(addresses, parts[0], precision)):
        return found
    height = view.height if index is None else len(index)
    packed = addresses.scratch(
        height, sum(each.view.cols for each in parts), element_bytes(precision)
    )
    listed = [
        Part(addresses.matrix(view), addresses.table(index), view.cols) for view, index in parts
    ]
    yield from packing(packed.address, listed, height, precision)
    return packed


def _groups(addresses: Addresses, p: Product, precision: str) -> Iterator[list[ProductSegment]]:
    """The segments that each call of cuBLAS takes.

    Every further call passes over `out` again, so narrow segments are cheaper to join.
    """
    runs: list[
        list[ProductSegment]
    ] = []  # of segments that meet neighbouring columns of the weights
    end = -1
    for segment in sorted(p.segments, key=lambda each: each.weight_col):
        if segment.rows.view.cols:
            if segment.weight_col != end:
                runs.append([])
            runs[-1].append(segment)
            end = segment.weight_col + segment.rows.view.cols
    for run in runs:
        depth = sum(segment.rows.view.cols for segment in run)
        readable = all(_in_place(addresses, segment.rows, precision) for segment in run)
        if readable and depth >= p.out.cols * (len(run) - 1):
            yield from ([segment] for segment in run)
        else:
            yield run


def product(p: Product, addresses: Addresses) -> Iterator[DeviceCall]:
    height, width = p.out.height, p.out.cols
    precision = addresses.precision(p.weights, p.transposed)
    groups = list(_groups(addresses, p, precision))
    if not groups:
        yield _epilogue(p, addresses, KernelMatrix())
        return
    # cuBLAS writes straight to `out` if it can, and unless the bypass is still to be read there.
    direct = None if p.bypass and p.bypass.view == p.out else addresses.plain(p.out)
    total = direct or addresses.scratch(height, width)
    if precision in HALVES:
        weights = addresses.half(p.weights)
    else:
        weights = yield from _operand(addresses, [Rows(p.weights)])
    # The bytes from one column of the weights to the next.
    hop = element_bytes(precision) * (weights.stride if p.transposed else 1)
    beta = float(bool(direct and p.accumulate))
    for group in groups:
        a = yield from _operand(addresses, [segment.rows for segment in group], precision)
        b = Plain(weights.address + hop * group[0].weight_col, weights.stride)
        shape = height, width, sum(segment.rows.view.cols for segment in group)
        yield Gemm(
            total,
            a,
            b,
            *shape,
            transpose_b=not p.transposed,
            alpha=p.alpha,
            beta=beta,
            precision=precision,
        )
        beta = 1.0
    if not direct:
        yield _epilogue(p, addresses, KernelMatrix(*total))
    elif p.bias or p.relu or p.scale or p.offset or p.bypass:
        yield _epilogue(p._replace(accumulate=False), addresses, KernelMatrix(*total))


def _epilogue(p: Product, addresses: Addresses, total: KernelMatrix) -> Launch:
    shape, matrix = (p.out.height, p.out.cols), addresses.matrix
    bypass, index = p.bypass or (None, None)
    return Launch(
        "epilogue",
        over_elements(*shape),
        *(matrix(p.out), total, p.accumulate, matrix(p.bias), p.relu),
        *(matrix(p.scale, 1.0), matrix(p.offset), matrix(bypass), pointer(addresses.table(index))),
        *(float(p.bypass_scale), *shape),
    )


def outer(p: Outer, addresses: Addresses) -> Iterator[DeviceCall]:
    if not p.a.height:
        return
    a = yield from _operand(addresses, [Rows(p.a)])
    b = yield from _operand(addresses, [Rows(p.b)])
    shape, direct = (p.a.cols, p.b.cols), addresses.plain(p.out)
    total, beta = direct or addresses.scratch(*shape), float(bool(direct))
    yield Gemm(
        total,
        a,
        b,
        *shape,
        p.a.height,
        transpose_a=True,
        alpha=p.alpha,
        beta=beta,
        precision=addresses.precision(),
    )
    if not direct:
        yield _epilogue(Product(p.out, (), p.b, accumulate=True), addresses, KernelMatrix(*total))
