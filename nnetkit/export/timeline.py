"""Works out at which times each node of an exported network is computed.

Times count from the first output of a run. The last output's time is dynamic, and a multiple of
the subsampling factor.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.compiler.graph import ordered_groups
from nnetkit.export.splicing import SPLICERS
from nnetkit.nnet.descriptors import NodeRef, Offset, Part, ReplaceIndex, Round, operands
from nnetkit.nnet.network import Nnet, NodeKind

NodeKey = tuple[int, int]  # a node, and the x of its index
_MAX_KEYS = 100_000


class Read(NamedTuple):
    """`low` to `high` frames from the reader's time, or from 0 if `pinned`."""

    key: NodeKey
    low: int = 0
    high: int = 0
    pinned: bool = False
    pooled: bool = False  # by a statistics window, which may reach far beyond the utterance


class Grid(NamedTuple):
    """The times at which a node is computed: every `step`-th, from the time `first` until `last`
    frames past the last output. A stream keeps `history` rows from before `first` as its state.
    """

    first: int
    step: int
    last: int
    history: int = 0

    @property
    def start(self) -> int:
        return self.first - self.history * self.step


def part_reads(part: Part, at: Read) -> Iterator[Read]:
    """What a descriptor reads. `at` has the offsets and the x that enclosing expressions give."""
    x = at.key[1]
    if isinstance(part, NodeRef):
        yield at._replace(key=(part.node, x))
    elif isinstance(part, Offset):
        at = Read((0, x + part.x), at.low + part.t, at.high + part.t, at.pinned)
    elif isinstance(part, Round):
        at = at._replace(low=at.low + 1 - part.modulus)
    elif isinstance(part, ReplaceIndex) and part.variable == "t":
        at = Read(at.key, part.value, part.value, True)
    elif isinstance(part, ReplaceIndex):
        at = at._replace(key=(0, part.value))
    for operand in operands(part):
        yield from part_reads(operand, at)


def _reads(nnet: Nnet, key: NodeKey) -> list[Read]:
    index, x = key
    node = nnet.nodes[index]
    if node.kind is NodeKind.DIM_RANGE:
        return [Read((node.source, x))]
    if node.kind is not NodeKind.COMPONENT:
        return [read for part in node.descriptor for read in part_reads(part, Read(key))]
    component: Any = nnet.component_at(index)
    kind, source = component.type_name.removesuffix("Component"), (index - 1, x)
    if component.type_name in SPLICERS:
        return [Read(source, offset, offset) for offset in component.time_offsets]
    if kind == "StatisticsExtraction":
        return [Read(source, 1 - component.output_period, component.output_period - 1)]
    if kind == "StatisticsPooling":
        return [Read(source, -component.left_context, component.right_context, pooled=True)]
    if kind == "Distribute":
        return [Read((index - 1, x // component.ratio))]
    return [] if kind in ("Constant", "DropoutMask") else [Read(source)]


class Timeline:
    """`groups` come in the order of computing. One of several keys is a recurrence."""

    def __init__(self, nnet: Nnet, step: int, context: tuple[int, int], streaming: bool) -> None:
        self.nnet, self.step, self.streaming = nnet, step, streaming
        self.output = nnet.node_index("output"), 0
        self.reads: dict[NodeKey, list[Read]] = {}
        pending = [self.output]
        while pending:
            key = pending.pop()
            if key not in self.reads:
                self.reads[key] = _reads(nnet, key)
                pending += [read.key for read in self.reads[key]]
            if len(self.reads) > _MAX_KEYS:
                raise self.cannot(key, "it is part of a recurrence over x")
        keys = list(self.reads)
        numbers = {key: number for number, key in enumerate(keys)}
        sources = [[numbers[read.key] for read in self.reads[key]] for key in keys]
        self.groups = [[keys[n] for n in group] for group in ordered_groups(sources, [0])]
        # Beyond this margin around the input, nothing is computable.
        margin = sum(
            max((max(-read.low, read.high) for read in reads if not read.pooled), default=0)
            for reads in self.reads.values()
        )
        self._bounds = -context[0] - margin, context[1] + margin
        self.grids: dict[NodeKey, Grid] = {}
        self._lay_out()

    def cannot(self, key: NodeKey, why: str) -> NnetkitError:
        index = key[0] + (self.nnet.nodes[key[0]].kind is NodeKind.COMPONENT_INPUT)
        return NnetkitError(f"cannot export node {quoted(self.nnet.nodes[index].name)}: {why}")

    def lags(self, group: list[NodeKey]) -> dict[NodeKey, list[int]]:
        """The offsets at which a recurrence reads each of its own nodes."""
        lags: dict[NodeKey, list[int]] = {key: [0] for key in group}
        for key in group:
            for read in (read for read in self.reads[key] if read.key in lags):
                if read.pinned or read.low != read.high:
                    raise self.cannot(key, "its recurrence does not go by plain offsets")
                lags[read.key].append(read.low)
        if min(map(min, lags.values())) < 0 < max(map(max, lags.values())):
            raise self.cannot(group[0], "its recurrence runs both forwards and backwards")
        return lags

    def _lay_out(self) -> None:
        """From the output backwards, give each node a grid that covers what its readers want."""
        demands: dict[NodeKey, list[Grid]] = {self.output: [Grid(0, self.step, 0)]}
        for group in reversed(self.groups):
            wanted = [demand for key in group for demand in demands.get(key, ())]
            lags = [lag for each in self.lags(group).values() for lag in each]
            is_input = self.nnet.nodes[group[0][0]].kind is NodeKind.INPUT
            grid = self._covering(wanted, lags, 1 if is_input else 0)
            for key in group:
                self.grids[key] = grid
                for read in self.reads[key]:
                    demands.setdefault(read.key, []).append(self._demand(grid, read))

    def _demand(self, reader: Grid, read: Read) -> Grid:
        """The times at which a reader on this grid needs the node that it reads."""
        if read.pinned:
            return Grid(read.low, 1, read.high)
        first, last = reader.first + read.low, reader.last + read.high
        if read.pooled and not self.streaming:
            first = max(first, self._bounds[0])
            last = max(min(last, self._bounds[1]), first)
        return Grid(first, reader.step if read.low == read.high else 1, last)

    def _covering(self, wanted: list[Grid], lags: list[int], divisor: int) -> Grid:
        """The coarsest grid that has all the wanted times, and that a recurrence's lags stay on.

        Its step also divides `divisor`, unless that is 0.
        """
        first, last = min(each.first for each in wanted), max(each.last for each in wanted)
        apart = (each.first - first for each in wanted)
        step = math.gcd(divisor, *lags, *apart, *(each.step for each in wanted))
        if self.streaming:
            first_new = last - self.step + step  # all earlier rows come from the state
            return Grid(first_new, step, last, max(first_new - first, -min(lags)) // step)
        if min(lags) < 0:  # a recurrence starts where its input does
            first -= max(first - self._bounds[0] + step - 1, 0) // step * step
        if max(lags) > 0:
            last += max(self._bounds[1] - last + step - 1, 0) // step * step
        return Grid(first, step, last)
