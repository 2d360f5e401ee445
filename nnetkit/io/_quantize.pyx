"""Encodes and decodes the data of compressed matrices."""

from libc.stdint cimport uint8_t, uint16_t
from libc.stdlib cimport free, malloc

cdef extern from "quantize.c" nogil:
    enum: RUN
    int value_range(const float *, size_t, float *)
    void encode_words(const float *, size_t, float, float, uint16_t *)
    void encode_bytes(const float *, size_t, float, float, uint8_t *)
    void encode_columns(
        const float *, size_t, size_t, float, float, uint16_t *, uint8_t *, float *, uint16_t *
    )
    void decode_columns(const uint8_t *, const uint8_t *, size_t, size_t, float, float, float *)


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
