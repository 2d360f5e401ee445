"""Decides which output frames of a splice the CPU computes together, by their times.

Winograd's formulas (backends/cpu/native/winograd.h) compute two neighbouring frames of a splice
with fewer multiplications. The first and the second of a pair round differently. So that an
utterance gives the same bits in any batch, a frame's place in its pair is fixed here. It follows
from the network, the subsampling factor and the frame's time, and never from the batch's shape.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray, IntArray
from nnetkit.lowering.ivectors import without_ivector
from nnetkit.nnet.descriptors import NodeRef, Offset, Part, operands
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.plan.primitives import Product, ProductSegment, Rows

# In narrower products, mixing the inputs costs more than pairs save.
_NARROWEST_FRAME, _NARROWEST_OUTPUT = 40, 17
# Plans that can choose pair only products this tall, since pairs read half as many weights more.
FEWEST_ROWS_WORTH_PAIRING = 48
# Utterances start at multiples of twice each spacing, so only spacings that divide this pair up.
_COMMON_SPACING = 24


class _Splice(NamedTuple):
    """A component that reads `frames` frames of one node, `spacing` apart."""

    frames: int
    spacing: int
    is_second: BoolArray  # by an output's time, modulo the length of this array


class FramePairing:
    """The pairs of a network whose outputs are wanted at the multiples of `subsampling`.

    They repeat every `period` frames, which is a multiple of `subsampling`. Products of fewer
    than `fewest_rows` frames are left without pairs.

    `ivector_dims` has the components whose input ends with an i-vector. That gets a product of its
    own (see ivectors.py), and the frames before it may pair up. Plans for small chunks, which give
    `fewest_rows`, leave those components as they are.
    """

    def __init__(self, nnet: Nnet, subsampling: int, fewest_rows: int = 0) -> None:
        self._fewest_rows = fewest_rows
        self._splices: dict[int, _Splice] = {}  # by component
        self.ivector_dims: dict[int, int] = {}
        nodes_of: dict[int, list[int]] = {}
        for number, node in enumerate(nnet.nodes):
            if node.kind is NodeKind.COMPONENT:
                nodes_of.setdefault(node.component, []).append(number)
        phases = _phases_in_use(nnet, subsampling)
        for component, nodes in nodes_of.items():
            ivector_dims = {_ivector_dim(nnet, node) for node in nodes}
            if len(ivector_dims) > 1 or (fewest_rows and any(ivector_dims)):
                continue
            if ivector_dim := ivector_dims.pop():
                self.ivector_dims[component] = ivector_dim
            shapes = {_frames_and_spacing(nnet, node) for node in nodes}
            shape = shapes.pop()
            if shape and not shapes:
                used = set().union(*(phases[node] for node in nodes))
                is_second = _second_places(used, shape[1], subsampling)
                if is_second.any():
                    self._splices[component] = _Splice(*shape, is_second)
        self.period = math.lcm(subsampling, self.period_of(self._splices))

    @classmethod
    def without_pairs(cls, subsampling: int) -> FramePairing:
        return cls(Nnet(), subsampling)

    def period_of(self, components: Iterable[int]) -> int:
        """The frames after which the pairs of these components repeat."""
        splices = (self._splices[each] for each in components if each in self._splices)
        return math.lcm(*(splice.is_second.size for splice in splices))

    def has_pairs(self, component: int) -> bool:
        return component in self._splices

    def paired(self, product: Product, component: int, indexes: ix.Indexes) -> Product:
        """A component's product with its pairs, where `indexes` are those of the output frames."""
        splice = self._splices[component]
        segments = _one_for_each_frame(product.segments, splice.frames)
        if not segments or product.out.cols < _NARROWEST_OUTPUT:
            return product
        if indexes.size != product.out.rows or indexes.size < self._fewest_rows:
            return product
        # A convolution has a row for each height of each frame, and these pair height by height.
        heights = product.out.blocks
        pairs = _pairs_of_frames(splice, indexes)[:, None]
        rows = np.where(pairs < 0, -1, pairs * heights + np.arange(heights)[:, None])
        return product._replace(segments=segments, pairs=rows.reshape(-1, 2))


def _pairs_of_frames(splice: _Splice, indexes: ix.Indexes) -> IntArray:
    """Each frame once, as the first or the second of a pair. -1 is a partner that is not there."""
    is_blank = ix.is_blank(indexes)
    is_second = splice.is_second[ix.t_of(indexes) % splice.is_second.size] & ~is_blank
    firsts = np.flatnonzero(~is_second)
    partners, is_real = np.full_like(firsts, -1), ~is_blank[firsts]
    partners[is_real] = ix.positions(indexes, ix.shifted(indexes[firsts[is_real]], splice.spacing))
    partners[~is_second[partners]] = -1
    is_second[partners[partners >= 0]] = False
    lone_seconds = np.flatnonzero(is_second)
    return np.concatenate(
        [
            np.stack([firsts, partners], axis=1),
            np.stack([np.full_like(lone_seconds, -1), lone_seconds], axis=1),
        ]
    )


def _one_for_each_frame(
    segments: tuple[ProductSegment, ...], frames: int
) -> tuple[ProductSegment, ...] | None:
    """The segments as `frames` of equal width; None if they cannot be, or would be too narrow."""
    if len(segments) == 1:  # the columns of an Append
        (view, _), start = segments[0]
        if view.blocks > 1 or view.cols % frames:
            return None
        width = view.cols // frames
        starts = range(0, view.cols, width)
        segments = tuple(
            ProductSegment(Rows(view.col_range(col, width)), start + col) for col in starts
        )
    widths = {segment.rows.view.cols for segment in segments}
    if len(segments) != frames or len(widths) > 1 or min(widths) < _NARROWEST_FRAME:
        return None
    return segments


def _ivector_dim(nnet: Nnet, node: int) -> int:
    """That of the i-vector at the end of a plain product's input, or 0."""
    component = nnet.component_at(node)
    if "weights" not in component.parameter_names or hasattr(component, "time_offsets"):
        return 0
    return without_ivector(nnet, nnet.nodes[node - 1].descriptor)[1]


def _frames_and_spacing(nnet: Nnet, node: int) -> tuple[int, int] | None:
    """None unless the component at this node reads two or three evenly spaced frames of a node."""
    component = nnet.component_at(node)
    if "weights" not in component.parameter_names:
        return None
    offsets = list(getattr(component, "time_offsets", ()))
    if not offsets:
        frames, _ = without_ivector(nnet, nnet.nodes[node - 1].descriptor)
        reads = list(map(_plain_read, frames))
        if len({read and read[0] for read in reads}) > 1:
            return None
        if any(read and nnet.node_dim(read[0].node) < _NARROWEST_FRAME for read in reads):
            return None
        offsets = [read[1] for read in reads if read]
    spacings = set(np.diff(offsets).tolist())
    if len(offsets) not in (2, 3) or len(spacings) > 1 or 0 in spacings:
        return None
    return len(offsets), spacings.pop()


def _plain_read(part: Part) -> tuple[NodeRef, int] | None:
    """The node and the time offset, if the part is no more than that."""
    offset = 0
    while isinstance(part, Offset) and not part.x:
        offset += part.t
        part = part.source
    return (part, offset) if isinstance(part, NodeRef) else None


def _second_places(phases: set[int], spacing: int, subsampling: int) -> BoolArray:
    """Which times are the second of a pair, for a splice that is computed at these phases."""
    if all((phase + spacing) % subsampling in phases for phase in phases):
        # Every frame has a neighbour on both sides, so firsts and seconds take turns.
        if _COMMON_SPACING % spacing:
            return np.zeros(1, bool)
        is_odd: BoolArray = np.arange(2 * abs(spacing)) // spacing % 2 == 1
        return is_odd
    # The frames come in short runs, between those that the subsampling skips.
    is_second = np.zeros(subsampling, bool)
    for phase in phases:
        if (phase - spacing) % subsampling not in phases:  # a run starts here
            place = 0
            while (time := (phase + place * spacing) % subsampling) in phases:
                is_second[time] = place % 2
                place += 1
    return is_second


def _phases_in_use(nnet: Nnet, subsampling: int) -> list[set[int]]:
    """For each node, the times modulo `subsampling` at which the outputs need it.

    Only plain offsets are followed. Any other use of time costs pairs at worst.
    """
    phases: list[set[int]] = [set() for _ in nnet.nodes]
    pending = [(n, 0) for n, node in enumerate(nnet.nodes) if node.kind is NodeKind.OUTPUT]
    while pending:
        node, phase = pending.pop()
        if phase not in phases[node]:
            phases[node].add(phase)
            pending += [(source, (phase + t) % subsampling) for source, t in _reads(nnet, node)]
    return phases


def _reads(nnet: Nnet, number: int) -> Iterator[tuple[int, int]]:
    """The nodes that a node reads, each with a time offset."""

    def reads_of(part: Part, offset: int) -> Iterator[tuple[int, int]]:
        if isinstance(part, NodeRef):
            yield part.node, offset
        for operand in operands(part):
            yield from reads_of(operand, offset + (part.t if isinstance(part, Offset) else 0))

    node = nnet.nodes[number]
    if node.kind is NodeKind.COMPONENT:
        for offset in getattr(nnet.component_at(number), "time_offsets", (0,)):
            yield number - 1, offset
    elif node.kind is NodeKind.DIM_RANGE:
        yield node.source, 0
    for part in node.descriptor:
        yield from reads_of(part, 0)
