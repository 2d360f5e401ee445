"""Places temporaries in one arena, where buffers that are never alive together share memory."""

from __future__ import annotations

from bisect import bisect_left

import numpy as np

from nnetkit.plan.plan import Placement, Section
from nnetkit.plan.primitives import read_views, written_views
from nnetkit.plan.views import Buffer, Role, View

_WORTH_A_SECOND_TRY = 16 << 20  # floats
_MOST_BUFFERS_TO_SORT = 10_000  # that try takes time in the square of their number


def _stride(cols: int) -> int:
    """Whole cache lines, and off the powers of two, whose rows would evict one another."""
    stride = -(-cols // 16) * 16
    return stride + 16 if stride and stride % 256 == 0 else stride


def _uses(sections: list[Section]) -> list[list[View]]:
    """The views in use at each moment."""
    moments = []
    for section in sections:
        moments.append([*section.inputs.values(), *(noise.view for noise in section.noise)])
        moments += [read_views(each) + written_views(each) for each in section.primitives]
        moments.append(list(section.outputs.values()))
    return moments


class _FreeList:
    """Hands out the smallest gap that fits, and else grows the arena. Freed neighbours merge."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # (start, end), in order

    def allocate(self, size: int) -> int:
        gaps = self._gaps
        fitting = [(end - start, i) for i, (start, end) in enumerate(gaps) if end - start >= size]
        if not fitting:
            start = gaps.pop()[0] if gaps and gaps[-1][1] == self.size else self.size
            self.size = start + size
            return start
        room, best = min(fitting)
        start, end = gaps[best]
        gaps[best : best + 1] = [(start + size, end)] if room > size else []
        return start

    def release(self, start: int, size: int) -> None:
        gaps, end = self._gaps, start + size
        first = last = bisect_left(gaps, (start, end))
        if first and gaps[first - 1][1] == start:
            first -= 1
            start = gaps[first][0]
        if last < len(gaps) and gaps[last][0] == end:
            end = gaps[last][1]
            last += 1
        gaps[first:last] = [(start, end)]


def place(buffers: list[Buffer], sections: list[Section]) -> tuple[dict[int, Placement], int]:
    """Where each temporary in use lies, and the size of the arena."""
    moments = _uses(sections)
    last_use = {view.buffer: time for time, views in enumerate(moments) for view in views}
    placements: dict[int, Placement] = {}
    free = _FreeList()
    ending: dict[int, list[tuple[int, int]]] = {}  # the (offset, size) that each moment frees
    for time, views in enumerate(moments):
        for view in views:
            rows, cols, role, _, _ = buffers[view.buffer]
            if role == Role.TEMPORARY and view.buffer not in placements:
                size = rows * _stride(cols)
                offset = free.allocate(size) if size else 0
                placements[view.buffer] = Placement(offset, _stride(cols))
                if size:
                    ending.setdefault(last_use[view.buffer], []).append((offset, size))
        for offset, size in ending.pop(time, ()):
            free.release(offset, size)
    return placements, free.size


def place_tightly(
    buffers: list[Buffer], sections: list[Section]
) -> tuple[dict[int, Placement], int]:
    """Like `place`, but a large arena is also tried with its largest buffers placed first."""
    in_order = placements, size = place(buffers, sections)
    if size < _WORTH_A_SECOND_TRY or len(placements) > _MOST_BUFFERS_TO_SORT:
        return in_order
    lifetimes: dict[int, tuple[int, int]] = {}
    for time, views in enumerate(_uses(sections)):
        for view in views:
            lifetimes[view.buffer] = lifetimes.get(view.buffer, (time,))[0], time
    sizes = {number: buffers[number].rows * stride for number, (_, stride) in placements.items()}
    order = sorted(sizes, key=sizes.__getitem__, reverse=True)
    firsts, lasts = np.array([lifetimes[number] for number in order]).T
    starts, ends = np.zeros((2, len(order)), np.int64)
    for n, number in enumerate(order):
        alive = ((firsts[:n] <= lasts[n]) & (lasts[:n] >= firsts[n])).nonzero()[0]
        alive = alive[starts[alive].argsort()]
        gap_starts = np.maximum.accumulate(np.append(0, ends[alive]))
        fits = np.append(starts[alive] - gap_starts[:-1] >= sizes[number], True)
        starts[n] = gap_starts[fits.argmax()]  # the lowest gap that is large enough
        ends[n] = starts[n] + sizes[number]
    if ends.max() >= size:
        return in_order
    moved = zip(order, starts.tolist())
    return {each: placements[each]._replace(offset=at) for each, at in moved}, int(ends.max())
