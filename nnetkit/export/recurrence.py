"""A recurrence as one Scan, whose body computes one frame of each of its nodes."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from nnetkit.compiler.graph import ordered_groups
from nnetkit.export.graph import Body, OnnxGraph, Operator, Shapes
from nnetkit.export.nodes import Evaluator, NodeValues, ReadAt
from nnetkit.export.timeline import Grid, NodeKey, Read, part_reads
from nnetkit.nnet.descriptors import Part


class RecurrenceEvaluator(Evaluator):
    """What it reads from outside is computed beforehand, and fed in a row at a time."""

    def __init__(self, outer: Evaluator, group: list[NodeKey]) -> None:
        super().__init__(OnnxGraph(outer.g), outer.timeline)
        self._outer, self._group, self._grid = outer, group, outer.timeline.grids[group[0]]
        lags = self.timeline.lags(group)
        self._backwards = max(map(max, lags.values())) > 0
        depths = {key: max(map(abs, each)) // self._grid.step for key, each in lags.items()}
        # How many earlier rows of a node the body reads. They are the Scan's state.
        self.depths = {key: depth for key, depth in depths.items() if depth}
        self._past = {
            key: NodeValues(self.g.name("past"), self.g.name("past")) for key in self.depths
        }
        self._now: dict[NodeKey, NodeValues] = {}
        self._fed: dict[str, tuple[str, int]] = {}  # by name in the body: outer tensor and width
        self._zero = self._feed(outer.zeros(self._grid), 1)

    def _feed(self, value: str, cols: int) -> str:
        """The body's name for the current row of an outer tensor."""
        name = self.g.name("row")
        self._fed[name] = self._outer.g("Unsqueeze", value, [1]), cols
        return name

    def zeros(self, grid: Grid) -> str:
        return self._zero

    def times(self, at: ReadAt) -> str:
        raise self.timeline.cannot(self._group[0], "its recurrence does not go by plain offsets")

    def window_sums(self, key: NodeKey, at: ReadAt, component: Any) -> NodeValues:
        raise self.timeline.cannot(key, "it pools inside a recurrence")

    def part(self, part: Part, at: ReadAt) -> NodeValues:
        if any(read.key in self._group for read in part_reads(part, Read((0, at.x)))):
            return super().part(part, at)
        return NodeValues(
            *map(self._feed, self._outer.part(part, at), (self.nnet.part_dim(part), 1))
        )

    def read(self, node: int, at: ReadAt) -> NodeValues:
        key = node, at.x
        if not at.offset:
            return self._now[key]
        row = self.depths[key] - abs(at.offset) // self._grid.step
        return NodeValues(*(self.g("Gather", past, [row]) for past in self._past[key]))

    def _in_order(self) -> list[NodeKey]:
        """Each node after those that it reads at the same time."""
        group = self._group
        sources = [
            [group.index(r.key) for r in self.timeline.reads[key] if r.key in group and not r.low]
            for key in group
        ]
        parts = ordered_groups(sources, range(len(group)))
        if len(parts) < len(group):
            raise self.timeline.cannot(group[0], "it depends on itself at the same time")
        return [group[number] for (number,) in parts]

    def _shapes(self, key: NodeKey, result: NodeValues, rows: int) -> Shapes:
        return {result.value: [rows, self.nnet.node_dim(key[0])], result.valid: [rows, 1]}

    def scan(
        self, initial: dict[NodeKey, NodeValues], wanted: Collection[NodeKey]
    ) -> dict[NodeKey, NodeValues]:
        """`initial` has the `depths` rows before the first step."""
        g, outer = self.g, self._outer.g
        for key in self._in_order():
            self._now[key] = self.node(key)
        inputs: Shapes = {}
        outputs: Shapes = {}
        for key, depth in self.depths.items():
            joined = (g.concat(pair, 0) for pair in zip(self._past[key], self._now[key]))
            inputs |= self._shapes(key, self._past[key], depth)
            outputs |= self._shapes(key, NodeValues(*(g.rows(each, 1) for each in joined)), depth)
        for key in wanted:
            outputs |= self._shapes(key, NodeValues(*(g("Identity", v) for v in self._now[key])), 1)
        inputs |= {name: [1, cols] for name, (_, cols) in self._fed.items()}
        results = [outer.name("scanned") for _ in outputs]
        attributes = {
            "body": Body(g.needed_for(outputs)[0], inputs, outputs),
            "num_scan_inputs": len(self._fed),
            "scan_input_directions": [int(self._backwards)] * len(self._fed),
            "scan_output_directions": [int(self._backwards)] * 2 * len(wanted),
        }
        operands = [value for key in self.depths for value in initial[key]]
        operands += [value for value, _ in self._fed.values()]
        outer.operators.append(Operator("Scan", operands, results, attributes))
        rows = iter([outer("Squeeze", each, [1]) for each in results[2 * len(self.depths) :]])
        return {key: NodeValues(next(rows), next(rows)) for key in wanted}
