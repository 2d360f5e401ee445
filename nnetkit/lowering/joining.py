"""Lays matrices of consecutive frames end to end, so that a splice across them needs no copy.

In a stream, a layer reads the last frames of the chunk before and then those of this chunk. They
are two matrices, so the splice takes two copies. Once the matrices are one buffer, it is a single
copy, which forwarding removes.
"""

from __future__ import annotations

from itertools import pairwise

from nnetkit.lowering.forwarding import as_copy
from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import Map, Primitive, read_views, with_views, written_views
from nnetkit.plan.views import Buffer, Role, View


def join_buffers(buffers: list[Buffer], section: Section) -> None:
    """For a plan of one section. Its inputs and outputs may become parts of larger buffers."""
    places = _joined_places(buffers, _followers(buffers, section.primitives))

    def moved(view: View) -> View:
        buffer, top = places.get(view.buffer, (view.buffer, 0))
        return view._replace(buffer=buffer, row=top + view.row)

    primitives: list[Primitive] = []
    labels: list[str] = []
    for primitive, label in zip(section.primitives, section.labels):
        views = read_views(primitive) + written_views(primitive)
        if any(view.buffer in places for view in views):
            primitive = with_views(primitive, {view: moved(view) for view in views})
        if primitives and (both := _as_one_copy(primitives[-1], primitive)):
            primitives[-1] = both
        else:
            primitives.append(primitive)
            labels.append(label)
    section.primitives, section.labels = primitives, labels
    section.inputs = {name: moved(view) for name, view in section.inputs.items()}
    section.outputs = {name: moved(view) for name, view in section.outputs.items()}
    section.noise = [noise._replace(view=moved(noise.view)) for noise in section.noise]


def _sources(first: Primitive, second: Primitive) -> tuple[View, View] | None:
    """What two copies read, if the second goes on in the row where the first has stopped."""
    if not (type(first) is Map and type(second) is Map):
        return None
    upper, lower = as_copy(first), as_copy(second)
    alike = (first.alpha, first.accumulate) == (second.alpha, second.accumulate)
    if not (upper and lower and alike and _continues(first.out, second.out)):
        return None
    if first.out.buffer in (upper.view.buffer, lower.view.buffer):
        return None
    return upper.view, lower.view


def _continues(upper: View, lower: View) -> bool:
    is_plain = upper.step == upper.blocks == 1
    return is_plain and lower == upper._replace(row=upper.row_end, rows=lower.rows)


def _followers(buffers: list[Buffer], primitives: list[Primitive]) -> dict[int, int]:
    """For each buffer whose end a copy runs past, the buffer in which it goes on."""
    followers: dict[int, int] = {}
    followed: set[int] = set()
    for upper, lower in filter(None, (_sources(*pair) for pair in pairwise(primitives))):
        above, below = buffers[upper.buffer], buffers[lower.buffer]
        if upper.buffer in followers or lower.buffer in followed or above.cols != below.cols:
            continue
        if_joined = lower._replace(buffer=upper.buffer, row=above.rows + lower.row)
        if above.role == below.role == Role.TEMPORARY and _continues(upper, if_joined):
            followers[upper.buffer] = lower.buffer
            followed.add(lower.buffer)
    return followers


def _joined_places(buffers: list[Buffer], followers: dict[int, int]) -> dict[int, tuple[int, int]]:
    """Add a buffer for each chain. Returns, for each link, that buffer and its first row there.

    A chain that is a circle has no start, and is left as it is.
    """
    places = {}
    for start in sorted(followers.keys() - followers.values()):
        link: int | None = start
        rows = 0
        while link is not None:
            places[link] = len(buffers), rows
            rows += buffers[link].rows
            link = followers.get(link)
        buffers.append(Buffer(rows, buffers[start].cols))
    return places


def _as_one_copy(first: Primitive, second: Primitive) -> Map | None:
    sources = _sources(first, second)
    if not (sources and type(first) is Map and _continues(*sources)):
        return None
    rows = first.out.rows + second.out.rows
    return first._replace(
        out=first.out._replace(rows=rows), operands=(sources[0]._replace(rows=rows),)
    )
