"""cuBLAS's product as its manual defines it: column-major, with its rules for arguments."""

import ctypes
import traceback
from functools import cache

import numpy as np

from tests.backends.cuda.standin.kernels import HERE, build
from tests.backends.cuda.standin.state import Stream, counts

VERSION = 99  # so that the library's name is not that of a real one
_FP32, _FP16, _BF16 = 0, 2, 14
_COMPUTE_32F, _COMPUTE_TF32 = 68, 77
_INVALID_VALUE = 7

_streams, _workspaces = {}, {}


def _matrix(address, kind, stride, rows, cols):
    dtype = np.dtype({_FP32: np.float32, _FP16: np.float16, _BF16: np.uint16}[kind])
    assert stride >= rows > 0 and cols > 0 and address % dtype.itemsize == 0
    memory = (ctypes.c_char * (((cols - 1) * stride + rows) * dtype.itemsize)).from_address(address)
    return np.ndarray((rows, cols), dtype, memory, 0, (dtype.itemsize, stride * dtype.itemsize))


def _floats(matrix, compute):
    if matrix.dtype == np.uint16:
        return (matrix.astype(np.uint32) << 16).view(np.float32)
    values = matrix.astype(np.float32)
    if compute == _COMPUTE_TF32:
        return ((values.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)
    return values


def _gemm(words, alpha, beta):
    handle, transa, transb, m, n, k = words[:6]
    compute, algorithm = words[15:17]
    assert {transa, transb} <= {0, 1} and algorithm == -1
    assert words[7] == words[10] and words[13] == _FP32
    assert compute == _COMPUTE_32F or (compute, words[7]) == (_COMPUTE_TF32, _FP32)
    a = _matrix(*words[6:9], *((k, m) if transa else (m, k)))
    b = _matrix(*words[9:12], *((n, k) if transb else (k, n)))
    c = _matrix(*words[12:15], m, n)
    stream = _streams[handle]
    assert stream.captured is None or handle in _workspaces

    @np.errstate(all="ignore")
    def multiply():
        x, y = _floats(a, compute), _floats(b, compute)
        product = np.float32(alpha) * ((x.T if transa else x) @ (y.T if transb else y))
        c[...] = product + np.float32(beta) * c if beta else product

    counts["products"] += 1
    stream.submit(multiply)


@ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_int64), ctypes.c_float, ctypes.c_float
)
def _handler(function, words, alpha, beta):
    try:
        if function == 0:
            _streams[words[0]] = Stream.by_pointer[words[1]]
            _workspaces.pop(words[0], None)
        elif function == 1:
            _workspaces[words[0]] = words[1]
        else:
            _gemm(words[:17], alpha, beta)
    except Exception:
        traceback.print_exc()
        return _INVALID_VALUE
    return 0


@cache
def load():
    source = (HERE / "cublas.c").read_text()
    library = build(source, f"-Wl,-soname,libcublas.so.{VERSION}", "-x", "c")
    address = ctypes.cast(_handler, ctypes.c_void_p).value
    ctypes.c_void_p.in_dll(library, "handler").value = address
    return library
