"""When each matrix is alive, and how many bytes are, as a chart over the commands."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnetkit.computation.commands import CommandType
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.listing import describe_labels
from nnetkit.computation.summary import live_bytes
from nnetkit.nnet.network import Nnet
from nnetkit.report.drawing import printable
from nnetkit.report.markup import Markup, element, svg, with_unit

_LEFT, _PLOT, _RIGHT = 70, 860, 20
_BYTES_TOP, _BYTES_HEIGHT = 24, 110
_BARS_TOP, _BARS_HEIGHT, _TALLEST_BAR = 170, 620, 13.0
_MOST_TOOLTIPS = 3000  # more bars than this are too thin to point at


class Lifetime(NamedTuple):
    matrix: int
    start: int  # the command that makes it
    end: int  # the command that frees it, or the number of commands


def lifetimes(computation: NnetComputation) -> list[Lifetime]:
    """In the order of their starts."""
    alive: dict[int, int] = {}
    spans = []
    makers = (CommandType.ALLOC_MATRIX, CommandType.ACCEPT_INPUT, CommandType.SWAP_MATRIX)
    for position, command in enumerate(computation.commands):
        if command.type in makers:
            alive.setdefault(computation.submatrices[command.arg1].matrix, position)
        if command.type in (CommandType.DEALLOC_MATRIX, CommandType.SWAP_MATRIX):
            freed = command.arg2 if command.type is CommandType.SWAP_MATRIX else command.arg1
            matrix = computation.submatrices[freed].matrix
            spans.append(Lifetime(matrix, alive.pop(matrix, position), position))
    spans += [Lifetime(matrix, start, len(computation.commands)) for matrix, start in alive.items()]
    return sorted(spans, key=lambda span: span.start)


def lifetime_chart(nnet: Nnet, computation: NnetComputation, arena_bytes: int) -> Markup:
    spans, count = lifetimes(computation), len(computation.commands)
    pitch = min(_TALLEST_BAR, _BARS_HEIGHT / max(len(spans), 1))
    bottom = _BARS_TOP + pitch * len(spans) + 6
    shapes = [*_grid(count, bottom), *_bytes_curve(computation, arena_bytes)]
    shapes.append(element("text", "matrices", x=_LEFT - 8, y=_BARS_TOP + 10, class_="left"))
    for row, (matrix, start, end) in enumerate(spans):
        labels, (rows, cols, _) = computation.row_labels[matrix], computation.matrices[matrix]
        tips = []
        if len(spans) <= _MOST_TOOLTIPS:
            size = f"{rows} x {cols}, {with_unit(4 * rows * cols, 'B')}"
            about = printable(describe_labels(nnet, labels))
            tips.append(element("title", f"m{matrix}: {size}, c{start} to c{end}\n{about}"))
        box = dict(
            x=_LEFT + _PLOT * start / count,
            y=_BARS_TOP + pitch * row,
            width=max(_PLOT * (end - start) / count, 0.7),
            height=max(pitch * 0.8, 0.5),
        )
        shapes.append(element("rect", *tips, **box, class_="deriv" if labels.is_deriv else "value"))
    label = "Live bytes and the lifetime of each matrix, over the commands"
    return svg(_LEFT + _PLOT + _RIGHT, bottom, label, *shapes, class_="chart")


def _grid(count: int, bottom: float) -> Iterator[Markup]:
    """Ten lines at most, at round numbers of commands."""
    steps = (digit * 10**power for power in range(10) for digit in (1, 2, 5))
    for position in range(0, count + 1, next(step for step in steps if step * 10 >= count)):
        x = _LEFT + _PLOT * position / count
        yield element("line", x1=x, x2=x, y1=_BYTES_TOP, y2=_BYTES_TOP + _BYTES_HEIGHT + 4)
        yield element("line", x1=x, x2=x, y1=_BARS_TOP - 10, y2=bottom)
        yield element("text", f"c{position}", x=x, y=_BARS_TOP - 18)


def _bytes_curve(computation: NnetComputation, arena_bytes: int) -> Iterator[Markup]:
    """A step for each command, or for the highest of those that share a pixel."""
    live, base = live_bytes(computation), _BYTES_TOP + _BYTES_HEIGHT
    highest = max(int(live.max()), arena_bytes, 1)
    starts = np.unique(np.arange(_PLOT) * live.size // _PLOT)
    heights = base - _BYTES_HEIGHT * np.maximum.reduceat(live, starts) / highest
    ends = _LEFT + _PLOT * np.append(starts[1:], live.size) / live.size
    steps = "".join(f"V{y:.1f}H{x:.1f}" for y, x in zip(heights, ends))
    yield element("path", d=f"M{_LEFT} {base}{steps}V{base}z", class_="bytes")
    yield element("text", with_unit(highest, "B"), x=_LEFT - 8, y=_BYTES_TOP + 4, class_="left")
    yield element("text", "0", x=_LEFT - 8, y=base + 4, class_="left")
    level = base - _BYTES_HEIGHT * arena_bytes / highest
    yield element("line", x1=_LEFT, x2=_LEFT + _PLOT, y1=level, y2=level, class_="arena")
    label = f"a run here: {with_unit(arena_bytes, 'B')}"
    yield element("text", label, x=_LEFT + _PLOT, y=level - 4, class_="left")
    at = int(live.argmax())
    yield element("text", f"peak at c{at}", x=_LEFT + _PLOT * (at + 0.5) / live.size, y=16)
