"""Rearranges the plan of one step for use in a loop."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from nnetkit.lowering.arena import place
from nnetkit.plan.plan import Placement, Plan, Section
from nnetkit.plan.primitives import (
    Map,
    Op,
    Outer,
    Primitive,
    Reduce,
    read_views,
    written_views,
)
from nnetkit.plan.views import Buffer, Role, View

OPERANDS = "gradient operands"  # no node has a space in its name


class Postponed(NamedTuple):
    """Sums into gradients, whose operands are columns of buffer 0."""

    buffers: tuple[Buffer, ...]
    primitives: tuple[Outer | Reduce, ...]

    def plan(self, steps: int) -> Plan:
        """Section i takes the operands of i + 1 steps, stacked."""
        rows, cols = self.buffers[0][:2]
        buffers = [Buffer(steps * rows, cols), *self.buffers[1:]]
        sections = []
        for height in range(rows, (steps + 1) * rows, rows):
            taller: list[Primitive] = [
                each._replace(a=each.a._replace(rows=height), b=_with_rows(each.b, height))
                for each in self.primitives
            ]
            sections.append(Section(taller, [OPERANDS] * len(taller)))
        sections[0].inputs[OPERANDS] = View(0, 0, steps * rows, 0, cols)
        return Plan(buffers, sections, *place(buffers, sections))


def _with_rows(view: View | None, rows: int) -> View:
    return view and view._replace(rows=rows)  # type: ignore[return-value]


def postpone_gradients(plan: Plan) -> Postponed | None:
    """Make the backward section hand out the operands of the weights' gradients instead.

    One product for several steps reads and writes each gradient once.
    """
    section, buffers = plan.sections[1], plan.buffers
    rows, own, cols = next(iter(section.inputs.values())).rows, len(buffers), 0
    primitives: list[Primitive] = []
    labels, moved = [], []
    gradients: dict[int, int] = {}
    saved: dict[View, View] = {}
    for primitive, label in zip(section.primitives, section.labels):
        if not (
            isinstance(primitive, Outer | Reduce)
            and buffers[primitive.out.buffer].role == Role.GRADIENT
            and getattr(primitive, "axis", 0) == 0
            and all((view.rows, view.blocks) == (rows, 1) for view in read_views(primitive))
        ):
            primitives.append(primitive)
            labels.append(label)
            saved = {}
            continue
        for view in read_views(primitive):
            if view not in saved:
                saved[view] = View(0, 0, rows, cols, view.cols)
                primitives.append(Map(saved[view]._replace(buffer=own), Op.COPY, (view,)))
                labels.append(label)
                cols += view.cols
        number = gradients.setdefault(primitive.out.buffer, len(gradients) + 1)
        out, b = primitive.out._replace(buffer=number), primitive.b and saved[primitive.b]
        moved.append(primitive._replace(out=out, a=saved[primitive.a], b=b))  # type: ignore[arg-type]
    if not moved:
        return None
    postponed = Postponed((Buffer(rows, cols), *(buffers[n] for n in gradients)), tuple(moved))
    for number in gradients.keys() - _written(primitives):
        buffers[number] = Buffer(0, 0)
    buffers.append(Buffer(rows, cols))
    section.primitives, section.labels = primitives, labels
    section.outputs[OPERANDS] = View(own, 0, rows, 0, cols)
    return postponed


def _written(primitives: list[Primitive]) -> set[int]:
    return {view.buffer for each in primitives for view in written_views(each)}


def _used(section: Section) -> set[int]:
    views = [*section.inputs.values(), *section.outputs.values()]
    views += [noise.view for noise in section.noise]
    views += [view for each in section.primitives for view in read_views(each)]
    return {view.buffer for view in views} | _written(section.primitives)


def sum_over_steps(plan: Plan, name: str) -> int:
    """Make a derivative that the backward section gives a running sum. Returns its buffer."""
    section = plan.sections[1]
    own = section.outputs[name]
    total = section.outputs[name] = View(len(plan.buffers), 0, own.rows, 0, own.cols)
    plan.buffers.append(Buffer(own.rows, own.cols))
    writers = [n for n, each in enumerate(section.primitives) if own.buffer in _written([each])]
    readers = [view for each in section.primitives for view in read_views(each)]
    only = section.primitives[writers[0]] if len(writers) == 1 else None
    if type(only) is Map and all(view.buffer != own.buffer for view in readers):
        out = only.out
        if (out.row, out.col, out.height * out.cols) == (0, 0, own.rows * own.cols):
            out = out._replace(buffer=total.buffer)
            section.primitives[writers[0]] = only._replace(out=out, accumulate=True)
            return total.buffer
    section.primitives.append(Map(total, Op.COPY, (own,), accumulate=True))
    section.labels.append(name)
    return total.buffer


def unchanged_inputs(plan: Plan, names: Collection[str]) -> dict[str, int]:
    """Those of the inputs that no primitive writes to, with their buffers."""
    written = _written([each for section in plan.sections for each in section.primitives])
    buffers = {name: plan.sections[0].inputs[name].buffer for name in names}
    return {name: buffer for name, buffer in buffers.items() if buffer not in written}


class FrameLayout:
    """All steps share their scratch space and the `lasting` buffers, which nothing overlays.

    What a step's backward section needs from its forward section lies in the step's own frame.
    """

    def __init__(self, plan: Plan, lasting: Collection[int]) -> None:
        self._plan = plan
        self._shared, self._start = place(plan.buffers, plan.sections)
        for number in lasting:
            self._shared[number], self._start = self._placed(number, self._start)
        self._own: dict[int, Placement] = {}
        self._frame_size = 0
        if len(plan.sections) > 1:
            kept = _used(plan.sections[0]) & _used(plan.sections[1]) & self._shared.keys()
            for number in sorted(kept - set(lasting)):
                self._own[number], self._frame_size = self._placed(number, self._frame_size)

    def _placed(self, number: int, offset: int) -> tuple[Placement, int]:
        stride = self._shared[number].stride
        return Placement(offset, stride), offset + stride * self._plan.buffers[number].rows

    def plan(self, frame: int) -> Plan:
        start = self._start + frame * self._frame_size
        own = {n: Placement(start + offset, stride) for n, (offset, stride) in self._own.items()}
        plan = self._plan
        return Plan(plan.buffers, plan.sections, self._shared | own, start + self._frame_size)
