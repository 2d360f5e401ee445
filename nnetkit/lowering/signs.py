"""Takes back the compression of a ReLU's output to its signs, where that would only cost.

The signs spare the output from waiting for the backward pass. But it may wait in any case, because
a product reads it in place of a splice. Or a value of its size waits that can be computed again
from it, such as a batch norm's output. Then the signs are more memory, and two more steps.
"""

from __future__ import annotations

from collections import defaultdict

from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import Compress, Expand, Map, Primitive, read_views, with_views
from nnetkit.plan.views import Buffer, View


def drop_needless_signs(buffers: list[Buffer], sections: list[Section]) -> None:
    """Section 0 is the forward pass. `recompute_cheap_values` must follow."""
    forward, *backward = sections
    signs = [each for each in forward.primitives if type(each) is Compress and not each.limit]
    if not signs:
        return
    worth_keeping = _worth_keeping(buffers, sections)
    originals = {  # by the buffer of their signs
        packed.buffer: source
        for packed, source, _, _ in signs
        if source.buffer in worth_keeping and source.step == source.blocks == 1
    }
    _remove(forward, [step.out.buffer in originals for step in forward.primitives])

    expanded: dict[int, View] = {}  # the original of each buffer that signs were expanded into
    for section in backward:
        is_needless = []
        for position, step in enumerate(section.primitives):
            is_needless.append(type(step) is Expand and step.source.buffer in originals)
            if type(step) is Expand and is_needless[-1]:
                expanded[step.out.buffer] = originals[step.source.buffer]
            elif views := [view for view in read_views(step) if view.buffer in expanded]:
                moved = {view: _within(expanded[view.buffer], view) for view in views}
                section.primitives[position] = with_views(step, moved)
        _remove(section, is_needless)


def _worth_keeping(buffers: list[Buffer], sections: list[Section]) -> set[int]:
    """The buffers that wait, and those that could wait in place of one that does."""
    forward, *backward = sections
    waiting = {
        view.buffer for each in backward for step in each.primitives for view in read_views(step)
    }
    writers: dict[int, list[Primitive]] = defaultdict(list)
    for step in forward.primitives:
        writers[step.out.buffer].append(step)

    def size(number: int) -> int:
        return buffers[number].rows * buffers[number].cols

    found = set(waiting)
    for number, steps in writers.items():
        if number in waiting and all(type(step) is Map for step in steps):
            sources = {view.buffer for step in steps for view in read_views(step)} - waiting
            large = [source for source in sources if 2 * size(source) > size(number)]
            if len(large) == 1 and size(large[0]) == size(number):
                found.add(large[0])
    return found


def _within(whole: View, part: View) -> View:
    return part._replace(buffer=whole.buffer, row=whole.row + part.row, col=whole.col + part.col)


def _remove(section: Section, is_needless: list[bool]) -> None:
    kept = [position for position, needless in enumerate(is_needless) if not needless]
    section.primitives = [section.primitives[position] for position in kept]
    section.labels = [section.labels[position] for position in kept]
