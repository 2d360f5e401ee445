"""Removes writes that nothing reads, and finds where each value is read for the last time."""

from __future__ import annotations

from nnetkit.lowering.regions import Box, bounding_box, box_of, fills_box, intersect, without
from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import Map, Op, Primitive, overwrites, read_views, written_views
from nnetkit.plan.views import Buffer, Role, View

_MAX_BOXES = 32  # more are merged into one, which errs towards live and keeps time linear
_COST_OF_A_STEP = 1 << 14  # in values that could be filled in that time


class _Live:
    """The boxes that something later reads."""

    def __init__(self) -> None:
        self._boxes: dict[int, list[Box]] = {}

    def within(self, view: View) -> list[Box]:
        """The live boxes that reach into the view."""
        box = box_of(view)
        return [each for each in self._boxes.get(view.buffer, ()) if intersect(each, box)]

    def read(self, view: View) -> None:
        boxes, box = self._boxes.setdefault(view.buffer, []), box_of(view)
        if box not in boxes:
            boxes.append(box)
            if len(boxes) > _MAX_BOXES:
                boxes[:] = [bounding_box(boxes)]

    def overwrite(self, view: View) -> None:
        hole, kept = box_of(view), []
        for box in self._boxes.get(view.buffer, ()):
            kept += without(box, hole) if intersect(box, hole) else [box]
        self._boxes[view.buffer] = kept


def remove_dead_writes(buffers: list[Buffer], sections: list[Section]) -> list[list[list[View]]]:
    """Returns, for each primitive that is left in each section, the operands that die in it."""
    temporary = [buffer.role == Role.TEMPORARY for buffer in buffers]
    live, dying = _Live(), []
    for section in reversed(sections):
        for view in section.outputs.values():
            live.read(view)
        primitives: list[Primitive] = []
        labels: list[str] = []
        last_reads: list[list[View]] = []
        for primitive, label in zip(reversed(section.primitives), reversed(section.labels)):
            out, written = primitive.out, written_views(primitive)
            if not out.height:
                continue
            if len(written) == 1 and temporary[out.buffer]:
                needed = live.within(out)
                if not needed:
                    continue
                if type(primitive) is Map and primitive.op is Op.COPY:
                    primitive, *more = _needed_parts(primitive, needed)
                    primitives += more  # fills, in which nothing dies
                    labels += [label] * len(more)
                    last_reads += [[] for _ in more]
            if overwrites(primitive) and fills_box(out):
                live.overwrite(out)
            operands = [view for view in read_views(primitive) if temporary[view.buffer]]
            last_reads.append([view for view in operands if not live.within(view)])
            for view in operands:
                live.read(view)
            primitives.append(primitive)
            labels.append(label)
        section.primitives, section.labels = primitives[::-1], labels[::-1]
        dying.append(last_reads[::-1])
    return dying[::-1]


def _needed_parts(copy: Map, needed: list[Box]) -> list[Map]:
    """One around all boxes, but several for a large fill whose middle is overwritten."""
    whole = _cropped(copy, bounding_box(needed))
    if len(needed) == 1 or type(copy.operands[0]) is View or copy.accumulate:
        return [whole]
    parts = [_cropped(copy, box) for box in sorted(set(needed))]
    cost = sum(each.out.height * each.out.cols + _COST_OF_A_STEP for each in parts)
    return parts if cost < whole.out.height * whole.out.cols else [whole]


def _cropped(copy: Map, box: Box) -> Map:
    """A copy or a fill that writes nothing outside the box, such as MatrixExtender's padding."""
    out, (source,) = copy.out, copy.operands
    if out.step != 1 or out.blocks != 1:
        return copy
    top, bottom, left, right = box
    top, left = max(out.row, top), max(out.col, left)
    rows, cols = min(out.row_end, bottom) - top, min(out.col_end, right) - left
    if (rows, cols) == (out.rows, out.cols):
        return copy
    if type(source) is View:
        if (source.rows, source.cols, source.blocks) != (out.rows, out.cols, 1):
            return copy  # it is broadcast, or reshaped
        source = source.row_range(top - out.row, rows).col_range(left - out.col, cols)
    return copy._replace(out=View(out.buffer, top, rows, left, cols), operands=(source,))
