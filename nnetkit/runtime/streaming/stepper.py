"""Runs one chunk of several streams at once. It holds no stream's state, so all can share it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from nnetkit.backends.interface import Backend, working
from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.devices import namespace, on_device, put, to_device_of, to_host
from nnetkit.computation.program import Program
from nnetkit.lowering.lower import state_name
from nnetkit.plan.plan import Plan
from nnetkit.plan.views import View
from nnetkit.runtime.backends import draw_noise
from nnetkit.runtime.plan_cache import PlanCache
from nnetkit.runtime.sizes import rounded_up
from nnetkit.runtime.streaming.segments import CarriedRows, Segments

MAX_BATCH = 64


class StreamChunk(NamedTuple):
    """What one stream brings to a step."""

    frames: FloatArray
    ivector: FloatArray | None
    state: FloatArray  # a vector, laid out as `Segments.states` says


class _StateRows(NamedTuple):
    """One matrix's part of the state. `in_plan[rows]` and `in_vectors` have the same shape:
    streams x rows x columns.
    """

    in_plan: FloatArray
    rows: IntArray | EllipsisType
    in_vectors: FloatArray


def _state_rows(matrix: FloatArray, rows: IntArray, vectors: FloatArray) -> _StateRows:
    """`rows` has a line for each stream. A run of frames needs no index, which is far slower."""
    streams, count = rows.shape
    start = int(rows[0, 0]) if count else 0
    vectors = vectors.reshape(streams, count, matrix.shape[1])
    if (rows.T.ravel() != np.arange(start, start + rows.size)).any():
        return _StateRows(matrix, to_device_of(matrix, rows), vectors)
    run = matrix[start : start + rows.size].reshape(count, streams, matrix.shape[1])
    return _StateRows(run.swapaxes(0, 1), ..., vectors)


class _CompiledStep(NamedTuple):
    plan: Plan
    # For the state before the step and after it: each part, its view, and its rows by stream.
    before: list[tuple[CarriedRows, View, IntArray]]
    after: list[tuple[CarriedRows, View, IntArray]]


class _LoadedStep:
    """One segment's plan for a number of streams, with arrays for all that goes in and out."""

    def __init__(self, backend: Backend, streams: int, compiled: _CompiledStep) -> None:
        # An arena of its own, since the arrays must stay valid when other plans are loaded.
        self._executable = executable = backend.load(compiled.plan)
        self._section = section = compiled.plan.sections[0]
        self._streams = streams
        self._arrays = {  # as streams x frames x columns
            name: executable.array(view).reshape(-1, streams, view.cols).swapaxes(0, 1)
            for name, view in {**section.inputs, **section.outputs}.items()
            if name in ("input", "ivector", "output")
        }
        self._old_states, self._old_rows = self._state_vectors(compiled.before)
        self._new_states, self._new_rows = self._state_vectors(compiled.after)

    def _state_vectors(
        self, parts: list[tuple[CarriedRows, View, IntArray]]
    ) -> tuple[FloatArray, list[_StateRows]]:
        """A matrix with each stream's state as a row, and where its parts lie in the plan."""
        size = max((state.span.stop for state, _, _ in parts), default=0)
        vectors = namespace(self._arrays["output"]).zeros((self._streams, size), np.float32)
        return vectors, [
            _state_rows(self._executable.array(view), rows, vectors[:, state.span])
            for state, view, rows in parts
        ]

    def run(self, chunks: Sequence[StreamChunk]) -> tuple[FloatArray, FloatArray]:
        """The outputs and the new states, with a line for each chunk."""
        frames, ivectors, states = zip(*chunks)
        _stack(self._arrays["input"], frames)
        if ivectors[0] is not None:
            _stack(self._arrays["ivector"], [each[None] for each in ivectors])
        _stack(self._old_states, states)
        for in_plan, rows, in_vectors in self._old_rows:
            in_plan[rows] = in_vectors
        draw_noise(self._executable, self._section, 0)
        self._executable.run(0)
        for in_plan, rows, in_vectors in self._new_rows:
            in_vectors[...] = in_plan[rows]
        count = len(chunks)
        return self._arrays["output"][:count].copy(), self._new_states[:count].copy()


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
        self._loops = {1: self.segments}  # by the number of streams, of which there are a dozen
        self._plans: PlanCache[_LoadedStep] = PlanCache(backend)

    def step(
        self, segment: int, chunks: Sequence[StreamChunk]
    ) -> list[tuple[FloatArray, FloatArray]]:
        """The output and the new state of each stream.

        On a GPU the state stays there, and an output goes to where its frames came from.
        """
        streams = rounded_up(len(chunks), 2)
        with working(self.backend):
            loaded = self._plans.get(
                (segment, streams),
                partial(self._compile, segment, streams),
                partial(_LoadedStep, self.backend, streams),
            )
            outputs, states = loaded.run(chunks)
            if not on_device(outputs):
                return list(zip(outputs, states))
            if not any(on_device(chunk.frames) for chunk in chunks):
                outputs = to_host(outputs)  # in one copy
            return [
                (to_device_of(each.frames, outputs[n]), states[n]) for n, each in enumerate(chunks)
            ]

    def _compile(self, segment: int, streams: int) -> _CompiledStep:
        if self._compile_for and streams not in self._loops:
            self._loops[streams] = Segments(self._compile_for(streams), streams)
        plan = self._loops[streams].plan(segment)
        inputs, outputs = plan.sections[0].inputs, plan.sections[0].outputs
        following, source_of = self.segments.following(segment)
        before = [
            (state, inputs[state_name(state.matrix)], self._rows(state, streams))
            for state in self.segments.states(segment)
        ]
        after = [
            (state, outputs[state_name(source_of[state.matrix])], self._rows(state, streams))
            for state in self.segments.states(following)
        ]
        return _CompiledStep(plan, before, after)

    def _rows(self, state: CarriedRows, streams: int) -> IntArray:
        """Where one stream's rows of state lie in the loop for that many, with a line for each."""
        if streams == 1:
            return state.rows[None]
        single = self.segments.computation.row_labels[state.matrix].indexes
        batched = self._loops[streams].computation.row_labels[state.matrix].indexes
        # The sequence number n is in the lowest bits of an index.
        return ix.positions(batched, single[state.rows] + np.arange(streams)[:, None])


def _stack(target: FloatArray, arrays: Sequence[FloatArray]) -> None:
    """Fill the first lines. If all come from the host to a GPU, they travel as one."""
    if on_device(target) and not any(map(on_device, arrays)):
        put(target[: len(arrays)], np.stack(arrays))
    else:
        for line, values in enumerate(arrays):
            put(target[line], values)
