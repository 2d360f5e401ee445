"""Makes readers of a copy read its original, so that splices need not be built at all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from nnetkit.lowering.copies import Copies
from nnetkit.lowering.regions import box_of, fills_box
from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import (
    Gather,
    Map,
    Op,
    Outer,
    Primitive,
    Product,
    Reduce,
    Rows,
    Scatter,
    Segment,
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
    copies = Copies()
    for section in sections:
        primitives, labels = [], []
        for original, label in zip(section.primitives, section.labels):
            for primitive in _rewritten(original, copies):
                primitives.append(primitive)
                labels.append(label)
                _record(primitive, copies)
        section.primitives, section.labels = primitives, labels


def _record(primitive: Any, copies: Copies) -> None:
    out = primitive.out
    for view in written_views(primitive):
        copies.spoil(view)
    if type(primitive) not in (Map, Gather) or primitive.accumulate or not fills_box(out):
        return
    source = as_copy(primitive)
    if source is None:
        if type(primitive) is Map and primitive.op is Op.COPY and primitive.operands == (0.0,):
            copies.learn(out, None)
    elif out.blocks == source.view.blocks == 1 and not source.view.overlaps(out):
        copies.learn(out, source, primitive.alpha)


def _rewritten(primitive: Any, copies: Copies) -> list[Primitive]:
    if getattr(primitive, "accumulate", False) and type(primitive) is not Scatter:
        fact = copies.holding(primitive.out)
        if fact and fact.source is None:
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
        a, b = (view and _original(view, primitive.out, copies) for view in primitive[2:4])
        return [primitive._replace(a=a, b=b)]
    if hasattr(primitive, "source"):
        return [primitive._replace(source=_original(primitive.source, primitive.out, copies))]
    return [primitive]


def _rewritten_product(product: Product, copies: Copies) -> Product:
    segments: list[Segment] = []
    for segment in product.segments:
        pieces = [
            Segment(rows, segment.weight_col + col)
            for rows, col in _pieces(segment.rows, product.out, copies, True)
        ]
        is_whole = [each.rows.view.cols for each in pieces] == [segment.rows.view.cols]
        # Pairs need one segment for each frame, even if that means reading the copy.
        segments += pieces if is_whole or product.pairs is None else [segment]
    return product._replace(segments=tuple(segments)) if segments else product


def _rewritten_map(primitive: Map, copies: Copies) -> list[Primitive]:
    out, op, operands, alpha, accumulate = primitive
    copied = as_copy(primitive)
    fact = copied and copies.holding(copied.view)
    if copied and fact:
        if fact.source is None:
            return [] if accumulate else [Map(out, op, (0.0,))]
        rows = fact.original(copied.view)
        if rows and not rows.view.overlaps(out):
            alpha *= fact.alpha
            if rows.index is None:
                return [Map(out, op, (rows.view,), alpha, accumulate)]
            return [Gather(out, 0, rows.view, rows.index, alpha, accumulate)]
    operands = tuple(_original(v, out, copies) if type(v) is View else v for v in operands)
    return [Map(out, op, operands, primitive.alpha, accumulate)]


def _original(view: View, out: View, copies: Copies) -> View:
    fact = copies.holding(view)
    if fact and fact.source and fact.alpha == 1 and fact.source.index is None:
        rows = fact.original(view)
        if rows and not rows.view.overlaps(out):
            return rows.view
    return view


def _pieces(rows: Rows, out: View, copies: Copies, indexed: bool) -> Iterator[tuple[Rows, int]]:
    """Column blocks that make up `rows`, each with its first column. Zeros are left out."""
    view = rows.view
    if rows.index is not None or view.blocks > 1:
        yield Rows(_original(view, out, copies), rows.index), 0
        return
    top, bottom, left, right = box_of(view)
    known = [f for f in copies.about(view.buffer) if f.box[0] <= top and bottom <= f.box[1]]
    done = 0
    for fact in sorted(known, key=lambda fact: fact.box[2]):
        start, end = max(fact.box[2], left) - left, min(fact.box[3], right) - left
        if end - start < min(_NARROWEST_SEGMENT, view.cols) or fact.alpha != 1:
            continue
        original = fact.source and fact.original(view.col_range(start, end - start))
        if fact.source and (
            not original or original.view.overlaps(out) or not (indexed or original.index is None)
        ):
            continue
        if start > done:
            yield Rows(view.col_range(done, start - done)), done
        if original:
            yield original, start
        done = end
    if done < view.cols:
        yield Rows(view.col_range(done, view.cols - done)), done
