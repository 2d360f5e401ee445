"""Where the views, indexes and scratch space of a loaded plan lie on the device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import cupy
import numpy as np

from nnetkit.backends.cuda.blas import Plain
from nnetkit.backends.cuda.launches import KernelMatrix
from nnetkit.backends.cuda.memory import DeviceArena, DeviceWeights
from nnetkit.backends.cuda.packing import HALVES, packed_stride
from nnetkit.base.arrays import IntArray
from nnetkit.plan.plan import Plan
from nnetkit.plan.views import Role, View

_ALIGNMENT = 256


class Addresses:
    """Launches hold bare addresses, so this keeps alive all that they point to, but the arena."""

    def __init__(
        self,
        plan: Plan,
        arena: DeviceArena,
        externals: Mapping[int, Any],
        weights: DeviceWeights,
        precision: str,
        keep_float: frozenset[str],
    ) -> None:
        self._plan, self._arena, self._externals, self._weights = plan, arena, externals, weights
        self._precision, self._keep_float = precision, keep_float
        self._tables: dict[bytes, Any] = {}
        self._scratches: dict[int, Any] = {}
        self._used = 0

    def matrix(self, view: View | None, absent: float = 0.0) -> KernelMatrix:
        """Without a view, one that is `absent` everywhere."""
        if view is None:
            return KernelMatrix(number=absent)
        if view.buffer in self._externals:
            base = self._externals[view.buffer].data.ptr
            stride = self._plan.buffers[view.buffer].cols
        else:
            offset, stride = self._plan.placements[view.buffer]
            base = self._arena.values.data.ptr + 4 * offset
        address, step = base + 4 * (view.row * stride + view.col), view.step * stride
        if view.blocks <= 1:
            return KernelMatrix(address, step)
        if view.rows == 1 or step == view.blocks * view.hop:
            return KernelMatrix(address, view.hop)
        return KernelMatrix(address, step, view.hop, view.blocks)

    def plain(self, view: View) -> Plain | None:
        """None unless the rows are evenly spaced and apart."""
        matrix = self.matrix(view)
        if view.height == 1:
            return Plain(matrix.address, max(matrix.step, view.cols))
        is_plain = matrix.blocks == 1 and view.cols <= matrix.step < 2**31
        return Plain(matrix.address, matrix.step) if is_plain else None

    def precision(self, weights: View | None = None, transposed: bool = False) -> str:
        """Half precision is for forward products with a parameter, as on the CPU."""
        buffer = self._plan.buffers[weights.buffer] if weights else None
        if buffer and buffer.owner in self._keep_float:
            return "fp32"
        if self._precision not in HALVES:
            return self._precision
        fits = weights and weights.blocks == 1 and weights.step and not transposed
        return self._precision if fits and buffer and buffer.role == Role.PARAMETER else "fp32"

    def half(self, view: View) -> Plain:
        buffer = self._plan.buffers[view.buffer]
        array = self._weights.in_half_precision(buffer, self._externals[view.buffer])
        stride = packed_stride(buffer.cols)
        return Plain(array.data.ptr + 2 * (view.row * stride + view.col), view.step * stride)

    def table(self, values: IntArray | None) -> int:
        """The address of the values as int32, or 0 without any."""
        if values is None:
            return 0
        numbers = np.ascontiguousarray(values, np.int32)
        key = numbers.tobytes()
        if key not in self._tables:
            self._tables[key] = cupy.asarray(numbers)
        return int(self._tables[key].data.ptr)

    def free_scratch(self) -> None:
        self._used = 0

    def scratch(self, height: int, cols: int, element_bytes: int = 4) -> Plain:
        """A matrix that lasts until `free_scratch`."""
        stride, start = packed_stride(cols), self._used
        self._used += -(-height * stride * element_bytes // _ALIGNMENT) * _ALIGNMENT
        block = self._arena.scratch(self._used)
        self._scratches[block.data.ptr] = block
        return Plain(block.data.ptr + start, stride)
