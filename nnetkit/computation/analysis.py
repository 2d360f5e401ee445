"""When each part of each matrix is read and written.

The edges of a matrix's submatrices cut it into a grid. As in Kaldi, each rectangle of that grid is
called a variable. Every submatrix is then a set of whole variables, and two submatrices overlap
just if they share one.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray
from nnetkit.base.errors import NnetkitError
from nnetkit.computation.accesses import READ, WRITE, earliest, latest, lifetimes, list_accesses
from nnetkit.computation.packed import Int64Array, PackedComputation, joined_ranges

MAX_VARIABLE_ACCESSES = 1 << 25


def _limited(counts: Int64Array) -> Int64Array:
    if counts.sum(dtype=np.float64) > MAX_VARIABLE_ACCESSES:
        raise NnetkitError(
            f"the computation touches more than {MAX_VARIABLE_ACCESSES} parts of matrices, which "
            "is the limit; use fewer frames in a chunk"
        )
    return counts


class _Axis:
    """The grid lines of all matrices in one direction. A strip lies between two of them.

    A line is stored as `matrix << 32 | offset`, so one sorted array holds those of all matrices.
    """

    def __init__(
        self, matrix_sizes: Int64Array, matrix: Int64Array, start: Int64Array, size: Int64Array
    ) -> None:
        """The last three have an element for each submatrix."""
        origins = np.arange(matrix_sizes.size + 1) << 32
        begin, end = matrix << 32 | start, matrix << 32 | start + size
        self._lines = ix.union([origins[:-1], origins[:-1] | matrix_sizes, begin, end])
        self._first_line = self._lines.searchsorted(origins)
        self.matrix_strips = np.diff(self._first_line) - 1  # how many each matrix has
        begin_line = self._lines.searchsorted(begin)
        self.first_strip = begin_line - self._first_line[matrix]  # of each submatrix
        self.num_strips = self._lines.searchsorted(end) - begin_line  # of each submatrix

    def edge(self, matrix: Int64Array, strip: Int64Array) -> Int64Array:
        """The row or column at which a strip starts."""
        return self._lines[self._first_line[matrix] + strip] & 0xFFFFFFFF


class Variables:
    """They are numbered matrix by matrix, and within a matrix's grid row by row.

    Submatrix s covers `members[starts[s]:starts[s + 1]]`, which are `sizes[s]` variables.
    """

    def __init__(self, packed: PackedComputation) -> None:
        matrix, row, rows, col, cols = packed.submatrices.T
        self._matrix_rows = packed.matrix_rows
        self._rows = down = _Axis(packed.matrix_rows, matrix, row, rows)
        self._cols = across = _Axis(packed.matrix_cols, matrix, col, cols)
        per_matrix = _limited(down.matrix_strips * across.matrix_strips)
        self._first_of_matrix = np.cumsum(per_matrix) - per_matrix
        self.matrix = np.repeat(np.arange(per_matrix.size), per_matrix)  # of each variable
        self.count = self.matrix.size
        self.sizes = _limited(down.num_strips * across.num_strips)
        self.starts = np.concatenate([[0], np.cumsum(self.sizes)])

        # In each grid row that it crosses, a submatrix covers one run of consecutive variables.
        submatrix = np.repeat(np.arange(matrix.size), down.num_strips)
        grid_row = joined_ranges(down.first_strip, down.num_strips)
        grid_width = across.matrix_strips[matrix[submatrix]]
        row_start = self._first_of_matrix[matrix[submatrix]] + grid_row * grid_width
        run_start = row_start + across.first_strip[submatrix]
        self.members = joined_ranges(run_start, across.num_strips[submatrix])

    def lowest(self, values: Int64Array) -> Int64Array:
        """For each submatrix, the least of its variables' values."""
        return np.concatenate([[0], np.minimum.reduceat(values[self.members], self.starts[1:-1])])

    def highest(self, values: Int64Array) -> Int64Array:
        return -self.lowest(-values)

    def bounds(self) -> tuple[Int64Array, Int64Array, Int64Array, Int64Array]:
        """For each variable: its first row, the row after it, and the same for columns."""
        matrix = self.matrix
        number_in_matrix = np.arange(self.count) - self._first_of_matrix[matrix]
        row, col = np.divmod(number_in_matrix, self._cols.matrix_strips[matrix])
        top, bottom = self._rows.edge(matrix, row), self._rows.edge(matrix, row + 1)
        return top, bottom, self._cols.edge(matrix, col), self._cols.edge(matrix, col + 1)

    def may_be_padding(self, min_proportion: float) -> BoolArray:
        """Which variables start so far down that MatrixExtender could have added them."""
        late: BoolArray = self.bounds()[0] / self._matrix_rows[self.matrix] >= min_proportion
        return late

    def describe(self, variable: int) -> str:
        top, bottom, left, right = (int(edges[variable]) for edges in self.bounds())
        return f"m{self.matrix[variable]}({top}:{bottom - 1}, {left}:{right - 1})"


class Analysis:
    """Positions of commands, for each variable.

    A "first" that is absent is `end`, and a "last" is -1.
    A use is any access but the zeroing that a variable starts with.
    """

    def __init__(self, properties: Int64Array, packed: PackedComputation) -> None:
        self.end = len(packed.commands)
        self.variables = variables = Variables(packed)
        self.lifetimes = lifetimes(packed)
        self.accesses = accesses = list_accesses(properties, packed)
        # The accesses again, with an element for each variable of each one's submatrix.
        counts = _limited(variables.sizes[accesses.submatrix])
        self._variable = variables.members[
            joined_ranges(variables.starts[accesses.submatrix], counts)
        ]
        self._command = np.repeat(accesses.command, counts)
        self._mode = np.repeat(accesses.mode, counts)
        self._is_zeroing = packed.is_zeroing()

    def _first(self, chosen: BoolArray | slice) -> Int64Array:
        return earliest(
            self.variables.count, self._variable[chosen], self._command[chosen], self.end
        )

    @cached_property
    def first_access(self) -> Int64Array:
        return self._first(slice(None))

    @cached_property
    def first_use(self) -> Int64Array:
        initial = self._command == self.first_access[self._variable]
        return self._first(~(initial & self._is_zeroing[self._command]))

    @cached_property
    def first_read(self) -> Int64Array:
        return self._first(self._mode & READ != 0)

    @cached_property
    def first_write(self) -> Int64Array:
        return self._first(self._mode & WRITE != 0)

    @cached_property
    def first_rewrite(self) -> Int64Array:
        """The first write after the first use."""
        return self._first(
            (self._mode & WRITE != 0) & (self._command > self.first_use[self._variable])
        )

    @cached_property
    def last_access(self) -> Int64Array:
        return latest(self.variables.count, self._variable, self._command)

    @cached_property
    def last_write(self) -> Int64Array:
        writes = self._mode & WRITE != 0
        return latest(self.variables.count, self._variable[writes], self._command[writes])
