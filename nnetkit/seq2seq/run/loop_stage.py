"""Runs a training decoder: one compiled step, over a rectangle of steps and samples."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.devices import namespace, to_host
from nnetkit.seq2seq.graph.loops import Loop, is_step, needed
from nnetkit.seq2seq.graph.sequences import padded_rows, picked
from nnetkit.seq2seq.graph.variables import Op, Value, Variable
from nnetkit.seq2seq.run.engine import Engine, rounded_up
from nnetkit.seq2seq.run.frames import Frames
from nnetkit.seq2seq.run.row_graph import RowGraph
from nnetkit.seq2seq.run.stages import Derivs, Values, add_deriv, check_same_lengths, for_samples

_NOTHING = np.zeros((0, 1))


class LoopStage:
    """A sample that has ended runs on, on zeros. Its results are dropped and get no derivative."""

    def __init__(
        self, engine: Engine, results: Sequence[Variable], with_derivs: Collection[Variable]
    ) -> None:
        self._loop: Loop = results[0].detail[0]
        self._results, self._dtype, self._placed = list(results), engine.dtype, engine.placed
        outputs = [each.detail[1] for each in results]
        _, states = needed(outputs, self._loop.states)
        outputs += [state.following for state in states]
        self._graph = RowGraph(engine, self._loop.name, outputs, is_step, Frames, is_loop=True)
        inputs = self._graph.inputs
        # For each state its numbers as an input and as an output.
        self._edges = [(inputs.index(s.current), len(results) + n) for n, s in enumerate(states)]
        self._sources = [each.detail if each.op is Op.STEP_INPUT else each for each in inputs]
        for state, (number, _) in zip(states, self._edges):
            self._sources[number] = state.first
        self._stepped = [n for n, each in enumerate(inputs) if each.op is Op.STEP_INPUT]
        self._with_derivs = with_derivs
        if any(each in with_derivs for each in results):
            pairs = zip(inputs, self._sources)
            self._graph.derivs_at = [a for a, b in pairs if a.op is Op.STATE or b in with_derivs]

    def forward(self, values: Values, seed: int) -> None:
        graph, sources, pace = self._graph, self._sources, self._loop.pace
        check_same_lengths([pace, *(sources[n] for n in self._stepped)], values)
        lengths = values[pace].lengths
        assert lengths is not None
        samples, steps = len(lengths), max(1, int(lengths.max()))
        self._rows = padded_rows(lengths, steps).T
        given = [
            picked(values[each].rows, self._rows)
            if number in self._stepped
            else for_samples(each, values[each], samples)
            for number, each in enumerate(sources)
        ]
        widths = [each.shape[-1] for each in given]
        frames = self._frames = graph.shape(rounded_up(samples, 4), widths)
        for variable, rows in zip(graph.inputs, given):
            graph.check_ids(variable, rows)
        given = list(map(self._placed, given))
        keeps_frames = self._graph.derivs_at is not None
        frames.start(steps if keeps_frames else 1, {n: given[n] for n in graph.fixed or ()})
        inputs = {number: given[number] for number, _ in self._edges}
        traces: list[NDArray[Any]] = []
        for step in range(steps):
            inputs |= {number: given[number][step] for number in self._stepped}
            outputs = frames.forward(step * keeps_frames, inputs, seed + step)
            traces = traces or [self._rectangle(outputs[n]) for n in range(len(self._results))]
            for number, trace in enumerate(traces):
                trace[step] = outputs[number][:samples]
            inputs = {number: outputs[source][:samples].copy() for number, source in self._edges}
        for variable, trace in zip(self._results, traces):
            values[variable] = Value(self._packed(trace), lengths)

    def _rectangle(self, like: NDArray[Any]) -> NDArray[Any]:
        return namespace(like).empty((*self._rows.shape, like.shape[1]), self._dtype)

    def _packed(self, rectangle: NDArray[Any]) -> NDArray[Any]:
        samples, steps = np.nonzero(self._rows.T >= 0)
        return to_host(rectangle[steps, samples])

    def backward(self, derivs: Derivs) -> None:
        if self._graph.derivs_at is None:
            return
        steps, samples = self._rows.shape
        given = [
            self._placed(picked(derivs[v], self._rows)) if v in derivs else None
            for v in self._results
        ]
        inputs = {number: _NOTHING for _, number in self._edges}
        traces: dict[int, NDArray[Any]] = {}
        for step in reversed(range(steps)):
            inputs |= {n: _NOTHING if each is None else each[step] for n, each in enumerate(given)}
            outputs = self._frames.backward(step, inputs)
            traces = traces or {
                n: self._rectangle(outputs[n]) for n in self._stepped if n in outputs
            }
            for number, trace in traces.items():
                trace[step] = outputs[number][:samples]
            inputs = {number: outputs[source][:samples].copy() for source, number in self._edges}
        for number, rows in outputs.items():
            if self._sources[number] in self._with_derivs:
                whole = (
                    self._packed(traces[number])
                    if number in traces
                    else to_host(rows[:samples]).copy()
                )
                add_deriv(derivs, self._sources[number], whole)
        self._frames.finish()
