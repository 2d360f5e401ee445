"""Matrix products by cuBLAS.

CuPy's own bindings refuse to run while a stream is captured, though cuBLAS allows it, given a
workspace. So these calls go straight to the library that CuPy has loaded.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from functools import cache
from typing import Any, NamedTuple

import cupy

from nnetkit.backends.cuda.device import CublasError, NoGpu, is_device_error

_TYPES = {"fp32": 0, "tf32": 0, "fp16": 2, "bf16": 14}  # cudaDataType
_COMPUTE_32F, _COMPUTE_32F_FAST_TF32 = 68, 77
_DEFAULT_ALGORITHM = -1

_OPERAND = [c_void_p, c_int, c_int]  # address, type and stride
_SIGNATURES: dict[str, list[Any]] = {
    "cublasCreate_v2": [c_void_p],
    "cublasSetStream_v2": [c_void_p, c_void_p],
    "cublasSetWorkspace_v2": [c_void_p, c_void_p, c_size_t],
    "cublasGemmEx": [
        *(c_void_p, c_int, c_int, c_int, c_int, c_int),
        *(c_void_p, *_OPERAND, *_OPERAND, c_void_p, *_OPERAND, c_int, c_int),
    ],
}


def _loaded() -> ctypes.CDLL:
    """CuPy takes the newest cuBLAS that is installed, which PyTorch may have brought along."""
    own = cupy.cuda.runtime.runtimeGetVersion() // 1000
    for major in (own, own + 1, own - 1):
        with suppress(OSError):
            return ctypes.CDLL(f"libcublas.so.{major}", os.RTLD_NOLOAD)
    raise OSError(f"CuPy has not loaded libcublas.so.{own}")


@cache
def library() -> ctypes.CDLL:
    try:
        cupy.cuda.get_cublas_handle()  # CuPy knows where to look
        loaded = _loaded()
        for name, types in _SIGNATURES.items():
            getattr(loaded, name).argtypes = types
    except Exception as error:  # CuPy's loaders raise many kinds
        if is_device_error(error):
            raise
        raise NoGpu(
            f"cuBLAS cannot be loaded ({error}); the GPU back end needs Linux and CUDA's "
            "libraries, which pip install 'nnetkit[gpu]' brings"
        ) from None
    return loaded


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        raise CublasError(name, status)


class Plain(NamedTuple):
    """A row-major matrix that cuBLAS can take. The stride is in elements."""

    address: int
    stride: int


class Gemm(NamedTuple):
    """out = alpha * a @ b + beta * out, where a is height x depth, after any transposing."""

    out: Plain
    a: Plain
    b: Plain
    height: int
    width: int
    depth: int
    transpose_a: bool = False
    transpose_b: bool = False
    alpha: float = 1.0
    beta: float = 0.0
    precision: str = "fp32"  # of a and b


class Blas:
    """A handle. None is ever destroyed, which would wait for the device and so break a capture."""

    _idle: dict[int, list[Blas]] = {}  # by device

    def __init__(self) -> None:
        self._handle = c_void_p()
        _call("cublasCreate_v2", byref(self._handle))

    @classmethod
    @contextmanager
    def borrowed(cls, workspace: Any) -> Iterator[Blas]:
        """One that works on the current stream, and that no other thread has."""
        idle = cls._idle.setdefault(cupy.cuda.runtime.getDevice(), [])
        try:
            blas = idle.pop()
        except IndexError:
            blas = cls()
        try:
            stream = cupy.cuda.get_current_stream()
            _call("cublasSetStream_v2", blas._handle, stream.ptr)  # which forgets the workspace
            _call("cublasSetWorkspace_v2", blas._handle, workspace.data.ptr, workspace.nbytes)
            yield blas
        finally:
            idle.append(blas)

    def multiply(self, p: Gemm) -> None:
        """cuBLAS is column-major, so it computes out.T = b.T @ a.T."""
        kind = _TYPES[p.precision]
        _call(
            "cublasGemmEx",
            *(self._handle, p.transpose_b, p.transpose_a, p.width, p.height, p.depth),
            *(byref(c_float(p.alpha)), p.b.address, kind, p.b.stride),
            *(p.a.address, kind, p.a.stride, byref(c_float(p.beta))),
            *(p.out.address, _TYPES["fp32"], p.out.stride),
            _COMPUTE_32F_FAST_TF32 if p.precision == "tf32" else _COMPUTE_32F,
            _DEFAULT_ALGORITHM,
        )
