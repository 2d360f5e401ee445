"""The arithmetic of an optimizer's step, in one launch for each stage and for all tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from nnetkit.backends.cuda.launches import Launch

_STAGES = ("decay", "momentum", "adam", "add")
_THREADS, _VALUES_PER_BLOCK, _MOST_BLOCKS, _MOST_TENSORS = 256, 16384, 128, 65535


def _is_plain(array: Any) -> bool:
    return bool(array.dtype == np.float32 and array.flags.c_contiguous)


class TensorTable:
    """Each tensor is its values, its gradient and up to two arrays of the optimizer's."""

    def __init__(self, groups: Sequence[Sequence[Sequence[Any]]]) -> None:
        self._tensors = [tensor for group in groups for tensor in group]  # keeps them alive
        self._counts = list(map(len, groups))
        self._table = np.zeros((len(self._tensors), 6), np.int64)  # the kernel's struct Trained
        for row, arrays in zip(self._table, self._tensors):
            if not all(_is_plain(each) and each.size == arrays[0].size for each in arrays):
                raise ValueError("a kernel needs contiguous float32 tensors of one size")
            row[: len(arrays)], row[4] = [each.data.ptr for each in arrays], arrays[0].size
        blocks = min(int(self._table[:, 4].max()) // _VALUES_PER_BLOCK + 1, _MOST_BLOCKS)
        self._squares = cupy.empty((len(self._table), blocks), np.float64)

    @staticmethod
    def takes(arrays: Sequence[Any]) -> bool:
        """One that is listed twice would be written by two threads."""
        distinct = len({each.data.ptr for each in arrays}) == len(arrays) <= _MOST_TENSORS
        return distinct and all(map(_is_plain, arrays))

    def run(self, stage: str, numbers: Sequence[float], *settings: float) -> None:
        """There is a number for each group. The settings are the kernel's last arguments."""
        table = self._table.copy()
        table.view(np.float64)[:, 5] = np.repeat(numbers, self._counts)
        grid = self._squares.shape[::-1], (_THREADS,)
        rest = _STAGES.index(stage), *map(float, (*settings, 0, 0, 0, 0, 0)[:5])
        Launch("update_tensors", grid, cupy.asarray(table), self._squares, *rest)()

    def square_sums(self) -> list[float]:
        """Of each group's gradients, after the last stage. It waits for the device."""
        parts = np.split(self._squares.get(), np.cumsum(self._counts)[:-1])
        return [float(each.sum()) for each in parts]
