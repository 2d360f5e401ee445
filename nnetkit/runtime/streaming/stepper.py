"""Runs one chunk of several streams at once. It holds no stream's state, so all can share it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nnetkit.backends.interface import Backend, Executable, working
from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.devices import beside, namespace, on_device, to_host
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
    arrays: dict[str, FloatArray]  # by node, as streams x frames x columns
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
        self.backend, self._compile_for = backend, compile_for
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
        executable, section = self.backend.load(plan), plan.sections[0]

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
            matrix = executable.array(view)
            return _Transfer(matrix, beside(matrix, rows_of(state)), state.span)

        arrays = {
            name: executable.array(view).reshape(-1, lanes, view.cols).swapaxes(0, 1)
            for name, view in {**section.inputs, **section.outputs}.items()
            if name in ("input", "ivector", "output")
        }
        taking = [transfer(state, True) for state in before]
        return _Loaded(executable, section, arrays, taking, [transfer(s, False) for s in after])

    def step(self, segment: int, chunks: Sequence[Chunk]) -> list[tuple[FloatArray, FloatArray]]:
        """The output and the new state of each stream.

        On a GPU the state stays there, and an output goes to where its frames came from.
        """
        with working(self.backend):
            return self._step(segment, chunks)

    def _step(self, segment: int, chunks: Sequence[Chunk]) -> list[tuple[FloatArray, FloatArray]]:
        count, own = len(chunks), vars(self._local)
        key = f"{segment} {rounded_up(count)}"
        if key not in own:
            own[key] = self._load(segment, rounded_up(count))
        executable, section, arrays, taking, giving = own[key]
        output, (frames, ivectors, old_states) = arrays["output"], zip(*chunks)
        arrays["input"][:count] = _stacked(frames, output)
        if ivectors[0] is not None:
            arrays["ivector"][:count] = _stacked(ivectors, output)[:, None]
        states = _stacked(old_states, output)
        for matrix, rows, span in taking:
            matrix[rows[:count]] = states[:, span].reshape(count, -1, matrix.shape[1])
        draw_noise(executable, section, 0)
        executable.run(0)
        states = namespace(output).empty((count, giving[-1].span.stop if giving else 0), np.float32)
        for matrix, rows, span in giving:
            states[:, span] = matrix[rows[:count]].reshape(count, -1)
        output = output[:count].copy()
        if not any(map(on_device, frames)):
            output = to_host(output)
        return [(beside(frames[lane], output[lane]), states[lane]) for lane in range(count)]


def _stacked(arrays: Sequence[FloatArray], place: FloatArray) -> FloatArray:
    """In the memory that `place` is in. If all are on the host, they travel as one."""
    if len(arrays) == 1:
        return beside(place, arrays[0])[None]
    if any(map(on_device, arrays)):
        arrays = [beside(place, each) for each in arrays]
    return beside(place, np.stack(arrays))
