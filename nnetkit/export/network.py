"""Walks a network, and computes each node for all its frames at once."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nnetkit.export.graph import DOUBLE, FLOAT, OnnxGraph
from nnetkit.export.nodes import Evaluator, NodeValues, ReadAt
from nnetkit.export.recurrence import RecurrenceEvaluator
from nnetkit.export.timeline import Grid, NodeKey, Timeline
from nnetkit.nnet.network import NodeKind


class CarriedState(NamedTuple):
    """A matrix that one run of a stream leaves to the next. It starts as zeros."""

    state: str
    source: str
    rows: int
    cols: int
    discardable: bool


class NetworkEvaluator(Evaluator):
    """`last_output` is the time of the run's last output, and `origin` that of its first."""

    def __init__(self, graph: OnnxGraph, timeline: Timeline, last_output: str, origin: str) -> None:
        super().__init__(graph, timeline)
        self.carried: list[CarriedState] = []
        self._last_output, self._origin = last_output, origin
        self._computed: dict[NodeKey, NodeValues] = {}
        self._times: dict[Grid, str] = {}

    def compute(self, frames: NodeValues) -> str:
        """The output, given the input on its grid."""
        timeline = self.timeline
        for group in timeline.groups:
            node = self.nnet.nodes[group[0][0]]
            if len(group) > 1:
                self._recur(group)
            elif node.kind is not NodeKind.INPUT:
                self._keep(group[0], self.node(group[0]))
            elif node.name not in ("input", "ivector") or group[0][1]:
                raise timeline.cannot(group[0], "the inputs must be 'input' and 'ivector', at x=0")
            elif node.name == "input":
                self._keep(group[0], frames)
        return self._computed[timeline.output].value

    def _state_names(self, key: NodeKey) -> NodeValues:
        name = self.nnet.nodes[key[0]].name + (f".x{key[1]}" if key[1] else "")
        return NodeValues(f"{name}.state", f"{name}.valid_state")

    def _keep(self, key: NodeKey, result: NodeValues) -> None:
        """A stream's last step of each run is padding, so its state comes from before that."""
        g, grid = self.g, self.timeline.grids[key]
        if grid.history:
            states, padding = self._state_names(key), self.timeline.step // grid.step
            result = NodeValues(*(g.concat(pair, 0) for pair in zip(states, result)))
            for state, whole, cols in zip(states, result, (self.nnet.node_dim(key[0]), 1)):
                kept = g.rows(whole, -grid.history - padding, -padding)
                source = g("Identity", kept, named=f"{state}.next")
                self.carried.append(CarriedState(state, source, grid.history, cols, True))
        self._computed[key] = result

    def _recur(self, group: list[NodeKey]) -> None:
        """Compute the nodes of a recurrence, starting from zeros or from a stream's states."""
        g, timeline, recurrence = self.g, self.timeline, RecurrenceEvaluator(self, group)
        readers = (reads for key, reads in timeline.reads.items() if key not in group)
        wanted = {read.key for reads in readers for read in reads if read.key in group}
        initial = {}
        for key, depth in recurrence.depths.items():
            if timeline.streaming:
                initial[key] = NodeValues(
                    *(g.rows(state, -depth) for state in self._state_names(key))
                )
                wanted.add(key)
            else:
                shapes = (depth, self.nnet.node_dim(key[0])), (depth, 1)
                initial[key] = NodeValues(*(g.constant(np.zeros(shape)) for shape in shapes))
        for key, result in recurrence.scan(initial, sorted(wanted)).items():
            self._keep(key, result)

    def times(self, at: ReadAt) -> str:
        g, grid = self.g, at.grid._replace(history=0)
        if grid not in self._times:
            local = g("Range", grid.first, g("Add", self._last_output, grid.last + 1), grid.step)
            self._times[grid] = g("Add", local, self._origin)
        return at.times or g("Add", self._times[grid], at.offset)

    def zeros(self, grid: Grid) -> str:
        return self.g.column(self.g("Mul", self.times(ReadAt(grid, 0)), 0))

    def _row_of(self, grid: Grid, times: str) -> str:
        return self.g("Sub", times, self.g("Add", self._origin, grid.start))

    def read(self, node: int, at: ReadAt) -> NodeValues:
        g, key = self.g, (node, at.x)
        if self.nnet.nodes[node].name == "ivector":
            return NodeValues(g("Add", "ivector", self.zeros(at.grid)), self.ones(at.grid))
        result, own = self._computed[key], self.timeline.grids[key]
        if at.times:
            row = g("Div", self._row_of(own, at.times), own.step)
            return NodeValues(*(g("Gather", each, row) for each in result))
        spans = at.grid.first + at.offset - own.start, at.grid.last + at.offset - own.last
        start, end, step = (each // own.step for each in (*spans, at.grid.step))
        return NodeValues(*(g.rows(each, start, end, step) for each in result))

    def window_sums(self, key: NodeKey, at: ReadAt, component: Any) -> NodeValues:
        """Both statistics components. Running sums are doubles, since their differences count."""
        g, source, now = self.g, (key[0] - 1, key[1]), self.times(at)
        (x, valid), own = self._computed[source], self.timeline.grids[source]
        is_pooling = component.type_name == "StatisticsPoolingComponent"
        if is_pooling:
            first, end = (
                g("Sub", now, component.left_context),
                g("Add", now, component.right_context + 1),
            )
        else:
            first = g("Sub", now, g("Mod", now, component.output_period))
            end = g("Add", first, component.output_period)
            x = g.concat([valid, x, *[g("Mul", x, x)] * component.include_variance])

        def in_period(times: str) -> str:
            return g.column(g("Equal", g("Mod", times, component.input_period), 0))

        usable = g("Mul", valid, in_period(self.times(ReadAt(own._replace(first=own.start), 0))))
        terms = g("Pad", g("Cast", g.where(usable, x), to=DOUBLE), [1, 0, 0, 0])
        # A window's sum is the difference of the running sums at its two ends.
        running, scale = g("CumSum", terms, 0), own.step
        rows = (g("Div", g("Add", self._row_of(own, t), scale - 1), scale) for t in (end, first))
        ends = [g("Gather", running, g("Clip", row, 0, g.height(x))) for row in rows]
        sums = g("Cast", g("Sub", *ends), to=FLOAT)
        found = g("Cast", g("Greater", g.cols(sums, 0, 1), 0.5), to=FLOAT)
        if not is_pooling:
            return NodeValues(sums, found)
        return NodeValues(_moments(g, component, sums), g("Mul", found, in_period(now)))


def _moments(g: OnnxGraph, pooling: Any, sums: str) -> str:
    """The pooling component's output, from rows of a count, sums and perhaps sums of squares."""
    counts, width = g("Max", g.cols(sums, 0, 1), 1.0), pooling.input_dim - 1
    moments = g("Div", g.cols(sums, 1, width), counts)
    parts = [g("Log", counts)] * pooling.num_log_count_features
    if not pooling.output_stddevs:
        return g.concat([*parts, moments])
    mean, square = g.cols(moments, 0, width // 2), g.cols(moments, width // 2, width // 2)
    variance = g("Max", g("Sub", square, g("Mul", mean, mean)), float(pooling.variance_floor))
    return g.concat([*parts, mean, g("Sqrt", variance)])
