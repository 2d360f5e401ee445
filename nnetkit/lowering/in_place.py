"""Lets an element-wise step write over an operand that nothing reads after it.

That saves a buffer, and the write goes to memory that the read has just brought into the cache.
"""

from __future__ import annotations

from collections.abc import Container

from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import (
    Map,
    Primitive,
    Softmax,
    overwrites,
    read_views,
    with_views,
    written_views,
)
from nnetkit.plan.views import Buffer, Role, View


def write_in_place(
    buffers: list[Buffer], sections: list[Section], repeated: Container[int]
) -> None:
    """The `repeated` sections may run several times, so their operands must last."""
    last_use: dict[int, tuple[int, int]] = {}  # the section, and the position in it
    for number, section in enumerate(sections):
        last_use |= {view.buffer: (number, -1) for view in section.callers_views()}
        for position, primitive in enumerate(section.primitives):
            for view in read_views(primitive) + written_views(primitive):
                last_use[view.buffer] = number, position
        last_use |= {view.buffer: (number + 1, -1) for view in section.outputs.values()}

    has_place = {view.buffer for section in sections for view in section.callers_views()}
    hosts: dict[int, int] = {}  # for a buffer that has moved into another

    def whole(number: int) -> View | None:
        rows, cols, role, _, _ = buffers[number]
        return View(number, 0, rows, 0, cols) if role == Role.TEMPORARY else None

    def dying_operand(primitive: Primitive, now: tuple[int, int]) -> int | None:
        out, operands = primitive.out, read_views(primitive)
        if type(primitive) not in (Map, Softmax) or not overwrites(primitive):
            return None
        if out.buffer in has_place or out != whole(out.buffer):
            return None
        for view in operands:
            uses = {each for each in operands if each.buffer == view.buffer}
            if (
                last_use[view.buffer] == now
                and uses == {whole(view.buffer)}
                and view[1:] == out[1:]
            ):
                return view.buffer
        return None

    for number, section in enumerate(sections):
        for position, primitive in enumerate(section.primitives):
            dying = None if number in repeated else dying_operand(primitive, (number, position))
            if dying is not None:
                hosts[primitive.out.buffer] = hosts.get(dying, dying)
            views = read_views(primitive) + written_views(primitive)
            has_place.update(view.buffer for view in views)
            moved = {v: v._replace(buffer=hosts[v.buffer]) for v in views if v.buffer in hosts}
            if moved:
                section.primitives[position] = with_views(primitive, moved)
