"""Calls of kernels: their arguments in the layout that the source declares, and their grids."""

from __future__ import annotations

import struct
from functools import cache
from typing import Any, NamedTuple

import cupy
import numpy as np

from nnetkit.backends.cuda.device import NoGpu, is_device_error
from nnetkit.backends.cuda.source import OPTIONS, kernel_source

THREADS = 256
_ENOUGH_BLOCKS = 4096  # beyond these, threads take several rows each

Grid = tuple[tuple[int, ...], tuple[int, ...]]  # blocks, and the threads in each


class KernelMatrix(NamedTuple):
    """The kernels' struct Matrix. Steps are in floats."""

    address: int = 0
    step: int = 0
    hop: int = 0
    blocks: int = 1
    col_step: int = 1
    number: float = 0.0

    @classmethod
    def of(cls, array: Any) -> KernelMatrix:
        """A CuPy matrix of float32 whose rows are contiguous."""
        if array.dtype != np.float32 or (array.shape[1] > 1 and array.strides[1] != 4):
            raise ValueError("a kernel needs rows of adjacent float32 values")
        return cls(array.data.ptr, array.strides[0] // 4)

    def packed(self) -> bytes:
        return struct.pack("<Qqqiif4x", *self)


def pointer(address: int) -> np.uint64:
    return np.uint64(address)


def _argument(value: Any) -> Any:
    """CuPy would pass Python's numbers in 64 bits. An array of one element goes by value."""
    if isinstance(value, KernelMatrix):
        value = value.packed()
    if isinstance(value, bytes):
        return np.frombuffer(value, f"V{len(value)}")
    if isinstance(value, np.uint64 | cupy.ndarray):
        return value
    return np.float32(value) if isinstance(value, float | np.floating) else np.int32(value)


@cache
def _module() -> Any:
    return cupy.RawModule(code=kernel_source(), options=OPTIONS)


@cache
def kernel(name: str) -> Any:
    """The first one compiles them all, unless CuPy has them in its cache on disk."""
    try:
        return _module().get_function(name)
    except (cupy.cuda.compiler.CompileException, RuntimeError, OSError, ImportError) as error:
        if is_device_error(error):
            raise
        reason = " ".join(str(error).split())[:300]
        raise NoGpu(
            f"CuPy cannot compile the kernels ({reason}); it needs NVRTC, "
            "which pip install 'nnetkit[gpu]' brings"
        ) from None


class Launch:
    """A call that can be made any number of times, on the current stream."""

    def __init__(self, name: str, grid: Grid, *arguments: Any) -> None:
        self._kernel, self._grid = kernel(name), grid
        self._arguments = tuple(map(_argument, arguments))

    def __call__(self) -> None:
        self._kernel(*self._grid, self._arguments)


def over_elements(height: int, cols: int, layers: int = 1) -> Grid:
    across = min(1 << (cols - 1).bit_length(), 128)
    down = THREADS // across
    wide = -(-cols // across)
    return (wide, min(-(-height // down), max(_ENOUGH_BLOCKS // wide, 1)), layers), (across, down)


def over_rows(height: int, cols: int) -> Grid:
    """A warp for each row, or a whole block if rows are long."""
    across = 32 if cols <= 1024 else THREADS
    return (-(-height // (THREADS // across)),), (across, THREADS // across)


def over_columns(cols: int, parts: int) -> Grid:
    return (-(-cols // 32), parts), (32, 16)
