"""Runs a search's step on as many rows as there are live rays, from one compiled size."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.backends.interface import Executable
from nnetkit.base.arrays import IntArray
from nnetkit.base.devices import beside
from nnetkit.plan.plan import Plan
from nnetkit.plan.primitives import Attend, read_views
from nnetkit.plan.views import Buffer, Role, View
from nnetkit.runtime.backends import draw_noise
from nnetkit.seq2seq.run.frames import Matrices, Workspace, put
from nnetkit.seq2seq.run.step_plans import FrameLayout, unchanged_inputs

MEMORY_IDS = "memory ids"

_ROW_UNIT = 6  # the height of a product's tile


def share_memories(plan: Plan, inputs: Mapping[str, int]) -> set[str]:
    """Of the given inputs, those that only attention reads, and through the new input MEMORY_IDS.

    So all rays of a sample can use one copy of its memory.
    """
    section, ids = plan.sections[0], None
    others = {view.buffer for view in section.outputs.values()}
    for each in section.primitives:
        views = read_views(each)
        if type(each) is Attend and each.source.rows == plan.buffers[each.source.buffer].rows:
            views.remove(each.source)
        others.update(view.buffer for view in views)
    shared = {buffer: name for name, buffer in inputs.items() if buffer not in others}
    for number, each in enumerate(section.primitives):
        if type(each) is Attend and each.source.buffer in shared:
            if ids is None:
                ids = section.inputs[MEMORY_IDS] = View(len(plan.buffers), 0, each.out.rows, 0, 1)
                plan.buffers.append(Buffer(ids.rows, 1))
            section.primitives[number] = each._replace(ids=ids)
    return set(shared.values()) if ids else set()


class _NotRowWise(Exception):
    pass


def first_rows(plan: Plan, count: int, whole: Collection[int]) -> Plan:
    """The plan for its first rows alone, in the same memory; or itself, if it mixes rows."""
    section = plan.sections[0]
    rows = next(iter(section.inputs.values())).rows

    def cut(value: Any) -> Any:
        if type(value) is View:
            if plan.buffers[value.buffer].role != Role.TEMPORARY or value.buffer in whole:
                return value
            if (value.row, value.rows, value.step) != (0, rows, 1):
                raise _NotRowWise
            return value._replace(rows=count)
        if isinstance(value, np.ndarray):
            raise _NotRowWise
        return tuple.__new__(type(value), map(cut, value)) if isinstance(value, tuple) else value

    try:
        primitives = list(map(cut, section.primitives))
    except _NotRowWise:
        return plan
    return replace(plan, sections=[replace(section, primitives=primitives)])


class RayFrame:
    """Its `fixed` inputs have a row for each sample, and the others one for each ray."""

    def __init__(self, workspace: Workspace, plan: Plan, fixed: Sequence[int] | None) -> None:
        inputs = unchanged_inputs(plan, [f"input-{number}" for number in fixed or ()])
        shared = share_memories(plan, inputs)
        self._shared = [number for number in fixed or () if f"input-{number}" in shared]
        self._memories = [inputs[name] for name in sorted(shared)]
        self._plan = FrameLayout(plan, self._memories).plan(0)
        self._workspace, self._section = workspace, plan.sections[0]
        self._whole = workspace.load(self._plan)
        self._by_rows: dict[int, Executable] = {}
        self._repeated: Matrices = {}

    def _input(self, name: str) -> NDArray[Any]:
        return self._whole.array(self._section.inputs[name])

    def start(self, fixed: Matrices) -> None:
        self._repeated = {n: rows for n, rows in fixed.items() if n not in self._shared}
        for number in self._shared:
            memory = self._input(f"input-{number}")
            memory[: len(fixed[number])] = beside(memory, fixed[number])

    def forward(self, inputs: Matrices, samples: IntArray, seed: int) -> list[NDArray[Any]]:
        """`samples` says whose ray each row is. The results last until the next call."""
        most = self._section.outputs["output-0"].rows
        count = min(most, -(-len(samples) // _ROW_UNIT) * _ROW_UNIT)
        if count not in self._by_rows:
            plan = first_rows(self._plan, count, self._memories)
            self._by_rows[count] = self._whole if plan is self._plan else self._workspace.load(plan)
        repeated = {number: rows[samples] for number, rows in self._repeated.items()}
        for number, rows in {**inputs, **repeated}.items():
            put(self._input(f"input-{number}")[:count], rows)
        if self._shared:
            put(self._input(MEMORY_IDS), samples[:, None])
        draw_noise(self._whole, self._section, seed)
        self._by_rows[count].run(0)
        views = [self._section.outputs[f"output-{n}"] for n in range(len(self._section.outputs))]
        return [self._whole.array(view)[: len(samples)] for view in views]
