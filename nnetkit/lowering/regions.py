"""Rectangles of a buffer, as the analyses of a plan see its views."""

from __future__ import annotations

from nnetkit.plan.views import View

Box = tuple[int, int, int, int]  # first row, end row, first column, end column


def box_of(view: View) -> Box:
    _, row, rows, col, cols, step, blocks, hop = view
    return row, row + (rows - 1) * step + 1, col, col + (blocks - 1) * hop + cols


def fills_box(view: View) -> bool:
    """Whether the view has every element of its bounding box."""
    return (view.step == 1 or view.rows == 1) and (view.blocks == 1 or view.hop == view.cols)


def meet(a: Box, b: Box) -> bool:
    return a[0] < b[1] and b[0] < a[1] and a[2] < b[3] and b[2] < a[3]


def holds(outer: Box, inner: Box) -> bool:
    return (
        outer[0] <= inner[0]
        and inner[1] <= outer[1]
        and outer[2] <= inner[2]
        and inner[3] <= outer[3]
    )


def without(box: Box, hole: Box) -> list[Box]:
    """The rest of a box that the hole meets. Splices are column blocks, so those stay whole."""
    top, bottom, left, right = box
    start, end = max(left, hole[2]), min(right, hole[3])
    parts = (
        (top, bottom, left, start),
        (top, bottom, end, right),
        (top, hole[0], start, end),
        (hole[1], bottom, start, end),
    )
    return [part for part in parts if part[0] < part[1] and part[2] < part[3]]


def around(boxes: list[Box]) -> Box:
    tops, bottoms, lefts, rights = zip(*boxes)
    return min(tops), max(bottoms), min(lefts), max(rights)
