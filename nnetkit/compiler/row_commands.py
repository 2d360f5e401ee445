"""The commands that add rows of some steps to another, and that send the derivative back."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.compiler.steps import Addend
from nnetkit.computation.commands import Command, CommandType
from nnetkit.computation.computation import NnetComputation, add_entry

SubmatrixOf = Callable[[int], int]  # a source step -> the columns of it that the addend reads

# The derivative goes to a source this many times taller by a list of the reader's rows. A list of
# the source's rows, for each step of a recurrence, would grow with the square of the frames.
_TALL = 8


def _only_step(addend: Addend) -> int | None:
    """The one step that is read, -1 if none is, or None if several are."""
    highest = int(addend.steps.max())
    if addend.steps.min() == highest or (addend.steps[addend.steps >= 0] == highest).all():
        return highest
    return None


def _is_identity(rows: IntArray, source_rows: int) -> bool:
    return rows.size == source_rows and bool((rows == np.arange(source_rows)).all())


def _submatrix_row_pairs(addend: Addend, submatrix_of: SubmatrixOf) -> IntArray:
    """The rows that an addend reads, as an entry of `indexes_multi`."""
    steps, where = np.unique(addend.steps, return_inverse=True)
    submatrices = np.array([submatrix_of(step) if step >= 0 else -1 for step in steps.tolist()])
    return np.stack([submatrices[where], addend.rows], axis=1)


def _repeat_counts(keys: IntArray) -> IntArray:
    """How many equal keys come before each one; -1 for a negative key."""
    order = keys.argsort(kind="stable")
    counts = np.empty(keys.size, np.int64)
    counts[order] = np.arange(keys.size) - keys[order].searchsorted(keys[order])
    return np.where(keys < 0, -1, counts)


def forward_commands(
    computation: NnetComputation, target: int, addend: Addend, submatrix_of: SubmatrixOf
) -> Iterator[Command]:
    step, alpha = _only_step(addend), addend.scale
    if step is None:
        entry = add_entry(computation.indexes_multi, _submatrix_row_pairs(addend, submatrix_of))
        yield Command(CommandType.ADD_ROWS_MULTI, target, entry, alpha=alpha)
    elif step >= 0:
        source = submatrix_of(step)
        if _is_identity(addend.rows, computation.submatrices[source].rows):
            yield Command(CommandType.MATRIX_ADD, target, source, alpha=alpha)
        else:
            entry = add_entry(computation.indexes, addend.rows)
            yield Command(CommandType.ADD_ROWS, target, source, entry, alpha=alpha)


def backward_commands(
    computation: NnetComputation, deriv: int, addend: Addend, submatrix_of: SubmatrixOf
) -> Iterator[Command]:
    """No command may add to one row twice, so a row that was read often takes several."""
    step, rows, alpha = _only_step(addend), addend.rows, addend.scale
    if step is not None and step < 0:
        return
    if step is None or computation.submatrices[submatrix_of(step)].rows > _TALL * rows.size:
        pairs = _submatrix_row_pairs(addend, submatrix_of)
        repeats_before = _repeat_counts(pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1])
        for repeat in range(repeats_before.max() + 1):
            entry = add_entry(
                computation.indexes_multi, np.where(repeats_before[:, None] == repeat, pairs, -1)
            )
            yield Command(CommandType.ADD_TO_ROWS_MULTI, deriv, entry, alpha=alpha)
        return
    target = submatrix_of(step)
    height = computation.submatrices[target].rows
    if _is_identity(rows, height):
        yield Command(CommandType.MATRIX_ADD, target, deriv, alpha=alpha)
        return
    repeats_before = _repeat_counts(rows)
    ranges = _as_ranges(rows, repeats_before, height) if repeats_before.max() else None
    if ranges is not None:
        entry = add_entry(computation.indexes_ranges, ranges)
        yield Command(CommandType.ADD_ROW_RANGES, target, deriv, entry, alpha=alpha)
        return
    for repeat in range(repeats_before.max() + 1):
        readers = np.flatnonzero(repeats_before == repeat)
        inverse = np.full(height, -1)  # for each source row, the row that read it
        inverse[rows[readers]] = readers
        entry = add_entry(computation.indexes, inverse)
        yield Command(CommandType.ADD_ROWS, target, deriv, entry, alpha=alpha)


def _as_ranges(rows: IntArray, repeats_before: IntArray, height: int) -> IntArray | None:
    """For each source row the range of rows that read it, if those always stand together."""
    repeats = np.flatnonzero(repeats_before > 0)
    if (rows[repeats] != rows[repeats - 1]).any():
        return None
    firsts = np.flatnonzero(repeats_before == 0)
    counts = np.bincount(rows[rows >= 0], minlength=height)
    ranges = np.full((height, 2), -1)
    ranges[rows[firsts]] = np.stack([firsts, firsts + counts[rows[firsts]]], axis=1)
    return ranges
