"""When each part of each matrix is read and written.

The edges of a matrix's submatrices cut it into a grid of cells (Kaldi's variables), so that every
submatrix is a set of whole cells.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray
from nnetkit.base.errors import NnetkitError
from nnetkit.computation.accesses import READ, WRITE, earliest, latest, lifetimes, list_accesses
from nnetkit.computation.packed import PackedComputation, Table, spans

MAX_CELL_ACCESSES = 1 << 25


def _limited(counts: Table) -> Table:
    if counts.sum(dtype=np.float64) > MAX_CELL_ACCESSES:
        raise NnetkitError(
            f"the computation touches more than {MAX_CELL_ACCESSES} parts of matrices, which is "
            "the limit; use fewer frames in a chunk"
        )
    return counts


class _Axis:
    """The cuts of every matrix along its rows or its columns."""

    def __init__(self, sizes: Table, matrix: Table, start: Table, size: Table) -> None:
        origins = np.arange(sizes.size + 1) << 32
        begin, end = matrix << 32 | start, matrix << 32 | start + size
        self.cuts = ix.union([origins[:-1], origins[:-1] | sizes, begin, end])
        self.first_cut = self.cuts.searchsorted(origins)
        self.strips = self.first_cut[1:] - self.first_cut[:-1] - 1  # for each matrix
        first = self.cuts.searchsorted(begin)
        self.start = first - self.first_cut[matrix]  # for each submatrix, in strips
        self.size = self.cuts.searchsorted(end) - first

    def edge(self, matrix: Table, strip: Table) -> Table:
        return self.cuts[self.first_cut[matrix] + strip] & 0xFFFFFFFF


class Cells:
    """Submatrix s covers `members[starts[s]:starts[s + 1]]`."""

    def __init__(self, packed: PackedComputation) -> None:
        matrix, row, rows, col, cols = packed.submatrices.T
        self._matrix_rows = packed.matrices[:, 0]
        self._rows = down = _Axis(packed.matrices[:, 0], matrix, row, rows)
        self._cols = across = _Axis(packed.matrices[:, 1], matrix, col, cols)
        per_matrix = _limited(down.strips * across.strips)
        self._first = np.cumsum(per_matrix) - per_matrix
        self.matrix = np.repeat(np.arange(per_matrix.size), per_matrix)
        self.count = self.matrix.size
        self.sizes = _limited(down.size * across.size)
        self.starts = np.concatenate([[0], np.cumsum(self.sizes)])
        owner = np.repeat(np.arange(matrix.size), down.size)
        width = across.strips[matrix[owner]]
        firsts = self._first[matrix[owner]] + spans(down.start, down.size) * width
        self.members = spans(firsts + across.start[owner], across.size[owner])

    def lowest(self, values: Table) -> Table:
        """For each submatrix, the least of its cells' values."""
        return np.concatenate([[0], np.minimum.reduceat(values[self.members], self.starts[1:-1])])

    def highest(self, values: Table) -> Table:
        return -self.lowest(-values)

    def bounds(self) -> tuple[Table, Table, Table, Table]:
        """For each cell: its first row, the row after it, and the same for columns."""
        within = np.arange(self.count) - self._first[self.matrix]
        row, col = np.divmod(within, self._cols.strips[self.matrix])
        down, across, matrix = self._rows.edge, self._cols.edge, self.matrix
        return (
            down(matrix, row),
            down(matrix, row + 1),
            across(matrix, col),
            across(matrix, col + 1),
        )

    def may_be_padding(self, min_proportion: float) -> BoolArray:
        """Which cells start so far down that MatrixExtender could have added them."""
        late: BoolArray = self.bounds()[0] / self._matrix_rows[self.matrix] >= min_proportion
        return late

    def describe(self, cell: int) -> str:
        top, bottom, left, right = (int(edges[cell]) for edges in self.bounds())
        return f"m{self.matrix[cell]}({top}:{bottom - 1}, {left}:{right - 1})"


class Analysis:
    """Positions of commands for each cell. A "first" that is absent is `end`, and a "last" -1.

    A use is any access but the zeroing that a cell starts with.
    """

    def __init__(self, properties: Table, packed: PackedComputation) -> None:
        self.end = len(packed.commands)
        self.cells = cells = Cells(packed)
        self.lifetimes = lifetimes(packed)
        self.accesses = accesses = list_accesses(properties, packed)
        counts = _limited(cells.sizes[accesses.submatrix])
        self._cell = cells.members[spans(cells.starts[accesses.submatrix], counts)]
        self._command = np.repeat(accesses.command, counts)
        self._mode = np.repeat(accesses.mode, counts)
        self._is_zeroing = packed.is_zeroing()

    def _first(self, chosen: BoolArray | slice) -> Table:
        return earliest(self.cells.count, self._cell[chosen], self._command[chosen], self.end)

    @cached_property
    def first_access(self) -> Table:
        return self._first(slice(None))

    @cached_property
    def first_use(self) -> Table:
        initial = self._command == self.first_access[self._cell]
        return self._first(~(initial & self._is_zeroing[self._command]))

    @cached_property
    def first_read(self) -> Table:
        return self._first(self._mode & READ != 0)

    @cached_property
    def first_write(self) -> Table:
        return self._first(self._mode & WRITE != 0)

    @cached_property
    def first_rewrite(self) -> Table:
        """The first write after the first use."""
        return self._first((self._mode & WRITE != 0) & (self._command > self.first_use[self._cell]))

    @cached_property
    def last_access(self) -> Table:
        return latest(self.cells.count, self._cell, self._command)

    @cached_property
    def last_write(self) -> Table:
        writes = self._mode & WRITE != 0
        return latest(self.cells.count, self._cell[writes], self._command[writes])
