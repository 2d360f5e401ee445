"""Nodes and descriptors as ONNX operators.

Each node is computed on its whole grid, with a column that is 1 where Kaldi could compute it.
Only optional reads use those columns, so a plain network ends up with none.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from nnetkit.base.errors import NnetkitError
from nnetkit.export.graph import OnnxGraph
from nnetkit.export.rowwise import rowwise
from nnetkit.export.splicing import SPLICERS
from nnetkit.export.timeline import Grid, NodeKey, Timeline
from nnetkit.nnet import descriptors as d
from nnetkit.nnet.network import NodeKind


class NodeValues(NamedTuple):
    """Two tensors with a row for each time of a grid."""

    value: str
    valid: str  # one column, which is 1 where Kaldi could compute the row and else 0


class ReadAt(NamedTuple):
    """Where a descriptor reads a node: at the times of a grid's rows plus `offset`.

    Behind Round or ReplaceIndex the times are uneven, and the tensor `times` has them.
    """

    grid: Grid
    x: int
    offset: int = 0
    times: str = ""


class Evaluator:
    """A subclass says where the values of other nodes come from."""

    def __init__(self, graph: OnnxGraph, timeline: Timeline) -> None:
        self.g, self.timeline, self.nnet = graph, timeline, timeline.nnet

    def read(self, node: int, at: ReadAt) -> NodeValues:
        raise NotImplementedError

    def zeros(self, grid: Grid) -> str:
        """One column, with a row for each time of the grid."""
        raise NotImplementedError

    def times(self, at: ReadAt) -> str:
        """Counted from the start of the utterance."""
        raise NotImplementedError

    def window_sums(self, key: NodeKey, at: ReadAt, component: Any) -> NodeValues:
        raise NotImplementedError

    def ones(self, grid: Grid) -> str:
        return self.g("Add", self.zeros(grid), 1.0)

    def node(self, key: NodeKey) -> NodeValues:
        """Add the operators that compute a node from those that it reads."""
        g, node, at = self.g, self.nnet.nodes[key[0]], ReadAt(self.timeline.grids[key], key[1])
        if node.kind is NodeKind.DIM_RANGE:
            value, valid = self.read(node.source, at)
            return NodeValues(g.cols(value, node.dim_offset, node.dim), valid)
        if node.kind is NodeKind.COMPONENT:
            return self._component(key, at)
        values, valids = zip(*(self.part(part, at) for part in node.descriptor))
        return NodeValues(g.concat(values), g.fold("Mul", valids))

    def _component(self, key: NodeKey, at: ReadAt) -> NodeValues:
        g, reads, source = self.g, self.timeline.reads[key], key[0] - 1
        component: Any = self.nnet.component_at(key[0])
        if component.type_name in SPLICERS:
            frames = {read.low: self.read(source, at._replace(offset=read.low)) for read in reads}
            required = component.required_time_offsets
            values = {t: v if t in required else g.where(ok, v) for t, (v, ok) in frames.items()}
            valid = g.fold("Mul", [frames[offset].valid for offset in required])
            return NodeValues(SPLICERS[component.type_name](g, component, values), valid)
        if component.type_name.startswith("Statistics"):
            return self.window_sums(key, at, component)
        x, valid = None, self.ones(at.grid)
        if reads:
            x, valid = self.read(source, at._replace(x=reads[0].key[1]))
        if x and component.type_name == "DistributeComponent":
            dim = component.output_dim
            return NodeValues(g.cols(x, key[1] % component.ratio * dim, dim), valid)
        name = self.nnet.component_names[self.nnet.nodes[key[0]].component]
        try:
            return NodeValues(rowwise(g, name, component, x, self.zeros(at.grid)), valid)
        except NnetkitError as error:
            raise self.timeline.cannot(key, f"{component.type_name}: {error}") from None

    def part(self, part: d.Part, at: ReadAt) -> NodeValues:
        """The same for one operand of a descriptor's Append."""
        g = self.g
        if isinstance(part, d.NodeRef):
            value, valid = self.read(part.node, at)
            return NodeValues(g.scaled(value, part.scale), valid)
        if isinstance(part, d.Const):
            row = np.full((1, part.dim), float(part.value))
            return NodeValues(g("Add", self.zeros(at.grid), row), self.ones(at.grid))
        if isinstance(part, d.Offset | d.Round | d.ReplaceIndex):
            return self.part(part.source, self._moved(part, at))
        first, *others = (self.part(operand, at) for operand in d.operands(part))
        if isinstance(part, d.IfDefined):
            return NodeValues(g.where(first.valid, first.value), self.ones(at.grid))
        for number, other in enumerate(others, 1):  # Sum, Failover or Switch
            if isinstance(part, d.Sum):
                first = NodeValues(
                    g("Add", first.value, other.value), g("Mul", first.valid, other.valid)
                )
                continue
            keep = first.valid
            if isinstance(part, d.Switch):
                turn = g("Mod", self.times(at), len(part.sources))
                keep = g.column(g("Not", g("Equal", turn, number)))
            first = NodeValues(*(g.where(keep, old, new) for old, new in zip(first, other)))
        return first

    def _moved(self, part: d.Offset | d.Round | d.ReplaceIndex, at: ReadAt) -> ReadAt:
        g = self.g
        if isinstance(part, d.Offset):
            times = at.times and g("Add", at.times, part.t)
            return ReadAt(at.grid, at.x + part.x, at.offset + part.t, times)
        if isinstance(part, d.Round):
            times = self.times(at)
            rounded = g("Sub", times, g("Mod", times, part.modulus))
            return at._replace(times=rounded) if part.modulus > 1 else at
        if part.variable == "x":
            return at._replace(x=part.value)
        return at._replace(times=g("Add", g("Mul", self.times(at), 0), part.value))
