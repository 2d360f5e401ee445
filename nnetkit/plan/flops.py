"""Counts the arithmetic in matrix products, which is nearly all that a network does."""

from __future__ import annotations

from nnetkit.plan.primitives import Outer, Primitive, Product


def flops(primitive: Primitive) -> int:
    """Two for each multiply-add of a product, and 0 for other primitives."""
    if type(primitive) is Product:
        depth = sum(segment.rows.view.cols for segment in primitive.segments)
    elif type(primitive) is Outer:
        depth = primitive.a.height
    else:
        return 0
    return 2 * primitive.out.height * primitive.out.cols * depth
