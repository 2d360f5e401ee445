"""The size of a computation, and what a pass did to it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nnetkit.computation.accesses import latest
from nnetkit.computation.commands import CommandType, Compression
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.packed import Int64Array, PackedComputation

_FLOAT_BYTES = 4


class Size(NamedTuple):
    commands: int
    matrices: int  # without the empty one
    peak_bytes: int


class PassEffect(NamedTuple):
    name: str
    changes: int  # the commands or matrices that it acted on
    before: Size
    after: Size

    def describe(self) -> str:
        if not self.changes:
            return f"{self.name}: no change"
        count = f"{self.changes} change{'s' * (self.changes != 1)}"
        return f"{self.name}: {count}; {describe_change(self.before, self.after)}"


def describe_change(before: Size, after: Size) -> str:
    names = ("commands", "matrices", "peak bytes")
    return ", ".join(
        f"{name} {old}" + (f" -> {new}" if new != old else "")
        for name, old, new in zip(names, before, after)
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
