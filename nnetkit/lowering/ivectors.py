"""Multiplies an i-vector by its weights once, and not again for each frame that it is appended to.

That takes two steps. A layer that reads frames and then the i-vector becomes two products, one for
each part. This changes the rounding, so it follows from the network alone. Then a product whose
rows are copies of a few computes only those few, which changes no bits.
"""

from __future__ import annotations

from nnetkit.nnet.descriptors import Descriptor, NodeRef, Part, operands
from nnetkit.nnet.network import Nnet
from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import Gather, Primitive, Product, ProductSegment, Rows
from nnetkit.plan.views import Buffer, View

_FEWEST_REPEATS = 4


def without_ivector(nnet: Nnet, descriptor: Descriptor) -> tuple[Descriptor, int]:
    """The parts before an i-vector that is appended last, and its dimension; else all, and 0."""
    ivector = nnet.find_node("ivector")
    if ivector is None or len(descriptor) < 2 or _nodes_read(descriptor[-1]) != {ivector}:
        return descriptor, 0
    return descriptor[:-1], nnet.node_dim(ivector)


def _nodes_read(part: Part) -> set[int]:
    if isinstance(part, NodeRef):
        return {part.node}
    return set().union(*map(_nodes_read, operands(part)))


def split_off_ivector(product: Product, dim: int) -> list[Product]:
    """A product of the last `dim` columns, and then one that adds the others to it."""
    if len(product.segments) != 1 or product.segments[0].rows.view.cols <= dim:
        return [product]
    (view, index), weight_col = product.segments[0]
    start = view.cols - dim
    ivector = ProductSegment(Rows(view.col_range(start, dim), index), weight_col + start)
    frames = ProductSegment(Rows(view.col_range(0, start), index), weight_col)
    out, _, weights, transposed, alpha, accumulate, *_ = product
    first = Product(out, (ivector,), weights, transposed, alpha, accumulate)
    return [first, product._replace(segments=(frames,), accumulate=True)]


def multiply_repeated_rows_once(buffers: list[Buffer], section: Section) -> None:
    primitives: list[Primitive] = []
    labels: list[str] = []
    for primitive, label in zip(section.primitives, section.labels):
        steps = _once(buffers, primitive) if type(primitive) is Product else [primitive]
        primitives += steps
        labels += [label] * len(steps)
    section.primitives, section.labels = primitives, labels


def _once(buffers: list[Buffer], product: Product) -> list[Primitive]:
    out = product.out
    if len(product.segments) != 1 or product.accumulate or product.bypass or out.blocks > 1:
        return [product]
    (source, index), weight_col = product.segments[0]
    if index is None or source.height * _FEWEST_REPEATS > out.rows or (index < 0).any():
        return [product]
    few = View(len(buffers), 0, source.height, 0, out.cols)
    buffers.append(Buffer(few.rows, few.cols))
    segment = ProductSegment(Rows(source), weight_col)
    return [product._replace(out=few, segments=(segment,)), Gather(out, 0, few, index)]
