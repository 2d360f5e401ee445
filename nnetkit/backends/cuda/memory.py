"""What stays on the device: arenas, sums, and a model's weights."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import Any

import cupy
import numpy as np

from nnetkit.backends.cuda.launches import KernelMatrix
from nnetkit.backends.cuda.packing import Part, packed_stride, packing
from nnetkit.backends.cuda.pieces import copy_pieces
from nnetkit.backends.interface import TensorSource
from nnetkit.backends.memory import as_matrix, check_shape
from nnetkit.base.devices import parts_like
from nnetkit.plan.plan import Placement
from nnetkit.plan.views import Buffer

_ALIGNMENT = 4  # floats, for the widest load
_SMALL = 1 << 14  # tensors of up to this many values go to the device together


class DeviceArena:
    """The temporaries of the plans that share it. Growing loses the contents."""

    def __init__(self, workspace_bytes: int) -> None:
        self.values = cupy.zeros(0, np.float32)
        self.workspace = cupy.empty(workspace_bytes, np.uint8)  # for cuBLAS
        self._scratch = cupy.empty(0, np.uint8)

    def reserve(self, size: int) -> None:
        if size > self.values.size:
            self.values = cupy.zeros(size, np.float32)

    def matrix(self, buffer: Buffer, placement: Placement) -> Any:
        if not (buffer.rows and buffer.cols):
            return cupy.empty(buffer[:2], np.float32)
        start = self.values.data + 4 * placement.offset
        return cupy.ndarray(buffer[:2], np.float32, start, (4 * placement.stride, 4))

    def scratch(self, size: int) -> Any:
        """At least so many bytes, for one primitive at a time. The caller keeps them alive."""
        if size > self._scratch.size:
            self._scratch = cupy.empty(max(size, 2 * self._scratch.size), np.uint8)
        return self._scratch


class Sums:
    """Matrices in one block, which one copy reads and one call clears."""

    def __init__(self, shapes: dict[Any, tuple[int, int]]) -> None:
        self._places, end = {}, 0
        for key, (rows, cols) in shapes.items():
            self._places[key] = slice(end, end + rows * cols), (rows, cols)
            end += -(-rows * cols // _ALIGNMENT) * _ALIGNMENT
        self._block = cupy.zeros(end, np.float32)
        self.arrays = self._parts(self._block)

    def _parts(self, block: Any) -> dict[Any, Any]:
        return {key: block[span].reshape(shape) for key, (span, shape) in self._places.items()}

    def take(self) -> dict[Any, Any]:
        """Their values, on the host. They start again from zero."""
        if not self._places:
            return {}
        values = self._block.get()
        self._block.fill(0)
        return self._parts(values)


class DeviceWeights:
    """A tensor keeps its address when it is read again, so captured graphs stay valid.

    One that is a CuPy array already is used where it lies.
    """

    def __init__(self, tensor_of: TensorSource, precision: str) -> None:
        self.version = 0
        self._tensor_of, self._precision = tensor_of, precision
        self._lock = threading.Lock()
        self._copies: dict[Buffer, Any] = {}
        self._halves: dict[Buffer, Any] = {}
        self._fresh: dict[Buffer, Any] = {}

    def refresh(self) -> None:
        with self._lock:
            self._fresh.clear()
            self.version += 1

    def arrays(self, buffers: Iterable[Buffer]) -> list[Any]:
        with self._lock:
            stale = [each for each in buffers if each not in self._fresh]
            small: list[tuple[Any, Any]] = []
            read = {each: self._read(each, small) for each in stale}
            _send_together(small)
            for each in read.keys() & self._halves.keys():
                self._round(read[each], self._halves[each])
            if stale:  # other threads may work on other streams
                cupy.cuda.get_current_stream().synchronize()
            self._fresh |= read
            return [self._fresh[each] for each in buffers]

    def _read(self, buffer: Buffer, small: list[tuple[Any, Any]]) -> Any:
        """A small one is not sent, but added to that list with its values."""
        tensor = self._tensor_of(buffer.owner, buffer.name)
        if isinstance(tensor, cupy.ndarray):
            check_shape(tensor.shape, buffer)
            array = cupy.ascontiguousarray(tensor, np.float32).reshape(buffer[:2])
        else:
            matrix = as_matrix(tensor, buffer, np.float32)
            if buffer not in self._copies:
                self._copies[buffer] = cupy.empty(buffer[:2], np.float32)
            array = self._copies[buffer]
            if matrix.size <= _SMALL:
                small.append((array, matrix))
            else:
                array.set(matrix)
        return array

    def in_half_precision(self, buffer: Buffer, array: Any) -> Any:
        """A copy in 16 bits, which follows the tensor from now on."""
        with self._lock:
            if buffer not in self._halves:
                half = cupy.empty((buffer.rows, packed_stride(buffer.cols)), np.uint16)
                self._round(array, half)
                cupy.cuda.get_current_stream().synchronize()
                self._halves[buffer] = half
            return self._halves[buffer]

    def _round(self, array: Any, half: Any) -> None:
        parts = [Part(KernelMatrix.of(array), 0, array.shape[1])]
        for launch in packing(half.data.ptr, parts, len(array), self._precision):
            launch()


def _send_together(pairs: list[tuple[Any, Any]]) -> None:
    if pairs:
        targets, matrices = zip(*pairs)
        joined = cupy.asarray(np.concatenate([each.ravel() for each in matrices]))
        copy_pieces([(*pair, 0) for pair in zip(targets, parts_like(joined, matrices))])
