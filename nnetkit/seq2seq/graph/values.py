"""The value of a node in one batch."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import IntArray
from nnetkit.seq2seq.errors import SequenceError, VariableTypeError


class Value(NamedTuple):
    """A row for each sample, or with `lengths` their sequences, one after another."""

    rows: NDArray[Any]
    lengths: IntArray | None = None

    @property
    def samples(self) -> int:
        return len(self.rows if self.lengths is None else self.lengths)


def to_value(given: Any, sequence: bool, dim: int | None = None) -> Value:
    """From a user's matrix, or list of matrices. A vector is one column."""

    def as_matrix(part: Any) -> NDArray[Any]:
        array = np.asarray(part)
        if array.dtype.kind not in "fiub" or array.ndim not in (1, 2):
            raise ValueError
        if not len(array) and dim:
            return np.zeros((0, dim), np.int8)  # a type that gives way to the other parts'
        return array[:, None] if array.ndim == 1 else array

    try:
        parts = [as_matrix(part) for part in given] if sequence else [as_matrix(given)]
        rows = np.concatenate(parts)
    except (ValueError, TypeError):
        wanted = "a list of matrices of one width" if sequence else "a matrix of numbers"
        raise VariableTypeError(f"expected {wanted}, but got {type(given).__name__}") from None
    if dim is not None and rows.shape[1] != dim:
        raise SequenceError(f"expected {dim} columns, but got {rows.shape[1]}")
    return Value(rows, np.array([len(part) for part in parts]) if sequence else None)


def padded_row_numbers(lengths: IntArray, steps: int) -> IntArray:
    """For each sample and step, its row in a Value of sequences; -1 past the sequence's end."""
    starts, step = lengths.cumsum() - lengths, np.arange(steps)
    return np.where(step < lengths[:, None], starts[:, None] + step, -1)
