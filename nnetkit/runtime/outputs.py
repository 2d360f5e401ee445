"""Memory for outputs that are soon done with. Touching fresh pages costs more than filling them."""

from __future__ import annotations

import numpy as np

from nnetkit.backends.memory import aligned_zeros
from nnetkit.base.arrays import FloatArray

_BLOCK_UNIT = 1 << 19  # floats: a huge page
_SMALLEST_WORTH_KEEPING = 1 << 16  # the system's allocator recycles smaller arrays by itself


class RecycledOutputs:
    """Lends matrices, and lends their memory again once they are given back. For one thread."""

    def __init__(self) -> None:
        self._spare: list[FloatArray] = []  # the smallest first
        self._lent: dict[int, tuple[FloatArray, FloatArray]] = {}  # matrix and block, by id

    def lend(self, rows: int, cols: int) -> FloatArray:
        """A float32 matrix that may hold anything."""
        size = rows * cols
        if size < _SMALLEST_WORTH_KEEPING:
            return np.empty((rows, cols), np.float32)
        fitting = [n for n, block in enumerate(self._spare) if block.size >= size]
        if fitting:
            block = self._spare.pop(fitting[0])
        else:
            del self._spare[:1]  # so that blocks do not pile up as outputs grow
            block = aligned_zeros(-(-size // _BLOCK_UNIT) * _BLOCK_UNIT, huge=True)
        matrix = block[:size].reshape(rows, cols)
        self._lent[id(matrix)] = matrix, block
        return matrix

    def give_back(self, matrix: FloatArray) -> None:
        """Nothing may use the matrix afterwards. One that was not lent is left alone."""
        if id(matrix) in self._lent:
            self._spare.append(self._lent.pop(id(matrix))[1])
            self._spare.sort(key=len)
