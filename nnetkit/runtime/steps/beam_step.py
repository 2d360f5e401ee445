"""Runs the step of a beam search, whose rows are the hypotheses that are still alive."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.devices import on_device, put
from nnetkit.plan.plan import Plan
from nnetkit.plan.primitives import Attend, read_views
from nnetkit.plan.views import Role, View
from nnetkit.runtime.backends import draw_noise
from nnetkit.runtime.plan_cache import LoadedPlan
from nnetkit.runtime.steps._beam import take_rows
from nnetkit.runtime.steps.padded_runs import FORWARD, Matrices, put_padded, widths_of
from nnetkit.runtime.steps.step_plan import StepPlan, unchanged_inputs
from nnetkit.runtime.steps.workspace import RowNetwork, Workspace

_SAMPLE_NUMBERS = "sample numbers"  # an extra input; no node has a space in its name
_ROW_UNIT = 6  # the height of a product's tile


class BeamStep:
    """The step is compiled for the most rows that a batch can have, and run on the first few."""

    def __init__(self, workspace: Workspace, step: RowNetwork) -> None:
        self._workspace, self._step = workspace, step
        self._plans = workspace.new_cache()

    def start_batch(self, max_rows: int, changing: Matrices, static: Matrices) -> None:
        """`static` inputs have a row for each sample. Of the others, only the widths matter."""
        widths = widths_of(changing | static)

        def compile() -> tuple[Plan, list[str]]:
            plan = self._workspace.plan_rows(self._step, max_rows, widths)
            memories = _share_memories(plan, static)
            return StepPlan(plan, memories).for_frame(0), memories

        def load(compiled: tuple[Plan, list[str]]) -> tuple[dict[int, LoadedPlan], list[str]]:
            return {max_rows: self._plans.load(compiled[0])}, compiled[1]

        entry = self._plans.get((max_rows, *widths.values()), compile, load)
        self._by_rows: dict[int, LoadedPlan] = entry[0]
        self._memories: list[str] = entry[1]
        self._max_rows = max_rows
        plan, executable = self._by_rows[max_rows]
        # Plans for fewer rows have the same places, and loading them does not move the arena.
        section = plan.sections[FORWARD]
        self._inputs = {name: executable.array(view) for name, view in section.inputs.items()}
        self._outputs = {name: executable.array(view) for name, view in section.outputs.items()}
        self._repeated = dict(static)  # those that are copied for each hypothesis at each step
        for name in self._memories:
            rows = self._repeated.pop(name)
            put(self._inputs[name][: len(rows)], rows)

    def run(
        self, changing: Matrices, picks: dict[str, IntArray], samples: IntArray, seed: int
    ) -> Matrices:
        """`samples` says which sample each row belongs to. The outputs last until the next run.

        An input that `picks` names is made of those rows of its matrix.
        """
        rows = min(self._max_rows, -(-len(samples) // _ROW_UNIT) * _ROW_UNIT)
        if rows not in self._by_rows:
            whole = self._by_rows[self._max_rows].plan
            self._by_rows[rows] = self._plans.load(_first_rows(whole, rows, self._memories))
        plan, executable = self._by_rows[rows]
        section = plan.sections[FORWARD]

        inputs, picks = changing | self._repeated, picks | dict.fromkeys(self._repeated, samples)
        if self._memories:
            inputs[_SAMPLE_NUMBERS] = samples[:, None]
        for name, values in inputs.items():
            if name in picks:
                _put_picked(self._inputs[name][:rows], values, picks[name])
            else:
                put_padded(self._inputs[name][:rows], values)
        draw_noise(executable, section, seed)
        executable.run(FORWARD)
        return {name: matrix[: len(samples)] for name, matrix in self._outputs.items()}


def _put_picked(target: FloatArray, matrix: FloatArray, rows: IntArray) -> None:
    if on_device(target) or matrix.dtype != target.dtype or matrix.strides[1] != matrix.itemsize:
        put_padded(target, matrix[rows])
    else:
        take_rows(target[: len(rows)], matrix, rows)
        target[len(rows) :] = 0


def _share_memories(plan: Plan, static_inputs: Collection[str]) -> list[str]:
    """Let all hypotheses of a sample attend to one copy of its memory.

    Returns the static inputs that only attention reads. It finds a hypothesis's row in them
    through the new input _SAMPLE_NUMBERS.
    """
    section = plan.sections[FORWARD]
    attended, read_otherwise = set(), {view.buffer for view in section.outputs.values()}
    for each in section.primitives:
        views = read_views(each)
        if type(each) is Attend and each.source.rows == plan.buffers[each.source.buffer].rows:
            views.remove(each.source)
            attended.add(each.source.buffer)
        read_otherwise.update(view.buffer for view in views)

    inputs = unchanged_inputs(plan, static_inputs).items()
    memories = {view.buffer: name for name, view in inputs if view.buffer in attended}
    memories = {buffer: name for buffer, name in memories.items() if buffer not in read_otherwise}
    for number, each in enumerate(section.primitives):
        if type(each) is Attend and each.source.buffer in memories:
            if _SAMPLE_NUMBERS not in section.inputs:
                section.inputs[_SAMPLE_NUMBERS] = plan.new_buffer(each.out.rows, 1)
            section.primitives[number] = each._replace(ids=section.inputs[_SAMPLE_NUMBERS])
    return list(memories.values())


class _MixesRows(Exception):
    pass


def _first_rows(plan: Plan, count: int, memories: Collection[str]) -> Plan:
    """A plan that computes only the first `count` rows, in the same memory, if there is one."""
    section = plan.sections[FORWARD]
    all_rows = next(iter(section.inputs.values())).rows
    memory_buffers = {section.inputs[name].buffer for name in memories}

    def shortened(part: Any) -> Any:
        """A primitive is a tuple of views, numbers and further tuples."""
        if type(part) is View:
            if plan.buffers[part.buffer].role != Role.TEMPORARY or part.buffer in memory_buffers:
                return part
            if (part.row, part.rows, part.step) != (0, all_rows, 1):
                raise _MixesRows
            return part._replace(rows=count)
        if isinstance(part, np.ndarray):  # a list of row numbers
            raise _MixesRows
        if isinstance(part, tuple):
            return tuple.__new__(type(part), map(shortened, part))
        return part

    try:
        primitives = [shortened(each) for each in section.primitives]
    except _MixesRows:
        return plan
    return replace(plan, sections=[replace(section, primitives=primitives)])
