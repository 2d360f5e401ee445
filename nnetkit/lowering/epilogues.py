"""Folds what follows a product into it: ReLU, batch norm, the bypass, and a final copy."""

from __future__ import annotations

from nnetkit.lowering.forwarding import as_copy
from nnetkit.lowering.regions import box_of, fills_box
from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import (
    Gather,
    Map,
    Op,
    Primitive,
    Product,
    Rows,
    overwrites,
    read_views,
    written_views,
)
from nnetkit.plan.views import View


def fuse_epilogues(section: Section, dying: list[list[View]]) -> None:
    """`dying` lists for each primitive the operands that nothing reads after it."""
    primitives: list[Primitive] = []
    labels: list[str] = []
    for primitive, label, last_reads in zip(section.primitives, section.labels, dying):
        if primitives and isinstance(primitive, Map | Gather):
            last = primitives[-1]
            before_last = primitives[-2] if len(primitives) > 1 else None
            fused: Primitive | None = None
            if type(last) is Product:
                fused = _fused(last, primitive, last_reads)
            elif type(before_last) is Product and isinstance(last, Map | Gather):
                fused = _fused_sum(before_last, last, primitive, last_reads)
                if fused:
                    del primitives[-1], labels[-1]
            if not fused and type(last) is not Product:
                fused = _redirected(last, primitive, last_reads)
            if fused:
                primitives[-1] = fused
                continue
        primitives.append(primitive)
        labels.append(label)
    section.primitives, section.labels = primitives, labels


def _fused(product: Product, after: Map | Gather, dying: list[View]) -> Product | None:
    """One product that also does the step after it; None if its epilogue cannot."""
    out, copied = product.out, as_copy(after)
    if copied and after.accumulate and after.out == out:
        return _with_bypass(product, out, copied, after.alpha)
    if type(after) is not Map or after.alpha != 1:
        return None
    first, *others = after.operands
    # The product's own result will not be stored, so nothing else may read it.
    if type(first) is not View or not (first in dying or first == after.out):
        return None
    if first == out:
        target = after.out
    elif first == after.out and _same_elements(first, out) and after.op is Op.MAX:
        target = out  # a ReLU in place, which sees a convolution's output in another shape
    else:
        return None
    if (target.height, target.cols) != (out.height, out.cols):
        return None
    if after.accumulate:
        return _with_bypass(product, target, Rows(target), 1.0) if copied else None
    # The epilogue's order is fixed: ReLU and batch norm come before a scale or a bypass.
    unscaled = not (product.scale or product.offset or product.bypass)
    if after.op is Op.MAX and others == [0.0] and unscaled:
        product = product._replace(relu=True)
    elif after.op is Op.MUL_ADD and unscaled:
        scale, offset = (_as_row(each, out) for each in others)
        if not (scale and offset):
            return None
        product = product._replace(scale=scale, offset=offset)
    elif not copied:
        return None
    return _writing_to(product, target)


def _fused_sum(
    product: Product, start: Map | Gather, after: Map | Gather, dying: list[View]
) -> Product | None:
    """A sum that starts as a scaled copy of the bypass, and then gains the product."""
    bypass, added = as_copy(start), as_copy(after)
    if not (bypass and added) or start.accumulate or start.out != after.out:
        return None
    if not after.accumulate or after.alpha != 1 or added.index is not None:
        return None
    if added.view != product.out or product.out not in dying or start.out.overlaps(product.out):
        return None
    return _with_bypass(product, after.out, bypass, start.alpha)


def _redirected(writer: Primitive, after: Map | Gather, dying: list[View]) -> Primitive | None:
    """A result that is only copied can be written to its destination."""
    copied, target = as_copy(after), after.out
    if not copied or copied.index is not None or after.accumulate or after.alpha != 1:
        return None
    if copied.view != writer.out or writer.out not in dying or not overwrites(writer):
        return None
    if any(view.overlaps(target) for view in read_views(writer) + written_views(writer)):
        return None
    return writer._replace(out=target)


def _with_bypass(product: Product, target: View, bypass: Rows, scale: float) -> Product | None:
    if product.bypass or bypass.view.overlaps(product.out):
        return None
    return _writing_to(product._replace(bypass=bypass, bypass_scale=scale), target)


def _writing_to(product: Product, target: View) -> Product | None:
    """The product with another destination, unless it would overwrite what it reads."""
    if target == product.out:
        return product
    read = [product.weights, product.bias, product.scale, product.offset]
    read += [segment.rows.view for segment in product.segments]
    bypass = product.bypass
    if bypass and not (bypass.view == target and bypass.index is None):
        read.append(bypass.view)
    if product.accumulate or any(view and view.overlaps(target) for view in read):
        return None
    return product._replace(out=target)


def _as_row(operand: View | float, out: View) -> View | None:
    if type(operand) is View and (operand.height, operand.cols) == (1, out.cols):
        return None if operand.overlaps(out) else operand
    return None


def _same_elements(a: View, b: View) -> bool:
    return a.buffer == b.buffer and fills_box(a) and fills_box(b) and box_of(a) == box_of(b)
