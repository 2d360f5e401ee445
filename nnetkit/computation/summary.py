"""The size of a computation, and what a pass did to it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nnetkit.computation.accesses import latest
from nnetkit.computation.commands import CommandType, Compression
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.packed import Int64Array, PackedComputation

NOT_MEASURED = -1

_FLOAT_BYTES = 4


class Size(NamedTuple):
    commands: int
    matrices: int  # without the empty one
    peak_bytes: int  # the most that live matrices hold at once: what Kaldi's executor allocates


class Cost(NamedTuple):
    """The size of a computation that is ready to run, with the memory that the run takes here."""

    commands: int
    matrices: int
    arena_bytes: int  # or NOT_MEASURED
    peak_bytes: int


class Gain(NamedTuple):
    """What the optimizer ends with when a pass is off, and when it is on."""

    off: Cost
    on: Cost


class PassEffect(NamedTuple):
    """`before` and `after` show one step. But a pass may only prepare the work of later ones, so
    what it is worth is in `gain`, if that was measured."""

    name: str
    changes: int  # the commands or matrices that it acted on
    before: Size
    after: Size
    gain: Gain | None = None
    notes: tuple[str, ...] = ()  # what it did to which matrices, and why not to others

    def describe(self) -> str:
        if not self.changes:
            return f"{self.name}: no change"
        count = f"{self.changes} change{'s' * (self.changes != 1)}"
        step = describe_change(self.before, self.after)
        if not self.gain:
            return f"{self.name}: {count}; {step}"
        gain = describe_change(*self.gain)
        return f"{self.name}: {count}; in the end, off -> on: {gain}; at this step: {step}"


def describe_passes(effects: list[PassEffect], in_all: Gain | None) -> Iterator[str]:
    for effect in effects:
        yield effect.describe()
        yield from (f"{effect.name} {note}" for note in effect.notes)
    if in_all:
        yield f"In all: {describe_change(*in_all)}"


def describe_change(before: Size | Cost, after: Size | Cost) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} "
        + (f"{new}" if old in (new, NOT_MEASURED) else f"{old} -> {new}")
        for name, old, new in zip(before._fields, before, after)
    )


def _live_bytes(packed: PackedComputation) -> Int64Array:
    def elements(positions: Int64Array) -> Int64Array:
        matrix = packed.matrix_at(positions)
        return packed.matrix_rows[matrix] * packed.matrix_cols[matrix]

    change = np.zeros(len(packed.commands), np.int64)
    created = packed.find(CommandType.ALLOC_MATRIX, CommandType.ACCEPT_INPUT)
    freed = packed.find(CommandType.DEALLOC_MATRIX)
    change[created] = _FLOAT_BYTES * elements(created)
    change[freed] = -_FLOAT_BYTES * elements(freed)
    compressions = packed.find(CommandType.COMPRESS_MATRIX)
    if compressions.size:
        bytes_per_value = np.where(packed.commands[compressions, 2] <= Compression.UINT8, 1, 2)
        change[compressions] = (bytes_per_value - _FLOAT_BYTES) * elements(compressions)
        decompressions = packed.find(CommandType.DECOMPRESS_MATRIX)
        compression_of = latest(len(packed.matrices), packed.matrix_at(compressions), compressions)
        change[decompressions] = -change[compression_of[packed.matrix_at(decompressions)]]
    return np.cumsum(change)


def packed_size(packed: PackedComputation) -> Size:
    peak = int(_live_bytes(packed).max(initial=0))
    return Size(len(packed.commands), len(packed.matrices) - 1, peak)


def size_of(computation: NnetComputation) -> Size:
    return packed_size(PackedComputation.of(computation))


def live_bytes(computation: NnetComputation) -> Int64Array:
    """The bytes held after each command, as Kaldi counts: a swap's donor is held until then."""
    return _live_bytes(PackedComputation.of(computation))
