"""Cuts each temporary down to the parts that are in use, each in a buffer of its own.

The optimizer merges matrices: after MatrixExtender, a layer's output is one block of columns in
the splice that follows it. Forwarding then leaves the other blocks unwritten. Without this step
the arena would hold them all the same, and would keep each block as long as the last one lives.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict

from nnetkit.lowering.regions import Box, bounding_box, box_of
from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import read_views, with_views, written_views
from nnetkit.plan.views import Buffer, Role, View


def split_buffers(buffers: list[Buffer], sections: list[Section]) -> None:
    """Buffers that the caller fills or reads stay whole, since it may hold views of them."""
    views_in: dict[int, set[View]] = defaultdict(set)
    users: dict[int, set[tuple[int, int]]] = defaultdict(set)  # (section, position)
    shared: set[int] = set()
    for number, section in enumerate(sections):
        shared.update(view.buffer for view in (*section.inputs.values(), *section.outputs.values()))
        shared.update(noise.view.buffer for noise in section.noise)
        for position, primitive in enumerate(section.primitives):
            for view in read_views(primitive) + written_views(primitive):
                views_in[view.buffer].add(view)
                users[view.buffer].add((number, position))

    moved: dict[View, View] = {}
    for number, views in views_in.items():
        if buffers[number].role == Role.TEMPORARY and number not in shared:
            moved |= _split(buffers, number, views)
    changed = {view.buffer for view in moved}
    for number, position in {user for buffer in changed for user in users[buffer]}:
        primitives = sections[number].primitives
        primitives[position] = with_views(primitives[position], moved)


def _split(buffers: list[Buffer], number: int, views: set[View]) -> dict[View, View]:
    """Add a buffer for each block of columns that no view crosses, and return the views in them."""
    boxes = {view: box_of(view) for view in views}
    whole = (0, buffers[number].rows, 0, buffers[number].cols)
    if whole in boxes.values() or not all(view.height and view.cols for view in views):
        return {}
    blocks = _column_blocks(list(boxes.values()))
    if blocks == [whole]:
        return {}
    first_new = len(buffers)
    buffers += [Buffer(bottom - top, right - left) for top, bottom, left, right in blocks]
    lefts = [left for _, _, left, _ in blocks]
    moved = {}
    for view in views:
        block = bisect_right(lefts, view.col) - 1
        top, _, left, _ = blocks[block]
        moved[view] = view._replace(
            buffer=first_new + block, row=view.row - top, col=view.col - left
        )
    return moved


def _column_blocks(boxes: list[Box]) -> list[Box]:
    """From left to right, the bounds of each group of boxes whose columns overlap."""
    blocks: list[Box] = []
    for box in sorted(boxes, key=lambda box: box[2]):
        if blocks and box[2] < blocks[-1][3]:
            blocks[-1] = bounding_box([blocks[-1], box])
        else:
            blocks.append(box)
    return blocks
