"""Computes the gradients of a loop's weights for several steps at once.

A step has few rows, so a product of its own would spend its time reading and writing the
gradient. Each step hands out that product's operands instead, and they are stacked.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray

from nnetkit.backends.interface import Executable
from nnetkit.lowering.arena import place
from nnetkit.plan.plan import Plan, Section
from nnetkit.plan.primitives import Map, Op, Outer, Primitive, Reduce, read_views, written_views
from nnetkit.plan.views import Buffer, Role, View
from nnetkit.runtime.plan_cache import LoadedPlan
from nnetkit.runtime.steps.padded_runs import BACKWARD

OPERANDS = "gradient operands"  # an extra output of a step; no node has a space in its name

_ROWS_IN_A_PRODUCT = 256  # enough for it to run at full speed, and few enough for the CPU's cache
_MAX_STEPS_IN_A_PRODUCT = 16


class PostponedGradients(NamedTuple):
    """The primitives that were taken out of a step. Buffer 0 has their operands side by side."""

    buffers: tuple[Buffer, ...]
    primitives: tuple[Outer | Reduce, ...]

    def plan(self) -> Plan:
        """Section i runs them on the stacked operands of i + 1 steps."""
        rows, cols = self.buffers[0].rows, self.buffers[0].cols
        steps = min(_MAX_STEPS_IN_A_PRODUCT, -(-_ROWS_IN_A_PRODUCT // rows))
        buffers = [Buffer(steps * rows, cols), *self.buffers[1:]]
        sections = []
        for count in range(1, steps + 1):
            taller = [_with_rows(each, count * rows) for each in self.primitives]
            sections.append(Section(taller, [OPERANDS] * len(taller)))
        sections[0].inputs[OPERANDS] = View(0, 0, steps * rows, 0, cols)
        return Plan(buffers, sections, *place(buffers, sections))


def _with_rows(primitive: Any, rows: int) -> Primitive:
    a, b = (view and view._replace(rows=rows) for view in (primitive.a, primitive.b))
    taller: Primitive = primitive._replace(a=a, b=b)
    return taller


def _sums_rows_into_gradient(primitive: Primitive, plan: Plan, rows: int) -> bool:
    sums_rows = type(primitive) is Outer or (type(primitive) is Reduce and primitive.axis == 0)
    return (
        sums_rows
        and plan.buffers[primitive.out.buffer].role == Role.GRADIENT
        and all(view.rows == rows and view.blocks == 1 for view in read_views(primitive))
    )


def postpone_gradients(plan: Plan) -> PostponedGradients | None:
    """Change a step's backward section to give the output OPERANDS, in place of the gradients."""
    section = plan.sections[BACKWARD]
    rows = next(iter(section.inputs.values())).rows
    operands_buffer, width = len(plan.buffers), 0
    remaining = Section(inputs=section.inputs, outputs=section.outputs, noise=section.noise)
    postponed = []
    gradients: dict[int, int] = {}  # from a buffer's number here to that in the postponed plan
    copies: dict[View, View] = {}  # from an operand to its columns in buffer 0 of that plan

    primitive: Any
    for primitive, label in zip(section.primitives, section.labels):
        if not _sums_rows_into_gradient(primitive, plan, rows):
            remaining.primitives.append(primitive)
            remaining.labels.append(label)
            copies = {}  # it may have changed an operand that was copied
            continue
        for view in read_views(primitive):
            if view not in copies:
                copies[view] = View(0, 0, rows, width, view.cols)
                width += view.cols
                target = copies[view]._replace(buffer=operands_buffer)
                remaining.primitives.append(Map(target, Op.COPY, (view,)))
                remaining.labels.append(label)
        number = gradients.setdefault(primitive.out.buffer, len(gradients) + 1)
        out = primitive.out._replace(buffer=number)
        a, b = copies[primitive.a], copies.get(primitive.b)
        postponed.append(primitive._replace(out=out, a=a, b=b))
    if not postponed:
        return None

    buffers = Buffer(rows, width), *(plan.buffers[number] for number in gradients)
    still_written = {view.buffer for each in remaining.primitives for view in written_views(each)}
    for number in gradients.keys() - still_written:
        plan.buffers[number] = Buffer(0, 0)  # or each step's frame would get memory for it
    remaining.outputs[OPERANDS] = plan.new_buffer(rows, width)
    plan.sections[BACKWARD] = remaining
    return PostponedGradients(buffers, tuple(postponed))


class GradientSum:
    """Stacks the operands of one batch's steps, and multiplies them whenever the stack is full."""

    def __init__(self, loaded: LoadedPlan) -> None:
        self._executable = loaded.executable
        self._stack = loaded.executable.array(loaded.plan.sections[0].inputs[OPERANDS])
        self._capacity, self._waiting = len(loaded.plan.sections), 0  # in steps

    def add(self, operands: NDArray[Any]) -> None:
        start = self._waiting * len(operands)
        self._stack[start : start + len(operands)] = operands
        self._waiting += 1
        if self._waiting == self._capacity:
            self.finish()

    def finish(self) -> Executable:
        """Multiply what is waiting. The gradients are in the `sums` of the result."""
        if self._waiting:
            self._executable.run(self._waiting - 1)
        self._waiting = 0
        return self._executable
