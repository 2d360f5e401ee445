"""Copies views that cuBLAS cannot read into plain matrices, in 32 bits or 16."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nnetkit.backends.cuda.launches import KernelMatrix, Launch, over_elements, pointer

HALVES = {"fp16": 1, "bf16": 2}  # the kernels' Format

_PARTS_PER_LAUNCH = 8


class Part(NamedTuple):
    source: KernelMatrix
    picks: int  # the address of the numbers of its rows, or 0 for all in order
    cols: int


def element_bytes(precision: str) -> int:
    return 2 if precision in HALVES else 4


def packed_stride(cols: int) -> int:
    """Rows start on multiples of 16 bytes, as tensor cores want."""
    return -(-cols // 8) * 8


def packing(address: int, parts: Sequence[Part], height: int, precision: str) -> Iterator[Launch]:
    """Lay the parts side by side."""
    records, first = [], 0
    for source, picks, cols in parts:
        records.append(source.packed() + struct.pack("<Qii", picks, first, cols))
        first += cols
    out = pointer(address), packed_stride(first), HALVES.get(precision, 0)
    for start in range(0, len(parts), _PARTS_PER_LAUNCH):
        some = slice(start, start + _PARTS_PER_LAUNCH)
        grid = over_elements(height, max(part.cols for part in parts[some]), len(parts[some]))
        table = b"".join(records[some]).ljust(_PARTS_PER_LAUNCH * len(records[0]), b"\0")
        yield Launch("pack", grid, *out, table, height)
