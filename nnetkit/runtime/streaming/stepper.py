"""Runs one chunk of several streams at once. It holds no stream's state, so all can share it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from nnetkit.backends.interface import Backend, Executable, working
from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.devices import beside, namespace, on_device, put, to_host
from nnetkit.computation.program import Program
from nnetkit.lowering.lower import state_name
from nnetkit.plan.plan import Plan, Section
from nnetkit.plan.views import View
from nnetkit.runtime.backends import draw_noise
from nnetkit.runtime.batching.joining import rounded_up
from nnetkit.runtime.plan_cache import PlanCache
from nnetkit.runtime.streaming.segments import Segments, State

MAX_BATCH = 64


class Chunk(NamedTuple):
    frames: FloatArray
    ivector: FloatArray | None
    state: FloatArray


class _Transfer(NamedTuple):
    """`arena[rows]` and `held` are a part of the state, as streams x rows x columns."""

    arena: FloatArray
    rows: IntArray | EllipsisType
    held: FloatArray


def _transfer(matrix: FloatArray, rows: IntArray, held: FloatArray) -> _Transfer:
    """`rows` has a line for each stream. A run of frames needs no index, which is far slower."""
    lanes, count = rows.shape
    start = int(rows[0, 0]) if count else 0
    held = held.reshape(lanes, count, matrix.shape[1])
    if (rows.T.ravel() != np.arange(start, start + rows.size)).any():
        return _Transfer(matrix, beside(matrix, rows), held)
    run = matrix[start : start + rows.size].reshape(count, lanes, matrix.shape[1])
    return _Transfer(run.swapaxes(0, 1), ..., held)


class _Compiled(NamedTuple):
    plan: Plan
    before: list[State]
    after: list[State]
    given: dict[int, int]


class _Loaded(NamedTuple):
    executable: Executable
    section: Section
    arrays: dict[str, FloatArray]  # by node, as streams x frames x columns
    taking: list[_Transfer]
    giving: list[_Transfer]
    old_states: FloatArray  # what `taking` holds, with a row for each stream
    new_states: FloatArray


class Stepper:
    """`compile_for(n)` gives the same loop for n sequences. Without it, streams run one by one."""

    def __init__(
        self,
        program: Program,
        backend: Backend,
        compile_for: Callable[[int], Program] | None = None,
    ) -> None:
        self.segments = Segments(program)
        self.max_batch = MAX_BATCH if compile_for else 1
        self.backend, self._compile_for = backend, compile_for
        self._batched = {1: self.segments}
        self._plans: PlanCache[_Loaded] = PlanCache(backend)

    def _compile(self, segment: int, lanes: int) -> _Compiled:
        if self._compile_for and lanes not in self._batched:
            self._batched[lanes] = Segments(self._compile_for(lanes), lanes)
        following, given = self.segments.following(segment)
        before, after = self.segments.states(segment), self.segments.states(following)
        return _Compiled(self._batched[lanes].plan(segment), before, after, given)

    def _load(self, lanes: int, compiled: _Compiled) -> _Loaded:
        (plan, before, after, given), batched = compiled, self._batched[lanes]
        # An arena of its own, since the arrays below must stay valid when other plans are loaded.
        executable, section = self.backend.load(plan), plan.sections[0]

        def rows_of(state: State) -> IntArray:
            if lanes == 1:
                return state.rows[None]
            own, wide = (
                each.computation.row_labels[state.matrix] for each in (self.segments, batched)
            )
            return ix.positions(wide.indexes, own.indexes[state.rows] + np.arange(lanes)[:, None])

        arrays = {
            name: executable.array(view).reshape(-1, lanes, view.cols).swapaxes(0, 1)
            for name, view in {**section.inputs, **section.outputs}.items()
            if name in ("input", "ivector", "output")
        }

        def transfers(states: list[State], views: list[View]) -> tuple[list[_Transfer], FloatArray]:
            size = states[-1].span.stop if states else 0
            held = namespace(arrays["output"]).zeros((lanes, size), np.float32)
            parts = zip(states, map(executable.array, views))
            return [_transfer(matrix, rows_of(s), held[:, s.span]) for s, matrix in parts], held

        taking, old = transfers(before, [section.inputs[state_name(s.matrix)] for s in before])
        sources = [section.outputs[state_name(given[s.matrix])] for s in after]
        giving, new = transfers(after, sources)
        return _Loaded(executable, section, arrays, taking, giving, old, new)

    def step(self, segment: int, chunks: Sequence[Chunk]) -> list[tuple[FloatArray, FloatArray]]:
        """The output and the new state of each stream.

        On a GPU the state stays there, and an output goes to where its frames came from.
        """
        with working(self.backend):
            return self._step(segment, chunks)

    def _step(self, segment: int, chunks: Sequence[Chunk]) -> list[tuple[FloatArray, FloatArray]]:
        count = len(chunks)
        lanes = rounded_up(count)
        executable, section, arrays, taking, giving, old_states, new_states = self._plans.get(
            (segment, lanes), partial(self._compile, segment, lanes), partial(self._load, lanes)
        )
        frames, ivectors, states = zip(*chunks)
        _stack(arrays["input"], frames)
        if ivectors[0] is not None:
            _stack(arrays["ivector"], [each[None] for each in ivectors])
        _stack(old_states, states)
        for arena, rows, held in taking:
            arena[rows] = held
        draw_noise(executable, section, 0)
        executable.run(0)
        for arena, rows, held in giving:
            held[...] = arena[rows]
        output, after = arrays["output"][:count].copy(), new_states[:count].copy()
        if not on_device(output):
            return list(zip(output, after))
        if not any(map(on_device, frames)):
            output = to_host(output)
        return [(beside(frames[lane], output[lane]), after[lane]) for lane in range(count)]


def _stack(target: FloatArray, arrays: Sequence[FloatArray]) -> None:
    """Fill the first lines. If all come from the host to a GPU, they travel as one."""
    if on_device(target) and not any(map(on_device, arrays)):
        put(target[: len(arrays)], np.stack(arrays))
    else:
        for line, values in enumerate(arrays):
            put(target[line], values)
