"""Takes the product with a recurrence's input out of its time steps.

A step multiplies the layer below and its own state by one matrix. The layer below is there for all
steps at once, so its share can be one tall product, which reads the weights once. Each step then
adds its rows of that.

The split is made whatever the shapes, so a frame has the same bits in every plan.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import IntArray
from nnetkit.lowering.rows import evenly_spaced
from nnetkit.plan.builder import Builder
from nnetkit.plan.plan import Section
from nnetkit.plan.primitives import Map, Op, Primitive, Product, ProductSegment, Rows, written_views
from nnetkit.plan.views import Buffer, View

_NARROWEST_INPUT = 8  # less would not pay for a second product
_MOST_ROWS = 480  # enough to hide the reading of the weights, and few enough to stay in cache


@dataclass
class _Group:
    """The input products of some steps, which become one at the position of the first."""

    position: int
    products: list[Product] = field(default_factory=list)
    rows: int = 0


class Hoister:
    """Serves one plan: `split` is called as each step is translated, and `hoist` after forwarding.

    `inputs` are the network's `outer_inputs`, from compiler/recurrences.py.

    With `chunk_frames`, each sequence is the chunk of an utterance that starts so many frames after
    the sequence before it. Where their contexts overlap, a frame's product is computed once, in the
    later chunk. The layers below then leave out the other copy, since no wanted row rests on it.
    """

    def __init__(
        self, inputs: Mapping[int, tuple[list[range], bool]], chunk_frames: int = 0
    ) -> None:
        self._inputs, self._chunk_frames = inputs, chunk_frames
        # By the buffer of an input product: its component, and its rows if frames can repeat.
        self._components: dict[int, int] = {}
        self._indexes: dict[int, ix.Indexes] = {}

    def splits(self, component: int) -> bool:
        return component in self._inputs

    def split(self, builder: Builder, component: int, indexes: ix.Indexes) -> None:
        """Make two of the product that was emitted last. `indexes` label its rows, if known."""
        section, (outer, finite) = builder.sections[-1], self._inputs[component]
        product = section.primitives[-1]
        if type(product) is not Product or len(product.segments) != 1 or product.pairs is not None:
            return
        (view, index), first_col = product.segments[0]
        is_plain = index is None and view.blocks == product.out.blocks == 1 and not product.bypass
        if not is_plain or sum(map(len, outer)) < _NARROWEST_INPUT or outer[-1].stop > view.cols:
            return
        edges = [0, *(edge for run in outer for edge in (run.start, run.stop)), view.cols]
        inner = list(filter(None, map(range, edges[::2], edges[1::2])))

        def segments(runs: list[range]) -> tuple[ProductSegment, ...]:
            return tuple(
                ProductSegment(Rows(view.col_range(run.start, len(run))), first_col + run.start)
                for run in runs
            )

        share = builder.temporary(product.out.rows, product.out.cols)
        section.primitives[-1] = product._replace(
            out=share, segments=segments(outer), accumulate=False
        )
        builder.emit(product._replace(segments=segments(inner), bias=None, bypass=Rows(share)))
        self._components[share.buffer] = component
        if self._chunk_frames and finite and indexes.size == share.rows:
            self._indexes[share.buffer] = indexes

    def _frames(self, indexes: ix.Indexes) -> ix.Indexes:
        """The same rows with their times counted from the first sequence."""
        times = ix.t_of(indexes) + self._chunk_frames * ix.n_of(indexes)
        return ix.pack(0, times, ix.x_of(indexes))

    def hoist(self, buffers: list[Buffer], section: Section) -> None:
        if not self._components:
            return
        hoisted: dict[int, list[Primitive]] = {}  # by position
        shares: dict[int, Rows] = {}  # where each input product's result is found
        for group in self._groups(section.primitives):
            hoisted[group.position] = self._merged(buffers, group.products, shares)
        primitives: list[Primitive] = []
        labels: list[str] = []
        for position, (each, label) in enumerate(zip(section.primitives, section.labels)):
            replacement = [each]
            if each.out.buffer in shares:
                replacement = hoisted.get(position, [])
            elif type(each) is Product and each.bypass and each.bypass.view.buffer in shares:
                replacement = [each._replace(bypass=shares[each.bypass.view.buffer])]
            primitives += replacement
            labels += [label] * len(replacement)
        section.primitives, section.labels = primitives, labels

    def _groups(self, primitives: list[Primitive]) -> list[_Group]:
        """A product joins an earlier one of its kind if its inputs were complete by then."""
        overlapping = self._with_repeated_frames()
        groups: list[_Group] = []
        open_groups: dict[object, _Group] = {}
        last_write: dict[int, int] = defaultdict(lambda: -1)  # a position, by buffer
        for position, each in enumerate(primitives):
            if type(each) is Product and each.out.buffer in self._components:
                overlaps = each.out.buffer in overlapping
                columns = [(part.weight_col, part.rows.view.cols) for part in each.segments]
                kind = self._components[each.out.buffer], overlaps, *columns
                ready = max(last_write[part.rows.view.buffer] for part in each.segments)
                group = open_groups.get(kind)
                is_full = group and not overlaps and group.rows + each.out.rows > _MOST_ROWS
                if not group or is_full or ready >= group.position:
                    group = open_groups[kind] = _Group(position)
                    groups.append(group)
                group.products.append(each)
                group.rows += each.out.rows
            for view in written_views(each):
                last_write[view.buffer] = position
        return groups

    def _with_repeated_frames(self) -> set[int]:
        """The buffers of the steps that have a frame in common with another step."""
        found = set()
        for component in set(self._components.values()):
            own = {
                buffer: self._frames(indexes)
                for buffer, indexes in self._indexes.items()
                if self._components[buffer] == component
            }
            every = np.concatenate([ix.EMPTY, *own.values()])
            frames, counts = np.unique(every, return_counts=True)
            repeated = frames[counts > 1]
            found |= {buffer for buffer, x in own.items() if ix.contains(repeated, x).any()}
        return found

    def _merged(
        self, buffers: list[Buffer], products: list[Product], shares: dict[int, Rows]
    ) -> list[Primitive]:
        """One product for all these, after any copies that it needs. It fills in `shares`."""
        outs = [each.out for each in products]
        kept = places = np.arange(sum(out.rows for out in outs))
        if all(out.buffer in self._indexes for out in outs):
            indexes = np.concatenate([self._indexes[out.buffer] for out in outs])
            by_time = np.argsort(indexes)  # so a frame is kept in the chunk that it starts
            frames = self._frames(indexes)
            unique, firsts = np.unique(frames[by_time], return_index=True)
            kept = np.sort(by_time[firsts])
            places = np.searchsorted(kept, by_time[firsts][np.searchsorted(unique, frames)])
        result = _new_buffer(buffers, kept.size, outs[0].cols)
        ends = np.cumsum([out.rows for out in outs])
        for out, own in zip(outs, np.split(places, ends[:-1])):
            shares[out.buffer] = _picked(result, own)

        copies: list[Primitive] = []
        segments = []
        for parts in zip(*(each.segments for each in products)):
            source, rows = _in_one_view(buffers, [part.rows for part in parts], copies)
            segments.append(ProductSegment(_picked(source, rows[kept]), parts[0].weight_col))
        return [*copies, products[0]._replace(out=result, segments=tuple(segments))]


def _new_buffer(buffers: list[Buffer], rows: int, cols: int) -> View:
    buffers.append(Buffer(rows, cols))
    return View(len(buffers) - 1, 0, rows, 0, cols)


def _picked(view: View, rows: IntArray) -> Rows:
    regular = evenly_spaced(view, rows)
    return Rows(regular) if regular else Rows(view, rows.astype(np.int32))


def _in_one_view(
    buffers: list[Buffer], parts: list[Rows], copies: list[Primitive]
) -> tuple[View, IntArray]:
    """A view, and the rows of all the parts in it. Parts of several buffers are copied to one."""
    views = [part.view for part in parts]
    first = views[0]
    if all((view.buffer, view.col) == (first.buffer, first.col) for view in views):
        whole = View(first.buffer, 0, max(view.row_end for view in views), first.col, first.cols)
    else:
        whole = _new_buffer(buffers, sum(view.rows for view in views), first.cols)
        ends = np.cumsum([view.rows for view in views]).tolist()
        views = [whole.row_range(end - view.rows, view.rows) for view, end in zip(views, ends)]
        copies += [Map(view, Op.COPY, (part.view,)) for view, part in zip(views, parts)]
    rows = []
    for view, (_, index) in zip(views, parts):
        index = np.arange(view.rows) if index is None else index
        rows.append(np.where(index < 0, -1, view.row + index * view.step))
    return whole, np.concatenate(rows)
