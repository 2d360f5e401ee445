"""A recurrence as one Scan, whose body computes one frame of each of its nodes."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from nnetkit.compiler.graph import ordered_groups
from nnetkit.export.graph import Body, Graph, Operator, Shapes
from nnetkit.export.nodes import Evaluator, Place, Signal
from nnetkit.export.timeline import Grid, Key, Read, part_reads
from nnetkit.nnet.descriptors import Part


class Recurrence(Evaluator):
    """What it reads from outside is computed beforehand, and fed in a row at a time."""

    def __init__(self, outer: Evaluator, group: list[Key]) -> None:
        super().__init__(Graph(outer.g), outer.timeline)
        self._outer, self._group, self._grid = outer, group, outer.timeline.grids[group[0]]
        lags = self.timeline.lags(group)
        self._backwards = max(map(max, lags.values())) > 0
        depths = {key: max(map(abs, each)) // self._grid.step for key, each in lags.items()}
        self.depths = {key: depth for key, depth in depths.items() if depth}
        self._past = {key: Signal(self.g.name("past"), self.g.name("past")) for key in self.depths}
        self._now: dict[Key, Signal] = {}
        self._fed: dict[str, tuple[str, int]] = {}
        self._zero = self._feed(outer.zeros(self._grid), 1)

    def _feed(self, value: str, cols: int) -> str:
        name = self.g.name("row")
        self._fed[name] = self._outer.g("Unsqueeze", value, [1]), cols
        return name

    def zeros(self, grid: Grid) -> str:
        return self._zero

    def times(self, at: Place) -> str:
        raise self.timeline.cannot(self._group[0], "its recurrence does not go by plain offsets")

    def window_sums(self, key: Key, at: Place, component: Any) -> Signal:
        raise self.timeline.cannot(key, "it pools inside a recurrence")

    def part(self, part: Part, at: Place) -> Signal:
        if any(read.key in self._group for read in part_reads(part, Read((0, at.x)))):
            return super().part(part, at)
        return Signal(*map(self._feed, self._outer.part(part, at), (self.nnet.part_dim(part), 1)))

    def read(self, node: int, at: Place) -> Signal:
        key = node, at.x
        if not at.offset:
            return self._now[key]
        row = self.depths[key] - abs(at.offset) // self._grid.step
        return Signal(*(self.g("Gather", past, [row]) for past in self._past[key]))

    def _in_order(self) -> list[Key]:
        group = self._group
        sources = [
            [group.index(r.key) for r in self.timeline.reads[key] if r.key in group and not r.low]
            for key in group
        ]
        parts = ordered_groups(sources, range(len(group)))
        if len(parts) < len(group):
            raise self.timeline.cannot(group[0], "it depends on itself at the same time")
        return [group[number] for (number,) in parts]

    def _shapes(self, key: Key, signal: Signal, rows: int) -> Shapes:
        return {signal.value: [rows, self.nnet.node_dim(key[0])], signal.valid: [rows, 1]}

    def scan(self, initial: dict[Key, Signal], wanted: Collection[Key]) -> dict[Key, Signal]:
        """`initial` has the `depths` rows before the first step."""
        g, outer = self.g, self._outer.g
        for key in self._in_order():
            self._now[key] = self.node(key)
        inputs: Shapes = {}
        outputs: Shapes = {}
        for key, depth in self.depths.items():
            joined = (g.concat(pair, 0) for pair in zip(self._past[key], self._now[key]))
            inputs |= self._shapes(key, self._past[key], depth)
            outputs |= self._shapes(key, Signal(*(g.rows(each, 1) for each in joined)), depth)
        for key in wanted:
            outputs |= self._shapes(key, Signal(*(g("Identity", v) for v in self._now[key])), 1)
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
        return {key: Signal(next(rows), next(rows)) for key in wanted}
