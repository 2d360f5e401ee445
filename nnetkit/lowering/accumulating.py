"""Lets products add straight to a sum, where their result would only be added to it later.

In the backward pass, a layer's input derivative has a matrix of its own, which then joins that of
a bypass. The product's epilogue can do that addition while the rows are in registers.
"""

from __future__ import annotations

from collections import defaultdict

from nnetkit.lowering.regions import fills_box
from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import Map, Op, Primitive, Product, read_views, written_views
from nnetkit.plan.views import Buffer, Role, View

_Place = tuple[int, int]  # a section, and a position in it


def add_in_products(buffers: list[Buffer], sections: list[Section]) -> None:
    uses: dict[int, list[_Place]] = defaultdict(list)
    for number, section in enumerate(sections):
        for position, primitive in enumerate(section.primitives):
            for buffer in {
                view.buffer for view in read_views(primitive) + written_views(primitive)
            }:
                uses[buffer].append((number, position))
    callers = {view.buffer for section in sections for view in section.callers_views()}
    needless: set[_Place] = set()

    for term, (*earlier, last) in uses.items():
        rows, cols, role, _, _ = buffers[term]
        addition = sections[last[0]].primitives[last[1]]
        if role != Role.TEMPORARY or not _adds(addition, View(term, 0, rows, 0, cols)):
            continue
        total, writers = addition.out, [sections[s].primitives[p] for s, p in earlier]
        if {term, total.buffer} & callers or not _write_each_row_once(writers, term, buffers[term]):
            continue
        if any(earlier[0] <= place < last for place in uses[total.buffer]):
            continue  # the sum is in use while the products run
        for (number, position), product in zip(earlier, writers):
            out = total.row_range(product.out.row, product.out.rows)
            assert type(product) is Product
            sections[number].primitives[position] = product._replace(out=out, accumulate=True)
        uses[total.buffer][:0] = earlier
        needless.add(last)

    for number, position in sorted(needless, reverse=True):
        del sections[number].primitives[position], sections[number].labels[position]


def _adds(primitive: Primitive, term: View) -> bool:
    """Whether it adds just that term to a plain view of the same shape."""
    out = primitive.out
    same_shape = (out.rows, out.cols, out.blocks) == (term.rows, term.cols, 1)
    return same_shape and type(primitive) is Map and primitive[1:] == (Op.COPY, (term,), 1.0, True)


def _write_each_row_once(writers: list[Primitive], number: int, buffer: Buffer) -> bool:
    """As products with no epilogue, which would otherwise apply to the sum."""
    done = 0
    for each in sorted(writers, key=lambda each: each.out.row):
        out = each.out
        if type(each) is not Product or each.alpha != 1 or each.accumulate or each.relu:
            return False
        if any((each.bias, each.scale, each.offset, each.bypass)):
            return False
        if (out.buffer, out.row, out.cols) != (number, done, buffer.cols) or not fills_box(out):
            return False
        done += out.rows
    return bool(writers) and done == buffer.rows
