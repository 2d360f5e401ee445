"""The NnetComputation: matrices, and the commands that work on them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.base.indexes import EMPTY, Indexes
from nnetkit.computation.commands import Command
from nnetkit.nnet.component import Precomputed


class Matrix(NamedTuple):
    rows: int
    cols: int
    contiguous: bool = False  # Kaldi's kStrideEqualNumCols


class SubMatrix(NamedTuple):
    matrix: int
    row: int
    rows: int
    col: int
    cols: int


class RowLabels(NamedTuple):
    """Kaldi's debug info for a matrix: the node and the index of each row."""

    is_deriv: bool
    nodes: IntArray
    indexes: Indexes


class PrecomputedEntry(NamedTuple):
    """Kaldi keeps the step's indexes only in the two-sequence computations that it expands."""

    data: Precomputed | None
    input_indexes: Indexes = EMPTY
    output_indexes: Indexes = EMPTY
    output_frames: Indexes = EMPTY  # the same, but always there after compiling, and in no file


@dataclass(eq=False)
class NnetComputation:
    """Entry 0 of `matrices`, `row_labels`, `submatrices` and `precomputed` stands for none.

    Arrays are shared between computations, so they are replaced and never changed.
    """

    matrices: list[Matrix] = field(default_factory=lambda: [Matrix(0, 0)])
    row_labels: list[RowLabels] = field(
        default_factory=lambda: [RowLabels(False, np.empty(0, np.int32), EMPTY)]
    )
    submatrices: list[SubMatrix] = field(default_factory=lambda: [SubMatrix(0, 0, 0, 0, 0)])
    precomputed: list[PrecomputedEntry] = field(default_factory=lambda: [PrecomputedEntry(None)])
    indexes: list[IntArray] = field(default_factory=list)
    indexes_multi: list[IntArray] = field(default_factory=list)  # rows of (submatrix, row)
    indexes_ranges: list[IntArray] = field(default_factory=list)  # rows of (begin, end)
    commands: list[Command] = field(default_factory=list)
    need_model_derivative: bool = False

    def new_matrix(self, matrix: Matrix, labels: RowLabels) -> int:
        """Add a matrix, and return the number of the submatrix that is all of it."""
        self.matrices.append(matrix)
        self.row_labels.append(labels)
        self.submatrices.append(SubMatrix(len(self.matrices) - 1, 0, matrix.rows, 0, matrix.cols))
        return len(self.submatrices) - 1

    def new_submatrix(
        self, base: int, row: int = 0, rows: int = -1, col: int = 0, cols: int = -1
    ) -> int:
        """Add a part of submatrix `base`. A count of -1 reaches to its end."""
        old = self.submatrices[base]
        rows = old.rows - row if rows < 0 else rows
        cols = old.cols - col if cols < 0 else cols
        self.submatrices.append(SubMatrix(old.matrix, old.row + row, rows, old.col + col, cols))
        return len(self.submatrices) - 1

    def is_whole(self, submatrix: int) -> bool:
        part = self.submatrices[submatrix]
        matrix = self.matrices[part.matrix]
        return part.rows == matrix.rows and part.cols == matrix.cols


def add_entry(table: list[IntArray], entry: IntArray) -> int:
    """Add to `indexes`, `indexes_multi` or `indexes_ranges`, and return the entry's number."""
    table.append(np.ascontiguousarray(entry, np.int32))
    return len(table) - 1
