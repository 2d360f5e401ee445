"""Tests precomputed indexes by having their component state its primitives, which are checked.

Each component has its own kind of indexes, and this needs to know none of them.
"""

from __future__ import annotations

from nnetkit.base.errors import NnetkitError
from nnetkit.nnet.component import Backward, Component, Precomputed, Property
from nnetkit.plan.builder import Builder
from nnetkit.plan.checker import check_plan
from nnetkit.plan.plan import Placement, Plan

# What indexes of another kind, or with impossible values, cause in a component's arithmetic.
_SYMPTOMS = (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError)


def rehearse(
    component: Component, data: Precomputed | None, inputs: int, outputs: int, wants_dx: bool | None
) -> str:
    """What is wrong, or nothing. `wants_dx` is None for the forward direction."""
    b = Builder(lambda _, name: component.tensor(name))
    x, y = b.temporary(inputs, component.input_dim), b.temporary(outputs, component.output_dim)
    properties = component.properties
    try:
        memo = None
        if wants_dx is None or Property.USES_MEMO in properties:
            memo = component.forward(b, x, y, data)
        update = Property.UPDATABLE in properties
        if wants_dx is not None:
            dx = b.like(x) if wants_dx else None
            component.backward(b, Backward(x, y, b.like(y), dx, data, memo, update))
        check_plan(_unplaced_plan(b))
    except NnetkitError as error:
        return str(error).rpartition(": ")[2]
    except _SYMPTOMS:
        return "they are absent, damaged or of another kind"
    return ""


def _unplaced_plan(b: Builder) -> Plan:
    """Every buffer starts at 0, since the plan is never run."""
    strides = [-(-buffer.cols // 16) * 16 for buffer in b.buffers]
    size = max(buffer.rows * stride for buffer, stride in zip(b.buffers, strides))
    places = {number: Placement(0, stride) for number, stride in enumerate(strides)}
    return Plan(b.buffers, b.sections, places, size)
