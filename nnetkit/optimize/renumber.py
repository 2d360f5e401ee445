"""Drops no-ops, and the matrices, submatrices and lists that are unused or repeated."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.computation.commands import MULTI_COMMANDS, ROW_COMMANDS, CommandType
from nnetkit.computation.packed import Int64Array, PackedComputation


def renumber(packed: PackedComputation) -> None:
    packed.select(packed.types != CommandType.NO_OPERATION)
    ranges = packed.find(CommandType.ADD_ROW_RANGES)
    packed.indexes = _distinct(packed, packed.indexes, packed.find(*ROW_COMMANDS), 3)
    packed.indexes_ranges = _distinct(packed, packed.indexes_ranges, ranges, 3)
    packed.indexes_multi = _distinct(packed, packed.indexes_multi, packed.find(*MULTI_COMMANDS), 2)
    _renumber_submatrices(packed)
    _renumber_matrices(packed)


def _distinct(
    packed: PackedComputation, table: list[IntArray], positions: Int64Array, argument: int
) -> list[IntArray]:
    """The distinct entries that these commands use. Their `argument` gets the new numbers."""
    numbers: dict[bytes, int] = {}
    kept: list[IntArray] = []
    chosen = []
    for old in packed.commands[positions, argument].tolist():
        chosen.append(numbers.setdefault(table[old].tobytes(), len(kept)))
        if chosen[-1] == len(kept):
            kept.append(table[old])
    packed.commands[positions, argument] = chosen
    return kept


def _renumber_submatrices(packed: PackedComputation) -> None:
    arguments = packed.submatrix_arguments()
    is_used = np.zeros(len(packed.submatrices) + 1, bool)  # the extra entry takes the lists' -1
    is_used[0] = True
    is_used[packed.commands[arguments]] = True
    for pairs in packed.indexes_multi:
        is_used[pairs[:, 0]] = True
    used = is_used[:-1].nonzero()[0]

    # Sorting brings equal submatrices together, and each run of them gets one number.
    matrix, row, rows, col, cols = packed.submatrices[used].T
    used = used[np.lexsort((col << 32 | cols, row << 32 | rows, matrix))]
    parts = packed.submatrices[used]
    is_new = np.concatenate([[True], (parts[1:] != parts[:-1]).any(axis=1)])
    numbers = np.full(is_used.size, -1, np.int32)
    numbers[used] = np.cumsum(is_new) - 1

    packed.submatrices = parts[is_new]
    packed.commands[arguments] = numbers[packed.commands[arguments]]
    for entry, pairs in enumerate(packed.indexes_multi):
        packed.indexes_multi[entry] = renamed = pairs.copy()
        renamed[:, 0] = numbers[pairs[:, 0]]


def _renumber_matrices(packed: PackedComputation) -> None:
    is_used = np.zeros(len(packed.matrices), bool)
    is_used[packed.matrix_of] = True
    if not is_used.all():
        packed.matrix_of[:] = (np.cumsum(is_used) - 1)[packed.matrix_of]
        packed.matrices = packed.matrices[is_used]
        packed.row_labels = [packed.row_labels[each] for each in is_used.nonzero()[0].tolist()]
