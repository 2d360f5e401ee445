"""The network's graph as SVG, laid out in rows from the inputs down."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from nnetkit.nnet.network import Nnet
from nnetkit.report.graph import Arrow, Box, boxes_and_arrows
from nnetkit.report.markup import Markup, element, svg

_WIDTH, _HEIGHT = 200, 34  # of a box
_COLUMN, _ROW = 240, 56
_MARGIN = 70  # for the arrows that pass rows
_NAME_LENGTH = 27

Place = tuple[float, int]  # the middle of a box across the page, and its row


def graph_picture(nnet: Nnet) -> Markup:
    boxes, arrows = boxes_and_arrows(nnet)
    rows = _rows(boxes, arrows)
    width = _COLUMN * max(map(len, rows)) + 2 * _MARGIN
    places = {
        node: (width / 2 + _COLUMN * (column - (len(row) - 1) / 2), number)
        for number, row in enumerate(rows)
        for column, node in enumerate(row)
    }
    head = element(
        "marker",
        element("path", d="M0 0L6 3L0 6z"),
        **dict(id="head", markerWidth=6, markerHeight=6, refX=6, refY=3, orient="auto"),
    )
    shapes = [_arrow(arrow, places) for arrow in arrows]
    shapes += [_box(box, *places[box.node]) for box in boxes]
    label = "The network's nodes, from the inputs down to the outputs"
    return svg(width, _ROW * len(rows), label, head, *shapes, width=width, class_="graph")


def _rows(boxes: Sequence[Box], arrows: Sequence[Arrow]) -> list[list[int]]:
    """Each node lies below those that it reads, except where an arrow closes a cycle."""
    readers: dict[int, list[int]] = {box.node: [] for box in boxes}
    for arrow in arrows:
        readers[arrow.source].append(arrow.target)
    starts = sorted(boxes, key=lambda box: box.kind != "input")
    finished = _finishing_order([box.node for box in starts], readers)
    depth, placed = dict.fromkeys(readers, 0), set()
    for node in reversed(finished):
        placed.add(node)
        for reader in set(readers[node]) - placed:
            depth[reader] = max(depth[reader], depth[node] + 1)
    for node in readers.keys() - {arrow.target for arrow in arrows}:  # just above its first use
        depth[node] = min((depth[reader] for reader in readers[node]), default=1) - 1
    rows: list[list[int]] = [[] for _ in range(max(depth.values()) + 1)]
    for box in boxes:
        rows[depth[box.node]].append(box.node)
    return rows


def _finishing_order(starts: Sequence[int], readers: Mapping[int, Sequence[int]]) -> list[int]:
    """Of a depth-first search: a node follows its readers, except those on a cycle above it."""
    order, seen, stack = [], set(), [(-1, iter(starts))]
    while stack:
        node, remaining = stack[-1]
        unseen = next((each for each in remaining if each not in seen), None)
        if unseen is None:
            order.append(node)
            stack.pop()
        else:
            seen.add(unseen)
            stack.append((unseen, iter(readers[unseen])))
    return order[:-1]


def _top(row: int) -> float:
    return row * _ROW + (_ROW - _HEIGHT) / 2


def _box(box: Box, x: float, row: int) -> Markup:
    name = box.name if len(box.name) <= _NAME_LENGTH else f"{box.name[: _NAME_LENGTH - 1]}…"
    y = _top(row)
    return element(
        "g",
        element("title", f"{box.name}\n{box.detail}"),
        element("rect", x=x - _WIDTH / 2, y=y, width=_WIDTH, height=_HEIGHT, rx=6),
        element("text", name, x=x, y=y + 14),
        element("text", box.caption, x=x, y=y + 28, class_="caption"),
        class_=f"box {box.kind}",
    )


def _arrow(arrow: Arrow, places: Mapping[int, Place]) -> Markup:
    """One to the next row is straight. Others go around: forward on the right, back on the left."""
    (x0, row0), (x1, row1) = places[arrow.source], places[arrow.target]
    if row1 == row0 + 1:
        y0, y1 = _top(row0) + _HEIGHT, _top(row1)
        path, label_x = f"M{x0:g} {y0:g}L{x1:g} {y1:g}", (x0 + x1) / 2 + 6
    else:
        side = 1 if row1 > row0 else -1
        x0, x1 = x0 + side * _WIDTH / 2, x1 + side * _WIDTH / 2
        y0, y1 = _top(row0) + _HEIGHT * 0.7, _top(row1) + _HEIGHT * 0.3
        out = (max if side > 0 else min)(x0, x1) + side * min(20 + 6 * abs(row1 - row0), _MARGIN)
        path = f"M{x0:g} {y0:g}C{out:g} {y0:g} {out:g} {y1:g} {x1:g} {y1:g}"
        label_x = (x0 + x1) / 8 + out * 0.75 + 3
    shapes = [element("path", d=path)]
    if arrow.label:
        shapes.append(element("text", arrow.label, x=label_x, y=(y0 + y1) / 2 + 3))
    return element("g", *shapes, class_="arrow" if row1 > row0 else "arrow back")
