"""Runs a plan once for each step, forwards, and then through the steps' frames backwards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from nnetkit.backends.interface import Executable
from nnetkit.base.devices import beside
from nnetkit.plan.plan import Plan
from nnetkit.runtime.backends import draw_noise
from nnetkit.seq2seq.run.engine import Engine
from nnetkit.seq2seq.run.step_plans import (
    OPERANDS,
    FrameLayout,
    Postponed,
    postpone_gradients,
    sum_over_steps,
    unchanged_inputs,
)

Matrices = Mapping[int, NDArray[Any]]  # by the number of the input or output

_GRADIENT_ROWS = 256  # enough for a product to run at full speed, and few enough for the cache


def put(target: NDArray[Any], rows: NDArray[Any]) -> None:
    """Rows that a rectangle has beyond those given are zero."""
    if len(rows):
        target[: len(rows)] = beside(target, rows)
    if len(rows) < len(target):
        target[len(rows) :] = 0


class _GradientSum:
    def __init__(self, engine: Engine, postponed: Postponed) -> None:
        self._rows = postponed.buffers[0].rows
        self._steps = min(16, -(-_GRADIENT_ROWS // self._rows))
        plan = postponed.plan(self._steps)
        self._engine, self._executable = engine, engine.backend.load(plan)
        self._stack = plan.sections[0].inputs[OPERANDS]
        self._waiting = 0

    def add(self, operands: NDArray[Any]) -> None:
        place = self._stack.row_range(self._waiting * self._rows, self._rows)
        self._executable.array(place)[...] = operands
        self._waiting += 1
        if self._waiting == self._steps:
            self._run()

    def _run(self) -> None:
        if self._waiting:
            self._executable.run(self._waiting - 1)
        self._waiting = 0

    def finish(self) -> None:
        self._run()
        self._engine.collect(self._executable)


class Workspace:
    """The memory that all shapes of one graph share, since one batch runs at a time."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._first: Executable | None = None
        self._sums: dict[Postponed, _GradientSum] = {}

    def load(self, plan: Plan) -> Executable:
        executable = self.engine.backend.load(plan, self._first)
        self._first = self._first or executable
        return executable

    def gradient_sum(self, postponed: Postponed) -> _GradientSum:
        if postponed not in self._sums:
            self._sums[postponed] = _GradientSum(self.engine, postponed)
        return self._sums[postponed]


class Frames:
    """One shape of a graph. What `forward` and `backward` return lasts until the next call.

    The inputs in `fixed` are given once for all steps, and their derivatives are summed.
    Without `fixed` there is no loop, and only frame 0.
    """

    def __init__(self, workspace: Workspace, plan: Plan, fixed: Sequence[int] | None) -> None:
        self._workspace, self._sections = workspace, plan.sections
        names = [f"input-{number}" for number in fixed or ()]
        self._gradients: _GradientSum | None = None
        self._summed: list[str] = []
        if fixed is not None and len(plan.sections) > 1:
            postponed = postpone_gradients(plan)
            self._gradients = postponed and workspace.gradient_sum(postponed)
            self._summed = [name for name in names if name in plan.sections[1].outputs]
        lasting = [sum_over_steps(plan, name) for name in self._summed]
        self._resident = unchanged_inputs(plan, names)
        layout = FrameLayout(plan, [*lasting, *self._resident.values()])
        self._plan_of = layout.plan if fixed is not None else lambda frame: plan
        self._executables: list[Executable] = []
        self._repeated: Matrices = {}
        self._count = 0

    def start(self, count: int, fixed: Matrices) -> None:
        """Begin a batch that needs `count` frames."""
        missing = range(count - 1, len(self._executables) - 1, -1)  # so the arena grows once
        self._executables += [self._workspace.load(self._plan_of(n)) for n in missing][::-1]
        resident = {n: rows for n, rows in fixed.items() if f"input-{n}" in self._resident}
        self._feed(0, 0, "input", resident)
        self._repeated = {n: rows for n, rows in fixed.items() if n not in resident}
        self._count = count
        for name in self._summed:
            self._executables[0].array(self._sections[1].outputs[name])[...] = 0

    def _feed(self, frame: int, section: int, side: str, matrices: Matrices) -> None:
        executable, views = self._executables[frame], self._sections[section].inputs
        for number, rows in matrices.items():
            put(executable.array(views[f"{side}-{number}"]), rows)

    def _run(self, frame: int, section: int, seed: int) -> dict[int, NDArray[Any]]:
        executable = self._executables[frame]
        draw_noise(executable, self._sections[section], seed)
        executable.run(section)
        return {
            int(name.rpartition("-")[2]): executable.array(view)
            for name, view in self._sections[section].outputs.items()
            if name != OPERANDS
        }

    def forward(self, frame: int, inputs: Matrices, seed: int = 0) -> dict[int, NDArray[Any]]:
        self._feed(frame, 0, "input", {**inputs, **self._repeated})
        return self._run(frame, 0, seed)

    def backward(self, frame: int, derivs: Matrices) -> dict[int, NDArray[Any]]:
        """From a derivative for every output, to those of the inputs that have one."""
        self._feed(frame, 1, "output", derivs)
        results = self._run(frame, 1, 0)
        if self._gradients:
            view = self._sections[1].outputs[OPERANDS]
            self._gradients.add(self._executables[frame].array(view))
        return results

    def finish(self) -> None:
        """Hand the gradients of all frames to the engine."""
        for executable in self._executables[: self._count]:
            self._workspace.engine.collect(executable)
        if self._gradients:
            self._gradients.finish()
