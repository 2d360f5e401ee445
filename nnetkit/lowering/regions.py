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


def intersect(a: Box, b: Box) -> bool:
    top, bottom, left, right = a
    b_top, b_bottom, b_left, b_right = b
    return top < b_bottom and b_top < bottom and left < b_right and b_left < right


def contains(outer: Box, inner: Box) -> bool:
    outer_top, outer_bottom, outer_left, outer_right = outer
    top, bottom, left, right = inner
    has_rows = outer_top <= top and bottom <= outer_bottom
    return has_rows and outer_left <= left and right <= outer_right


def without(box: Box, hole: Box) -> list[Box]:
    """The rest of a box that a hole cuts. Splices are column blocks, so those stay whole."""
    top, bottom, left, right = box
    hole_top, hole_bottom, hole_left, hole_right = hole
    start, end = max(left, hole_left), min(right, hole_right)
    parts = (
        (top, bottom, left, start),  # left of the hole
        (top, bottom, end, right),  # right of it
        (top, hole_top, start, end),  # above
        (hole_bottom, bottom, start, end),  # below
    )
    return [part for part in parts if part[0] < part[1] and part[2] < part[3]]


def bounding_box(boxes: list[Box]) -> Box:
    tops, bottoms, lefts, rights = zip(*boxes)
    return min(tops), max(bottoms), min(lefts), max(rights)
