"""Reads the matrices of a binary example in one step, since an archive holds very many.

As in io/_small_values.pyx, a reader takes a buffer and a place in it, and gives the value and its
end. It gives None for all but the usual case, and leaves that, and every error, to formats.py.
"""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcmp, memcpy, strlen

import numpy as np

from nnetkit.io._small_values import read_matrix
from nnetkit.io.compressed import BY_COLUMN, ONE_BYTE, TWO_BYTES, CompressedMatrix, data_size
from nnetkit.io.matrices import MAX_DIM
from nnetkit.train.egs.example import Example, NnetIo
from nnetkit.train.egs.sparse import SparseMatrix

cdef enum:
    SIZED = 5  # a number after the byte that gives its size
    LONGEST_NAME = 256
    FULL_INDEX = 127  # three integers follow; any other byte is a whole index

cdef struct Cursor:
    const char *at
    const char *end

cdef struct CompressedHeader:
    float low, span
    int32_t rows, cols

cdef object empty = np.empty, new_tuple = tuple.__new__
cdef object BYTE = np.dtype(np.uint8), FLOAT = np.dtype(np.float32)
cdef object INT = np.dtype(np.int32), LONG = np.dtype(np.int64)


cdef bint accept(Cursor *cursor, const char *text) noexcept:
    cdef Py_ssize_t length = strlen(text)
    if cursor.end - cursor.at < length or memcmp(cursor.at, text, length):
        return False
    cursor.at += length
    return True


cdef bint take_number(Cursor *cursor, void *out) noexcept:
    if cursor.end - cursor.at < SIZED or cursor.at[0] != 4:
        return False
    memcpy(out, cursor.at + 1, 4)
    cursor.at += SIZED
    return True


cdef int32_t take_size(Cursor *cursor) noexcept:
    """Negative if there is none."""
    cdef int32_t size
    return size if take_number(cursor, &size) else -1


cdef void *memory_of(values) except NULL:
    """Of a new array, which must outlive the use."""
    cdef Py_buffer view
    PyObject_GetBuffer(values, &view, PyBUF_WRITABLE)
    cdef void *memory = view.buf
    PyBuffer_Release(&view)
    return memory


cdef take_name(Cursor *cursor):
    cdef const char *name = cursor.at
    while cursor.at < cursor.end and 0x20 < cursor.at[0] < 0x7F:
        cursor.at += 1
    cdef Py_ssize_t length = cursor.at - name
    if not (0 < length <= LONGEST_NAME and accept(cursor, " ")):
        return None
    return name[:length].decode("ascii")


cdef bytes take_index_bytes(Cursor *cursor):
    cdef const char *first = cursor.at
    cdef int32_t count = take_size(cursor) if accept(cursor, "<I1V> ") else -1
    cdef Py_ssize_t length
    while count > 0 and cursor.at < cursor.end:
        length = 1 + 3 * SIZED if cursor.at[0] == FULL_INDEX else 1
        if cursor.end - cursor.at < length:
            return None
        cursor.at += length
        count -= 1
    return None if count else first[: cursor.at - first]


cdef take_compressed(Cursor *cursor, bytes form, int32_t rows):
    cdef CompressedHeader header
    if cursor.end - cursor.at < <Py_ssize_t> sizeof(header):
        return None
    memcpy(&header, cursor.at, sizeof(header))
    cursor.at += sizeof(header)
    if header.rows != rows or not 0 < header.cols <= cursor.end - cursor.at:
        return None
    cdef Py_ssize_t size = data_size(form, rows, header.cols)
    if size > cursor.end - cursor.at:
        return None
    data = empty(size, BYTE)
    memcpy(memory_of(data), cursor.at, size)
    cursor.at += size
    return new_tuple(CompressedMatrix, (form, header.low, header.span, rows, header.cols, data))


cdef take_sparse(Cursor *cursor, int32_t rows):
    """One pass checks it and counts its entries, and a second copies them."""
    if take_size(cursor) != rows:
        return None
    starts = empty(rows + 1, LONG)
    cdef int64_t *start = <int64_t *> memory_of(starts)
    cdef const char *first_row = cursor.at
    cdef int32_t row, count, width, cols = -1
    cdef float weight
    start[0] = 0
    for row in range(rows):
        width = take_size(cursor) if accept(cursor, "SV ") else -1
        count = take_size(cursor)
        if width < 0 or count < 0 or (row and width != cols):
            return None
        cols, start[row + 1] = width, start[row] + count
        for _ in range(count):
            if not (0 <= take_size(cursor) < cols and take_number(cursor, &weight)):
                return None
    if cols > MAX_DIM:
        return None

    labels, weights = empty(start[rows], INT), empty(start[rows], FLOAT)
    cdef int32_t *label_of = <int32_t *> memory_of(labels)
    cdef float *weight_of = <float *> memory_of(weights)
    cdef int64_t entry
    cursor.at = first_row
    for row in range(rows):
        cursor.at += 3 + 2 * SIZED
        for entry in range(start[row], start[row + 1]):
            take_number(cursor, &label_of[entry])
            take_number(cursor, &weight_of[entry])
    return new_tuple(SparseMatrix, (cols, starts, labels, weights))


cdef take_values(Cursor *cursor, bytes buffer, int32_t rows):
    if accept(cursor, "SM "):
        return take_sparse(cursor, rows)
    for form in (BY_COLUMN, TWO_BYTES, ONE_BYTE):
        if accept(cursor, form):
            return take_compressed(cursor, form, rows)
    found = read_matrix(buffer, cursor.at - <const char *> buffer)
    if found is None or len(found[0]) != rows:
        return None
    cursor.at = <const char *> buffer + <Py_ssize_t> found[1]
    return found[0]


cdef take_io(Cursor *cursor, bytes buffer, decode_indexes):
    name = take_name(cursor) if accept(cursor, "<NnetIo> ") else None
    encoded = take_index_bytes(cursor) if name else None
    indexes = decode_indexes(encoded) if encoded else None
    values = None if indexes is None else take_values(cursor, buffer, len(indexes))
    if values is None or not accept(cursor, "</NnetIo> "):
        return None
    return new_tuple(NnetIo, (name, indexes, values))


cdef Cursor cursor_at(bytes buffer, Py_ssize_t start) noexcept:
    cdef const char *data = buffer
    return Cursor(data + max(0, min(start, len(buffer))), data + len(buffer))


def read_io(decode_indexes, bytes buffer not None, Py_ssize_t start):
    """`decode_indexes` gives the rows that some bytes stand for, or None."""
    cdef Cursor cursor = cursor_at(buffer, start)
    part = take_io(&cursor, buffer, decode_indexes)
    return None if part is None else (part, cursor.at - <const char *> buffer)


def read_plain_example(decode_indexes, bytes buffer not None, Py_ssize_t start):
    cdef Cursor cursor = cursor_at(buffer, start)
    cdef int32_t count = take_size(&cursor) if accept(&cursor, "<Nnet3Eg> <NumIo> ") else -1
    parts = []
    for _ in range(count):
        parts.append(take_io(&cursor, buffer, decode_indexes))
        if parts[len(parts) - 1] is None:
            return None
    if not (parts and accept(&cursor, "</Nnet3Eg> ")):
        return None
    return new_tuple(Example, (tuple(parts), ())), cursor.at - <const char *> buffer
