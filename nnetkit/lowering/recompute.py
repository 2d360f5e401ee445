"""Computes cheap values again in the backward pass, so that they need not wait for it in memory.

Training needs most memory when the forward pass ends. Many of the values that wait then are sums,
copies or LSTM cells of other waiting values. The same steps give them again, with the same bits.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container

from nnetkit.lowering.regions import Box, bounding_box, box_of, intersect
from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import (
    Gather,
    LstmCell,
    Map,
    Primitive,
    read_views,
    with_views,
    written_views,
)
from nnetkit.plan.views import Buffer, Role

_CHEAP = (Map, Gather, LstmCell)  # their time is that of reading and writing memory
# A value that is dropped may rest on others that are, as in a stack of bypasses. They are then
# computed together, so a long chain would only move the peak into the backward pass.
_LONGEST_CHAIN = 2
_LONGEST_DETOUR = 3  # through values that the backward pass does not read itself


def recompute_cheap_values(
    buffers: list[Buffer], sections: list[Section], optional: Container[int]
) -> None:
    """Section 0 is the forward pass. Nothing is added to the `optional` ones, which may not run."""
    recipes = _Recipes(buffers, sections)
    dropped = recipes.choose()
    if not dropped:
        return
    twins: dict[int, int] = {}  # the buffer that holds each value the second time

    def compute_again(buffer: int, section: Section) -> None:
        if buffer in twins or buffer not in dropped:
            return
        for source in recipes.sources(buffer):
            compute_again(source, section)
        twins[buffer] = len(buffers)
        buffers.append(buffers[buffer])
        for primitive, label in recipes.steps[buffer]:
            section.primitives.append(_on_twins(primitive, twins))
            section.labels.append(label)

    sure_to_run = sections[1]
    for number, section in enumerate(sections[1:], 1):
        sure_to_run = sure_to_run if number in optional else section
        steps = list(zip(section.primitives, section.labels))
        section.primitives, section.labels = [], []
        for primitive, label in steps:
            for view in read_views(primitive):
                compute_again(view.buffer, sure_to_run)
            section.primitives.append(_on_twins(primitive, twins))
            section.labels.append(label)
    _drop_unread(sections[0], dropped)


def _on_twins(primitive: Primitive, twins: dict[int, int]) -> Primitive:
    views = [view for view in (primitive.out, *read_views(primitive)) if view.buffer in twins]
    moved = {view: view._replace(buffer=twins[view.buffer]) for view in views}
    return with_views(primitive, moved) if moved else primitive


def _drop_unread(forward: Section, dropped: set[int]) -> None:
    """What only the backward pass reads, such as a stack of frames, need not be computed twice."""
    read: set[int] = set()
    steps = []
    for primitive, label in zip(reversed(forward.primitives), reversed(forward.labels)):
        if primitive.out.buffer in read or primitive.out.buffer not in dropped:
            read.update(view.buffer for view in read_views(primitive))
            steps.append((primitive, label))
    forward.primitives = [primitive for primitive, _ in reversed(steps)]
    forward.labels = [label for _, label in reversed(steps)]


class _Recipes:
    """`steps` has all that write a buffer, if they are cheap and could run again at any time."""

    def __init__(self, buffers: list[Buffer], sections: list[Section]) -> None:
        self._buffers = buffers
        forward, *backward = sections
        self._waiting: set[int] = set()  # what the backward pass reads
        written_later: dict[int, Box] = {}  # the bounds of all writes after the step in hand

        def note_writes(primitive: Primitive) -> None:
            for view in written_views(primitive):
                box = box_of(view)
                written_later[view.buffer] = bounding_box(
                    [box, written_later.get(view.buffer, box)]
                )

        for section in backward:
            for primitive in section.primitives:
                self._waiting.update(view.buffer for view in read_views(primitive))
                note_writes(primitive)
        unfit = set(written_later) | {
            view.buffer for each in sections for view in each.callers_views()
        }
        steps: dict[int, list[tuple[Primitive, str]]] = defaultdict(list)
        for primitive, label in zip(reversed(forward.primitives), reversed(forward.labels)):
            buffer = primitive.out.buffer
            sources = [view for view in read_views(primitive) if view.buffer != buffer]
            sources_change = any(
                view.buffer in written_later and intersect(box_of(view), written_later[view.buffer])
                for view in sources
            )
            if sources_change or type(primitive) not in _CHEAP or not self._size(buffer):
                unfit.add(buffer)
            steps[buffer].append((primitive, label))
            note_writes(primitive)
        # In the order in which they are complete. A recurrence may fill two buffers from each
        # other, and neither can then be computed again by itself.
        self.steps = {each: steps[each][::-1] for each in reversed(steps) if each not in unfit}
        incomplete = set(self.steps)
        for buffer in list(self.steps):
            incomplete.remove(buffer)
            if incomplete.intersection(self.sources(buffer)):
                del self.steps[buffer]

    def _size(self, number: int) -> int:
        """In the arena."""
        rows, cols, role, _, _ = self._buffers[number]
        return rows * cols if role == Role.TEMPORARY else 0

    def sources(self, buffer: int) -> list[int]:
        views = [view for primitive, _ in self.steps[buffer] for view in read_views(primitive)]
        return sorted({view.buffer for view in views} - {buffer})

    def choose(self) -> set[int]:
        """The buffers to compute again: those that free far more than their sources newly hold."""
        chain_lengths: dict[int, int] = {}  # of the chosen ones
        for buffer in self.steps:
            if buffer not in self._waiting:
                continue
            detour, ends = self._trace(buffer, chain_lengths)
            newly_held = ends - self._waiting - chain_lengths.keys()
            length = 1 + max((chain_lengths.get(each, 0) for each in ends), default=0)
            frees_enough = 2 * sum(map(self._size, newly_held)) <= self._size(buffer)
            if frees_enough and length <= _LONGEST_CHAIN:
                chain_lengths |= dict.fromkeys([buffer, *detour], length)
                self._waiting |= newly_held
        return set(chain_lengths)

    def _trace(self, buffer: int, chosen: Container[int]) -> tuple[set[int], set[int]]:
        """The large values on the way to this one that do not wait either, and where all begin."""
        detour: set[int] = set()
        ends: set[int] = set()
        reached = {buffer}
        for distance in range(_LONGEST_DETOUR + 1):
            sources = {source for each in reached for source in self.sources(each)} - detour
            reached = {
                source
                for source in sources
                if source in self.steps
                and not (source in self._waiting or source in chosen)
                and 2 * self._size(source) > self._size(buffer)
                and distance < _LONGEST_DETOUR
            }
            detour |= reached
            ends |= sources - reached
        return detour, ends - {buffer}
