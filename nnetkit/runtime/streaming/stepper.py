"""Runs one step of several streams at once. It holds no stream's state, so all can share it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nnetkit.backends.interface import Backend, as_device, working
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import on_device, put, to_device_of, to_host
from nnetkit.plan.plan import Plan
from nnetkit.runtime.backends import draw_noise
from nnetkit.runtime.plan_cache import PlanCache
from nnetkit.runtime.sizes import rounded_up
from nnetkit.runtime.streaming.state_vector import STATE, next_state
from nnetkit.runtime.streaming.step_plans import ModelSteps, ProgramSteps


class StepInput(NamedTuple):
    """What one stream brings to a step."""

    frames: FloatArray
    ivectors: FloatArray | None  # a row for each chunk
    state: FloatArray  # a vector, laid out as `Segments.states` says


class StepResult(NamedTuple):
    output: FloatArray
    state: FloatArray
    segment: int  # the one that takes this state


class _LoadedStep:
    """A step's plan for a number of streams, with arrays for all that goes in and out."""

    def __init__(self, backend: Backend, plan: Plan) -> None:
        # An arena of its own, since the arrays must stay valid when other plans are loaded.
        self._executable = executable = backend.load(plan)
        self._section = section = plan.sections[0]
        self._following, new_states = next_state(plan)
        self._old_states = executable.array(section.inputs[STATE])
        self._new_states = executable.array(new_states)
        self._arrays = {  # as streams x frames x columns
            name: executable.array(view).reshape(-1, new_states.rows, view.cols).swapaxes(0, 1)
            for name, view in {**section.inputs, **section.outputs}.items()
            if name in ("input", "ivector", "output")
        }

    def run(self, inputs: Sequence[StepInput], outputs: int | None = None) -> list[StepResult]:
        """With `outputs`, a single stream ends after so many, and its state is of no use.

        On a GPU the state stays there, and an output goes to where its frames came from.
        """
        frames, ivectors, states = zip(*inputs)
        _stack(self._arrays["input"], frames)
        if ivectors[0] is not None:
            _stack(self._arrays["ivector"], ivectors)
        if states[0].size:
            _stack(self._old_states, states)
        draw_noise(self._executable, self._section, 0)
        view = self._section.outputs["output"]
        wanted = None if outputs is None else (view, np.arange(view.rows) < outputs)
        self._executable.run(0, None, wanted)

        results: Any = self._arrays["output"][: len(inputs), :outputs].copy()
        new_states = self._new_states[: len(inputs)].copy()
        if on_device(results):
            if not any(map(on_device, frames)):
                results = to_host(results)  # in one copy
            results = [to_device_of(own, results[n]) for n, own in enumerate(frames)]
        return [StepResult(results[n], new_states[n], self._following) for n in range(len(inputs))]


class Stepper:
    def __init__(self, plans: ModelSteps | ProgramSteps, backend: Backend) -> None:
        self.plans, self.backend = plans, backend
        self._device = as_device(backend)
        self._loaded: PlanCache[_LoadedStep] = PlanCache(backend)
        self._long_plan = cache(plans.long_plan)
        self._load(0, 1)  # a network that cannot be compiled is refused now

    def step(self, segment: int, inputs: Sequence[StepInput]) -> list[StepResult]:
        """One chunk of each stream."""
        return self._run(self._load(segment, rounded_up(len(inputs), 2)), inputs)

    def has_long_step(self, chunks: int) -> bool:
        return self._long_plan(chunks) is not None

    def long_step(self, chunks: int, given: StepInput, outputs: int | None) -> StepResult:
        """So many chunks of one stream. `outputs` is given if the stream ends within them."""
        loaded = self._loaded.get(chunks, lambda: self._long_plan(chunks), self._prepare)
        return self._run(loaded, [given], outputs)[0]

    def _load(self, segment: int, streams: int) -> _LoadedStep:
        key = segment, streams
        return self._loaded.get(key, lambda: self.plans.plan(segment, streams), self._prepare)

    def _prepare(self, plan: Plan | None) -> _LoadedStep:
        assert plan is not None
        with working(self.backend):
            return _LoadedStep(self.backend, plan)

    def _run(
        self, loaded: _LoadedStep, inputs: Sequence[StepInput], outputs: int | None = None
    ) -> list[StepResult]:
        if not self._device:
            return loaded.run(inputs, outputs)
        with self._device.working():
            return loaded.run(inputs, outputs)


def _stack(target: FloatArray, arrays: Sequence[FloatArray]) -> None:
    """Fill the first lines. If all come from the host to a GPU, they travel as one."""
    if not on_device(target):
        for line, values in enumerate(arrays):
            target[line] = values
    elif not any(map(on_device, arrays)):
        put(target[: len(arrays)], np.stack(arrays))
    else:
        for line, values in enumerate(arrays):
            put(target[line], values)
