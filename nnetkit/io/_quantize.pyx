"""Encodes and decodes the data of compressed matrices, and reads small matrices in one step."""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy

import numpy as np

cdef extern from "quantize.c" nogil:
    enum: RUN
    int value_range(const float *, size_t, float *)
    void encode_words(const float *, size_t, float, float, uint16_t *)
    void encode_bytes(const float *, size_t, float, float, uint8_t *)
    void encode_columns(
        const float *, size_t, size_t, float, float, uint16_t *, uint8_t *, float *, uint16_t *
    )
    void decode_columns(const uint8_t *, const uint8_t *, size_t, size_t, float, float, float *)


cdef struct Header:
    float low, span
    int32_t rows, cols

cdef object empty = np.empty, FLOAT = np.dtype(np.float32)


cdef check_size(size_t size, size_t wanted):
    if size != wanted or not size:
        raise ValueError(f"compressed data of {size} bytes where {wanted} are needed")


def finite_range(const float[:, ::1] values):
    cdef float ends[2]
    cdef size_t count = values.shape[0] * values.shape[1]
    return (ends[0], ends[1]) if count and value_range(&values[0, 0], count, ends) else None


def encode_evenly(const float[:, ::1] values, float low, float span, uint8_t[::1] data):
    cdef size_t count = values.shape[0] * values.shape[1]
    if count and <size_t> data.shape[0] == count:
        encode_bytes(&values[0, 0], count, low, span, &data[0])
    else:
        check_size(data.shape[0], 2 * count)
        encode_words(&values[0, 0], count, low, span, <uint16_t *> &data[0])


def encode_by_column(const float[:, ::1] values, float low, float span, uint8_t[::1] data):
    cdef size_t rows = values.shape[0], cols = values.shape[1]
    check_size(data.shape[0], (8 + rows) * cols if rows else 0)
    cdef float *scratch = <float *> malloc((rows + RUN) * (sizeof(float) + sizeof(uint16_t)))
    if scratch == NULL:
        raise MemoryError
    with nogil:
        encode_columns(
            &values[0, 0], rows, cols, low, span, <uint16_t *> &data[0], &data[8 * cols],
            scratch, <uint16_t *> (scratch + rows),
        )
    free(scratch)


def decode_by_column(const uint8_t[::1] data, float low, float span, float[:, ::1] values):
    cdef size_t rows = values.shape[0], cols = values.shape[1]
    check_size(data.shape[0], (8 + rows) * cols if rows else 0)
    with nogil:
        decode_columns(&data[0], &data[8 * cols], rows, cols, low, span, &values[0, 0])


cdef plain_in_buffer(const uint8_t *data, Py_ssize_t start, Py_ssize_t size):
    cdef int32_t rows, cols
    cdef Py_buffer out
    cdef Py_ssize_t first = start + 13, room = (size - first) // 4
    memcpy(&rows, data + start + 4, 4)
    memcpy(&cols, data + start + 9, 4)
    if data[start + 8] != 4 or min(rows, cols) <= 0 or <Py_ssize_t> rows * cols > room:
        return None
    values = empty((rows, cols), FLOAT)
    PyObject_GetBuffer(values, &out, PyBUF_WRITABLE)
    memcpy(out.buf, data + first, out.len)
    first += out.len
    PyBuffer_Release(&out)
    return values, first


def matrix_in_buffer(bytes buffer, Py_ssize_t start):
    """The values and the end of a whole, sound 'FM' or 'CM' matrix at `start`; else None."""
    cdef Header header
    cdef Py_buffer out
    cdef Py_ssize_t first = start + 3 + sizeof(Header), end
    cdef const uint8_t *data = buffer
    if start < 0 or first > len(buffer):
        return None
    if not memcmp(data + start, b"FM \4", 4):
        return plain_in_buffer(data, start, len(buffer))
    if memcmp(data + start, b"CM ", 3):
        return None
    memcpy(&header, data + start + 3, sizeof(Header))
    end = first + (8 + <Py_ssize_t> header.rows) * header.cols
    if header.rows <= 0 or header.cols <= 0 or end > len(buffer):
        return None
    values = empty((header.rows, header.cols), FLOAT)
    PyObject_GetBuffer(values, &out, PyBUF_WRITABLE)
    decode_columns(data + first, data + first + 8 * <size_t> header.cols, header.rows, header.cols,
                   header.low, header.span, <float *> out.buf)
    PyBuffer_Release(&out)
    return values, end
