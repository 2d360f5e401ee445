"""The memory that a loaded plan works in, as every host back end keeps it."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.plan.plan import Placement
from nnetkit.plan.views import Buffer, Role, View

CACHE_LINE = 64
_HUGE_PAGE = 2 << 20


def aligned_zeros(size: int, dtype: DTypeLike = np.float32, huge: bool = False) -> FloatArray:
    """A vector that starts on a cache line. Its pages cost nothing until they are touched.

    With `huge`, a large one lies in whole huge pages, each of which spares 512 page faults.
    """
    width = np.dtype(dtype).itemsize
    unit = _HUGE_PAGE if huge and size * width >= _HUGE_PAGE // 2 else CACHE_LINE
    try:
        raw = np.zeros((-(-size * width // unit) + 1) * unit // width, dtype)
    except (MemoryError, ValueError):
        raise NnetkitError(
            f"cannot allocate {size * width / 1e9:.1f} GB; use fewer frames or sequences at a time"
        ) from None
    start = -raw.ctypes.data % unit // width
    return raw[start : start + size]


class Arena:
    """The temporaries of the plans that share it. Growing loses the contents."""

    def __init__(self, dtype: DTypeLike = np.float32) -> None:
        self.values = self._scratch = aligned_zeros(0, dtype)

    def reserve(self, size: int) -> None:
        if size > self.values.size:
            self.values = aligned_zeros(size, self.values.dtype, huge=True)

    def scratch(self, size: int) -> FloatArray:
        """Room for the work within one step. Plans of many shapes then need only a few."""
        if size > self._scratch.size:
            self._scratch = aligned_zeros(size + size // 2, self.values.dtype)
        return self._scratch

    def matrix(self, buffer: Buffer, placement: Placement) -> FloatArray:
        width = self.values.itemsize
        return np.ndarray(
            (buffer.rows, buffer.cols),
            self.values.dtype,
            self.values,
            placement.offset * width,
            (placement.stride * width, width),
        )


def plain_part(matrix: FloatArray, view: View) -> FloatArray:
    """What a view without blocks shows of its buffer."""
    if view.blocks != 1:
        raise ValueError("only a view without blocks is an array")
    return matrix[view.row : view.row_end : view.step, view.col : view.col_end]


def new_sums(buffers: list[Buffer], dtype: DTypeLike) -> dict[tuple[Role, str, str], FloatArray]:
    """Zeros for each gradient and statistic. Buffers of one name share their array."""
    return {
        (role, owner, name): aligned_zeros(rows * cols, dtype).reshape(rows, cols)
        for rows, cols, role, owner, name in buffers
        if role >= Role.GRADIENT
    }


def check_shape(shape: tuple[int, ...], buffer: Buffer) -> None:
    if (1, 1, *shape)[-2:] != buffer[:2] or len(shape) > 2:
        raise NnetkitError(
            f"tensor '{buffer.name}' of component '{buffer.owner}' has the shape "
            f"{shape}, but the plan was made for {buffer.rows} x {buffer.cols}"
        )


def as_matrix(tensor: FloatArray, buffer: Buffer, dtype: DTypeLike) -> FloatArray:
    """A model's tensor as the contiguous matrix that `buffer` describes; a copy only if need be."""
    check_shape(np.shape(tensor), buffer)
    return np.ascontiguousarray(tensor, dtype).reshape(buffer[:2])
