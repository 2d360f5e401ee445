"""Reads or writes a small binary value in one step, since tables hold millions of them.

Each function gives None for all but the usual case, and leaves that, and every error, to Python.
A reader takes a buffer and a place in it, and gives the value and its end.
"""

from cpython.buffer cimport (
    PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer,
)
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcmp, memcpy

import numpy as np

cdef extern from "dequantize.c" nogil:
    void decode_columns(const uint8_t *, const uint8_t *, size_t, size_t, float, float, float *)

cdef enum:
    LONGEST_KEY = 256
    MOST_BYTES = 32768  # a larger array is better written from where it lies
    SIZED = 5  # an integer after the byte that gives its size

cdef struct CompressedHeader:
    float low, span
    int32_t rows, cols

cdef object empty = np.empty, ndarray = np.ndarray
cdef object FLOAT = np.dtype(np.float32), INT = np.dtype(np.int32)


cdef Py_ssize_t room(bytes buffer, Py_ssize_t start) except? -1:
    return len(buffer) - start if start >= 0 else 0


cdef Py_ssize_t size_at(const char *data) noexcept:
    """Negative if it is no size."""
    cdef int32_t size
    memcpy(&size, data + 1, 4)
    return size if data[0] == 4 else -1


cdef char *put_sized(char *out, int32_t value) noexcept:
    out[0] = 4
    memcpy(out + 1, &value, 4)
    return out + SIZED


cdef char *memory_of(values) except NULL:
    """Of a new array, which must outlive the use."""
    cdef Py_buffer view
    PyObject_GetBuffer(values, &view, PyBUF_WRITABLE)
    cdef char *memory = <char *> view.buf
    PyBuffer_Release(&view)
    return memory


def read_key(bytes buffer, Py_ssize_t start):
    """An ASCII key, with the space and the binary mark after it."""
    cdef Py_ssize_t length = 0, most = min(room(buffer, start) - 3, LONGEST_KEY)
    if most <= 0:
        return None
    cdef const char *data = <const char *> buffer + start
    while length < most and 0x20 < data[length] < 0x7F:
        length += 1
    if not length or memcmp(data + length, b" \0B", 3):
        return None
    return data[:length].decode("ascii"), start + length + 3


def read_matrix(bytes buffer, Py_ssize_t start):
    """One of floats, or one that is compressed by column."""
    cdef CompressedHeader header
    cdef Py_ssize_t rows, cols, first, size = room(buffer, start)
    if size < 3 + <Py_ssize_t> sizeof(header):
        return None
    cdef const char *data = <const char *> buffer + start
    if not memcmp(data, b"FM ", 3):
        rows, cols, first = size_at(data + 3), size_at(data + 3 + SIZED), 3 + 2 * SIZED
        if min(rows, cols) <= 0 or rows * cols > (size - first) // 4:
            return None
        values = empty((rows, cols), FLOAT)
        memcpy(memory_of(values), data + first, 4 * rows * cols)
        return values, start + first + 4 * rows * cols
    if memcmp(data, b"CM ", 3):
        return None
    memcpy(&header, data + 3, sizeof(header))
    rows, cols, first = header.rows, header.cols, 3 + sizeof(header)
    if min(rows, cols) <= 0 or (8 + rows) * cols > size - first:
        return None
    values = empty((rows, cols), FLOAT)
    cdef const uint8_t *knots = <const uint8_t *> data + first
    decode_columns(
        knots, knots + 8 * cols, rows, cols, header.low, header.span, <float *> memory_of(values)
    )
    return values, start + first + (8 + rows) * cols


def read_vector(bytes buffer, Py_ssize_t start):
    cdef Py_ssize_t first = 3 + SIZED, size = room(buffer, start)
    if size < first:
        return None
    cdef const char *data = <const char *> buffer + start
    cdef Py_ssize_t count = size_at(data + 3)
    if memcmp(data, b"FV ", 3) or not 0 < count <= (size - first) // 4:
        return None
    values = empty(count, FLOAT)
    memcpy(memory_of(values), data + first, 4 * count)
    return values, start + first + 4 * count


def read_int_vector(bytes buffer, Py_ssize_t start):
    """In the form that tables have, with a size before each integer."""
    cdef Py_ssize_t i, size = room(buffer, start)
    if size < SIZED:
        return None
    cdef const char *data = <const char *> buffer + start
    cdef Py_ssize_t count = size_at(data)
    if not 0 < count < size // SIZED:
        return None
    values = empty(count, INT)
    cdef char *out = memory_of(values)
    for i in range(count):
        data += SIZED
        if data[0] != 4:
            return None
        memcpy(out + 4 * i, data + 1, 4)
    return values, start + SIZED * (count + 1)


def key_as_bytes(key):
    """An ASCII key, with the space after it."""
    cdef Py_UCS4 letter
    if type(key) is not str or not 0 < len(key) <= LONGEST_KEY:
        return None
    for letter in <str> key:
        if not 0x20 < <int> letter < 0x7F:
            return None
    return (<str> key + " ").encode("ascii")


cdef bint view_of_small(values, dtype, int ndim, Py_buffer *view) except -1:
    """If true, the view must be released."""
    if type(values) is not ndarray or values.dtype is not dtype:
        return False
    PyObject_GetBuffer(values, view, PyBUF_STRIDES)
    if view.ndim == ndim and 0 < view.len <= MOST_BYTES and PyBuffer_IsContiguous(view, b"C"):
        return True
    PyBuffer_Release(view)
    return False


def floats_as_bytes(values, int ndim):
    """A vector or a matrix."""
    cdef Py_buffer view
    cdef char *out
    cdef int axis
    if not view_of_small(values, FLOAT, ndim, &view):
        return None
    try:
        data = PyBytes_FromStringAndSize(NULL, 3 + SIZED * ndim + view.len)
        out = PyBytes_AS_STRING(data)
        memcpy(out, <const char *> b"FV " if ndim == 1 else <const char *> b"FM ", 3)
        out += 3
        for axis in range(ndim):
            out = put_sized(out, view.shape[axis])
        memcpy(out, view.buf, view.len)
        return data
    finally:
        PyBuffer_Release(&view)


def int_vector_as_bytes(values):
    cdef Py_buffer view
    cdef char *out
    cdef int32_t value
    cdef Py_ssize_t i
    if not view_of_small(values, INT, 1, &view):
        return None
    try:
        data = PyBytes_FromStringAndSize(NULL, SIZED * (1 + view.shape[0]))
        out = put_sized(PyBytes_AS_STRING(data), view.shape[0])
        for i in range(view.shape[0]):
            memcpy(&value, <char *> view.buf + 4 * i, 4)
            out = put_sized(out, value)
        return data
    finally:
        PyBuffer_Release(&view)
