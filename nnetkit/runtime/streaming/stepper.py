"""Runs one chunk of several streams at once. It holds no stream's state, so all can share it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nnetkit.backends.interface import Backend, Executable
from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.computation.program import Program
from nnetkit.lowering.lower import state_name
from nnetkit.plan.plan import Section
from nnetkit.runtime.backends import draw_noise
from nnetkit.runtime.joining import rounded_up
from nnetkit.runtime.streaming.segments import Segments, State

MAX_BATCH = 64


class Chunk(NamedTuple):
    frames: FloatArray
    ivector: FloatArray | None
    state: FloatArray


class _Transfer(NamedTuple):
    """`rows` of `matrix` in the arena, one line for each stream, are `span` of its state."""

    matrix: FloatArray
    rows: IntArray
    span: slice


class _Loaded(NamedTuple):
    executable: Executable
    section: Section
    arrays: dict[str, FloatArray]  # by node, as frames x streams x columns
    taking: list[_Transfer]
    giving: list[_Transfer]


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
        self._backend, self._compile_for = backend, compile_for
        self._batched = {1: self.segments}
        self._lock = threading.Lock()
        self._local = threading.local()

    def _load(self, segment: int, lanes: int) -> _Loaded:
        with self._lock:
            if self._compile_for and lanes not in self._batched:
                self._batched[lanes] = Segments(self._compile_for(lanes))
            batched, (following, given) = self._batched[lanes], self.segments.following(segment)
            plan = batched.plan(segment)
            before, after = self.segments.states(segment), self.segments.states(following)
        executable, section = self._backend.load(plan), plan.sections[0]

        def rows_of(state: State) -> IntArray:
            if lanes == 1:
                return state.rows[None]
            own, wide = (
                each.computation.row_labels[state.matrix] for each in (self.segments, batched)
            )
            return ix.positions(wide.indexes, own.indexes[state.rows] + np.arange(lanes)[:, None])

        def transfer(state: State, is_input: bool) -> _Transfer:
            views = section.inputs if is_input else section.outputs
            view = views[state_name(state.matrix if is_input else given[state.matrix])]
            return _Transfer(executable.array(view), rows_of(state), state.span)

        arrays = {
            name: executable.array(view).reshape(-1, lanes, view.cols)
            for name, view in {**section.inputs, **section.outputs}.items()
            if name in ("input", "ivector", "output")
        }
        taking = [transfer(state, True) for state in before]
        return _Loaded(executable, section, arrays, taking, [transfer(s, False) for s in after])

    def step(self, segment: int, chunks: Sequence[Chunk]) -> list[tuple[FloatArray, FloatArray]]:
        """The output and the new state of each stream."""
        count, own = len(chunks), vars(self._local)
        key = f"{segment} {rounded_up(count)}"
        if key not in own:
            own[key] = self._load(segment, rounded_up(count))
        executable, section, arrays, taking, giving = own[key]
        for lane, chunk in enumerate(chunks):
            arrays["input"][:, lane] = chunk.frames
            if chunk.ivector is not None:
                arrays["ivector"][:, lane] = chunk.ivector
        states = np.stack([chunk.state for chunk in chunks]) if count > 1 else chunks[0].state[None]
        for matrix, rows, span in taking:
            matrix[rows[:count]] = states[:, span].reshape(count, -1, matrix.shape[1])
        draw_noise(executable, section, 0)
        executable.run(0)
        states = np.empty((count, giving[-1].span.stop if giving else 0), np.float32)
        for matrix, rows, span in giving:
            states[:, span] = matrix[rows[:count]].reshape(count, -1)
        return [(arrays["output"][:, lane].copy(), states[lane]) for lane in range(count)]
