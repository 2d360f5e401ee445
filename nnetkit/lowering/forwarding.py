"""Makes readers of a copy read its original, so that splices need not be built at all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from nnetkit.lowering.copies import CopyTracker
from nnetkit.lowering.regions import box_of, fills_box
from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import (
    Gather,
    Map,
    Op,
    Outer,
    Primitive,
    Product,
    ProductSegment,
    Reduce,
    Rows,
    Scatter,
    written_views,
)
from nnetkit.plan.views import View

_NARROWEST_SEGMENT = 8  # below this, a segment's overhead exceeds the copy that it saves


def as_copy(primitive: Primitive) -> Rows | None:
    """The rows that a primitive moves unchanged but for its alpha, if that is all it does."""
    if type(primitive) is Gather and primitive.axis == 0:
        return Rows(primitive.source, primitive.index)
    if type(primitive) is Map and primitive.op is Op.COPY:
        source, out = primitive.operands[0], primitive.out
        if type(source) is View and (source.height, source.cols) == (out.height, out.cols):
            return Rows(source)
    return None


def forward_copies(sections: list[Section]) -> None:
    copies = CopyTracker()
    for section in sections:
        primitives, labels = [], []
        for original, label in zip(section.primitives, section.labels):
            for primitive in _rewritten(original, copies):
                primitives.append(primitive)
                labels.append(label)
                _record(primitive, copies)
        section.primitives, section.labels = primitives, labels


def _record(primitive: Any, copies: CopyTracker) -> None:
    """Note what the primitive overwrites, and whether it leaves a copy or zeros."""
    out = primitive.out
    for view in written_views(primitive):
        copies.forget(view)
    if type(primitive) not in (Map, Gather) or primitive.accumulate or not fills_box(out):
        return
    source = as_copy(primitive)
    if source is None:
        if type(primitive) is Map and primitive.op is Op.COPY and primitive.operands == (0.0,):
            copies.record(out, None)
    elif out.blocks == source.view.blocks == 1 and not source.view.overlaps(out):
        copies.record(out, source, primitive.alpha)


def _rewritten(primitive: Any, copies: CopyTracker) -> list[Primitive]:
    """The primitive, reading originals in place of copies, and writing in place of adding to 0."""
    if getattr(primitive, "accumulate", False) and type(primitive) is not Scatter:
        known = copies.covering(primitive.out)
        if known and known.source is None:
            primitive = primitive._replace(accumulate=False)
    kind = type(primitive)
    if kind is Product:
        return [_rewritten_product(primitive, copies)]
    if kind is Outer and primitive.out.blocks == 1:
        a = _original(primitive.a, primitive.out, copies)
        return [
            Outer(primitive.out.col_range(col, b.cols), a, b, primitive.alpha)
            for (b, _), col in _pieces(Rows(primitive.b), primitive.out, copies, False)
        ]
    if kind is Map:
        return _rewritten_map(primitive, copies)
    if kind is Reduce:
        return _rewritten_reduce(primitive, copies)
    if hasattr(primitive, "source"):
        return [primitive._replace(source=_original(primitive.source, primitive.out, copies))]
    return [primitive]


def _rewritten_product(product: Product, copies: CopyTracker) -> Product:
    segments: list[ProductSegment] = []
    for segment in product.segments:
        pieces = [
            ProductSegment(rows, segment.weight_col + col)
            for rows, col in _pieces(segment.rows, product.out, copies, True)
        ]
        is_whole = [each.rows.view.cols for each in pieces] == [segment.rows.view.cols]
        # Pairs need one segment for each frame, even if that means reading the copy.
        segments += pieces if is_whole or product.pairs is None else [segment]
    return product._replace(segments=tuple(segments)) if segments else product


def _rewritten_reduce(reduce: Reduce, copies: CopyTracker) -> list[Primitive]:
    """The columns of a splice, or their squares, are summed block by block.

    Natural gradient takes such sums, and would otherwise be the one reader that needs it built.
    """
    out, axis, a, b, *_ = reduce
    if axis == 0 and b in (None, a) and out.blocks == 1:
        pieces = list(_pieces(Rows(a), out, copies, False))
        if sum(block.cols for (block, _), _ in pieces) == a.cols:  # no zeros were left out
            return [
                reduce._replace(out=out.col_range(col, block.cols), a=block, b=b and block)
                for (block, _), col in pieces
            ]
    return [reduce._replace(a=_original(a, out, copies), b=b and _original(b, out, copies))]


def _rewritten_map(primitive: Map, copies: CopyTracker) -> list[Primitive]:
    """A copy of a copy takes the first one's source, scale and row index."""
    out, op, operands, alpha, accumulate = primitive
    copied = as_copy(primitive)
    known = copied and copies.covering(copied.view)
    if copied and known:
        if known.source is None:
            return [] if accumulate else [Map(out, op, (0.0,))]
        rows = known.original(copied.view)
        if rows and not rows.view.overlaps(out):
            alpha *= known.alpha
            if rows.index is None:
                return [Map(out, op, (rows.view,), alpha, accumulate)]
            return [Gather(out, 0, rows.view, rows.index, alpha, accumulate)]
    operands = tuple(_original(v, out, copies) if type(v) is View else v for v in operands)
    return [Map(out, op, operands, primitive.alpha, accumulate)]


def _original(view: View, out: View, copies: CopyTracker) -> View:
    """What the view is a plain copy of, if writing `out` does not change that; else the view."""
    known = copies.covering(view)
    if known and known.source and known.alpha == 1 and known.source.index is None:
        rows = known.original(view)
        if rows and not rows.view.overlaps(out):
            return rows.view
    return view


def _pieces(
    rows: Rows, out: View, copies: CopyTracker, indexed: bool
) -> Iterator[tuple[Rows, int]]:
    """Column blocks that make up `rows`, each with its first column. Zeros are left out.

    A block is read from its original where it is a copy; with `indexed`, even through a row index.
    """
    view = rows.view
    if rows.index is not None or view.blocks > 1:
        yield Rows(_original(view, out, copies), rows.index), 0
        return
    top, bottom, left, right = box_of(view)
    with_all_rows = [
        known
        for known in copies.in_buffer(view.buffer)
        if known.box[0] <= top and bottom <= known.box[1]
    ]
    done = 0  # columns of the view that earlier pieces cover
    for known in sorted(with_all_rows, key=lambda known: known.box[2]):
        _, _, copy_left, copy_right = known.box
        start, end = max(copy_left, left) - left, min(copy_right, right) - left
        if end - start < min(_NARROWEST_SEGMENT, view.cols) or known.alpha != 1:
            continue
        original = None  # stays so for zeros
        if known.source:
            original = known.original(view.col_range(start, end - start))
            if not original or original.view.overlaps(out):
                continue
            if original.index is not None and not indexed:
                continue
        if start > done:
            yield Rows(view.col_range(done, start - done)), done
        if original:
            yield original, start
        done = end
    if done < view.cols:
        yield Rows(view.col_range(done, view.cols - done)), done
