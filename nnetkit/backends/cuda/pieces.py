"""Copies or pools any number of small matrices in one launch, from a table of their addresses."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import cupy
import numpy as np

from nnetkit.backends.cuda.launches import KernelMatrix, Launch, over_columns, over_elements

# A target, a source and a row number. Both are float32, and a target's rows are contiguous.
RowCopy = tuple[Any, Any, int]

_MOST_LAYERS = 65535  # of a grid
_ENOUGH_BLOCKS = 16384


def _tables(pieces: Sequence[RowCopy]) -> Iterator[Any]:
    """Each row is the kernels' struct Piece."""
    rows = []
    for target, source, first in pieces:
        if source.dtype != np.float32:
            raise ValueError("a kernel needs float32 values")
        to, (step, col_step) = KernelMatrix.of(target), source.strides
        origin = source.data.ptr, step // 4, col_step // 4, len(source), first
        rows.append((to.address, to.step, *target.shape, *origin))
    for start in range(0, len(rows), _MOST_LAYERS):
        yield np.array(rows[start : start + _MOST_LAYERS], np.int64)


def copy_pieces(pieces: Sequence[RowCopy]) -> None:
    """Fill each target with its source's rows from that one on, repeating the edge rows."""
    for table in _tables([each for each in pieces if each[0].size]):
        height, cols = table[:, 2:4].max(0).tolist()
        (wide, down, layers), threads = over_elements(height, cols, len(table))
        down = min(down, max(_ENOUGH_BLOCKS // (wide * layers), 1))
        Launch("copy_pieces", ((wide, down, layers), threads), cupy.asarray(table))()


def pool_pieces(pieces: Sequence[RowCopy]) -> None:
    """Add each source to its own row of a count, sums and sums of squares.

    The number says how many rows that target holds so far.
    """
    for table in _tables(pieces):
        blocks, threads = over_columns(int(table[:, 3].max()) // 2, 1)
        Launch("pool_pieces", ((*blocks, len(table)), threads), cupy.asarray(table))()
