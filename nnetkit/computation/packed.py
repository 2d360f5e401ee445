"""A computation with its commands and shapes as arrays, so that work on them is vectorized."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import BoolArray, IntArray
from nnetkit.computation.commands import SUBMATRIX_ARGUMENTS, Command, CommandType
from nnetkit.computation.computation import (
    Matrix,
    NnetComputation,
    PrecomputedEntry,
    RowLabels,
    SubMatrix,
)

Int64Array = NDArray[np.int64]

_TYPES = list(CommandType)
_IS_SUBMATRIX = np.array(
    [[column in SUBMATRIX_ARGUMENTS[kind] for column in range(8)] for kind in CommandType]
)


def table_of(records: Sequence[Sequence[Any]], width: int, dtype: type = np.int64) -> NDArray[Any]:
    return np.fromiter(chain.from_iterable(records), dtype, len(records) * width).reshape(-1, width)


def command_table(commands: Sequence[Command]) -> tuple[Int64Array, NDArray[np.float64]]:
    """The types and arguments, and apart from them the alphas, which are not integers."""
    table = table_of(commands, 9, np.float64)
    return table[:, :8].astype(np.int64), table[:, 8].copy()


def joined_ranges(starts: IntArray, counts: IntArray) -> Int64Array:
    """range(start, start + count) for each pair, end to end."""
    joined: Int64Array = (starts - counts.cumsum() + counts).repeat(counts)
    return joined + np.arange(joined.size)


@cache
def _type_mask(kinds: tuple[CommandType, ...]) -> BoolArray:
    return np.array([kind in kinds for kind in _TYPES])


@dataclass(eq=False)
class PackedComputation:
    """The tables `commands`, `matrices` and `submatrices` have a row for each of those.

    Their columns are the fields of Command, Matrix and SubMatrix. So `commands[:, 2]` is every
    command's `arg2`. The properties that name a column are views, and can be assigned through.
    A command's position is its row in `commands`.
    """

    commands: Int64Array
    alphas: NDArray[np.float64]
    matrices: Int64Array
    submatrices: Int64Array
    row_labels: list[RowLabels]
    precomputed: list[PrecomputedEntry]
    indexes: list[IntArray]
    indexes_multi: list[IntArray]
    indexes_ranges: list[IntArray]
    need_model_derivative: bool

    @classmethod
    def of(cls, computation: NnetComputation) -> PackedComputation:
        return cls(
            *command_table(computation.commands),
            table_of(computation.matrices, 3),
            table_of(computation.submatrices, 5),
            list(computation.row_labels),
            list(computation.precomputed),
            list(computation.indexes),
            list(computation.indexes_multi),
            list(computation.indexes_ranges),
            computation.need_model_derivative,
        )

    def unpack(self) -> NnetComputation:
        rows, cols, contiguous = self.matrices.T.tolist()
        return NnetComputation(
            list(map(Matrix, rows, cols, map(bool, contiguous))),
            self.row_labels,
            list(map(SubMatrix._make, self.submatrices.tolist())),
            self.precomputed,
            self.indexes,
            self.indexes_multi,
            self.indexes_ranges,
            list(self._records(slice(None))),
            self.need_model_derivative,
        )

    def _records(self, positions: Int64Array | slice) -> Iterator[Command]:
        types, *arguments = self.commands[positions].T.tolist()
        fields = zip(map(_TYPES.__getitem__, types), *arguments, self.alphas[positions].tolist())
        return map(Command._make, fields)

    @property
    def types(self) -> Int64Array:
        return self.commands[:, 0]

    @property
    def matrix_rows(self) -> Int64Array:
        return self.matrices[:, 0]

    @property
    def matrix_cols(self) -> Int64Array:
        return self.matrices[:, 1]

    @property
    def matrix_contiguous(self) -> Int64Array:
        return self.matrices[:, 2]

    @property
    def matrix_of(self) -> Int64Array:
        """For each submatrix, the matrix that it is a part of."""
        return self.submatrices[:, 0]

    def is_any(self, *kinds: CommandType) -> BoolArray:
        return _type_mask(kinds)[self.types]

    def find(self, *kinds: CommandType) -> Int64Array:
        """The positions of the commands of these types."""
        return self.is_any(*kinds).nonzero()[0]

    def at(self, positions: Int64Array) -> Iterable[tuple[int, Command]]:
        """The commands at these positions, each after its position."""
        return zip(positions.tolist(), self._records(positions))

    def submatrix_arguments(self) -> BoolArray:
        """Which elements of `commands` hold submatrix numbers."""
        return _IS_SUBMATRIX[self.types]

    def matrix_at(self, positions: IntArray | BoolArray, argument: int = 1) -> Int64Array:
        """The matrix behind one argument of some commands."""
        return self.matrix_of[self.commands[positions, argument]]

    def is_whole(self) -> BoolArray:
        """For each submatrix."""
        matrix, _, rows, _, cols = self.submatrices.T
        whole: BoolArray = (rows == self.matrix_rows[matrix]) & (cols == self.matrix_cols[matrix])
        return whole

    def whole_submatrices(self) -> Int64Array:
        """For each matrix a submatrix that is all of it, or 0."""
        numbers = self.is_whole().nonzero()[0]
        whole_submatrices = np.zeros(len(self.matrices), np.int64)
        whole_submatrices[self.matrix_of[numbers]] = numbers
        return whole_submatrices

    def is_zeroing(self) -> BoolArray:
        zeroing: BoolArray = (self.types == CommandType.SET_CONST) & (self.alphas == 0)
        return zeroing

    def select(self, positions: IntArray | BoolArray) -> None:
        """Keep these commands, in this order."""
        self.commands, self.alphas = self.commands[positions], self.alphas[positions]

    def insert(self, positions: Sequence[int] | Int64Array, commands: Sequence[Command]) -> None:
        """Put each command before the one that is now at its position."""
        if commands:
            table, alphas = command_table(commands)
            self.commands = np.insert(self.commands, positions, table, axis=0)
            self.alphas = np.insert(self.alphas, positions, alphas)
