"""Dense and compressed vectors and matrices in Kaldi's text and binary forms."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.io import _small_values
from nnetkit.io.buffer import InputBuffer
from nnetkit.io.compressed import BY_COLUMN, ONE_BYTE, TWO_BYTES, CompressedMatrix, data_size
from nnetkit.io.identify import HEAD_BYTES, identify
from nnetkit.io.numbers import format_rows, parse_rows, shown

MAX_DIM = 1 << 29
MAX_ELEMENTS = (1 << 31) - 1

Write = Callable[[Any], Any]

_STORED_TYPES = {b"F": np.float32, b"D": np.float64}
_VECTOR_SIZE = struct.Struct("<3sBi")
_MATRIX_SIZE = struct.Struct("<3sBiBi")
_COMPRESSED_HEADER = struct.Struct("<ffii")  # low, span, rows, columns
_TEXT_BLOCK_VALUES = 1 << 16


def unexpected(source: InputBuffer, wanted: str) -> NnetkitError:
    """The error for a value of the wrong kind, which says what is there instead."""
    head = source.peek(HEAD_BYTES)
    if not head.strip() or (source.binary and len(head) < 3):
        return source.ended(wanted)
    found = identify(b"\0B" + head if source.binary else head) or shown(head.split()[0])
    if found.startswith("an archive"):
        found += "; read it with 'ark:', or name one entry as FILE:OFFSET, as 'ark,scp:' does"
    return source.error(f"expected {wanted}, found {found}")


def check_shape(source: InputBuffer, rows: int, cols: int) -> None:
    if not (0 <= rows <= MAX_DIM and 0 <= cols <= MAX_DIM and rows * cols <= MAX_ELEMENTS):
        raise source.error(
            f"a size of {rows} x {cols} is outside the limits ({MAX_DIM} rows or columns, "
            f"{MAX_ELEMENTS} values); the file is probably damaged"
        )
    if (rows == 0) != (cols == 0):
        raise source.error(f"a matrix cannot be {rows} x {cols}; the file is probably damaged")


def _converted(values: FloatArray, dtype: DTypeLike | None) -> FloatArray:
    if dtype is None or values.dtype == dtype:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(dtype)


def _binary_sizes(
    source: InputBuffer, letter: bytes, layout: struct.Struct, what: str
) -> tuple[Any, list[int]]:
    """The stored type and the sizes from a header such as `FM <rows> <cols>`."""
    head = source.peek(3)
    if head[1:] != letter + b" " or head[:1] not in _STORED_TYPES:
        raise unexpected(source, what)
    _, *fields = layout.unpack(source.take(layout.size, f"the size of {what}"))
    widths, sizes = fields[0::2], fields[1::2]  # each integer follows its width in bytes
    if any(width != 4 for width in widths):
        raise source.error(f"the size of {what} is damaged; were its line endings converted?")
    return _STORED_TYPES[head[:1]], sizes


def bracketed(source: InputBuffer, what: str) -> bytes:
    """The text between '[' and ']'. The line ending after it is consumed too."""
    if source.skip_space() != b"[":
        raise unexpected(source, what)
    source.skip(1)
    text, closed = source.until(b"]")
    if not closed:
        raise source.ended(f"{what}, before its ']'")
    source.skip_line_end()
    return text


def read_vector(source: InputBuffer, dtype: DTypeLike | None = np.float32) -> FloatArray:
    """With a dtype of None, binary data keeps its precision."""
    if source.binary:
        if (values := source.parsed(_small_values.read_vector)) is not None:
            return values if dtype is np.float32 else _converted(values, dtype)
        stored, (size,) = _binary_sizes(source, b"V", _VECTOR_SIZE, "a vector")
        check_shape(source, size, 1 if size else 0)
        return _converted(source.array(stored, size, f"a vector of {size} values"), dtype)
    values, lengths = parse_rows(source, bracketed(source, "a vector"), dtype or np.float32)
    if len(lengths) > 1:
        raise source.error(f"expected a vector, found a matrix of {len(lengths)} rows")
    return values


def read_matrix(source: InputBuffer, dtype: DTypeLike | None = np.float32) -> FloatArray:
    """A plain or compressed matrix. With a dtype of None, binary data keeps its precision."""
    if not source.binary:
        return matrix_from_text(source, bracketed(source, "a matrix"), dtype or np.float32)
    if (values := source.parsed(_small_values.read_matrix)) is not None:
        return values if dtype is np.float32 else _converted(values, dtype)
    if source.peek(2) == b"CM":
        return _converted(read_compressed(source).to_dense(), dtype)
    stored, (rows, cols) = _binary_sizes(source, b"M", _MATRIX_SIZE, "a matrix")
    if rows == 0 and 0 < cols <= MAX_DIM:  # other programs than Kaldi write these
        cols = 0
    check_shape(source, rows, cols)
    values = source.array(stored, rows * cols, f"a {rows} x {cols} matrix")
    return _converted(values.reshape(rows, cols), dtype)


def read_compressed(source: InputBuffer) -> CompressedMatrix:
    what = "a compressed matrix"
    head = source.peek(4)
    form = BY_COLUMN if head.startswith(BY_COLUMN) else head
    if form not in (BY_COLUMN, TWO_BYTES, ONE_BYTE):
        raise unexpected(source, what)
    source.skip(len(form))
    header = source.take(_COMPRESSED_HEADER.size, f"the header of {what}")
    low, span, rows, cols = _COMPRESSED_HEADER.unpack(header)
    check_shape(source, rows, cols)
    if not rows and source.peek(4) == bytes(4):  # Kaldi writes the empty one four bytes too long
        source.skip(4)
    size = data_size(form, rows, cols)
    data = source.array(np.uint8, size, f"a compressed {rows} x {cols} matrix")
    return CompressedMatrix(form, low, span, rows, cols, data)


def matrix_from_text(source: InputBuffer, text: bytes, dtype: DTypeLike) -> FloatArray:
    values, lengths = parse_rows(source, text, dtype)
    cols = lengths[0] if lengths else 0
    if lengths.count(cols) != len(lengths):
        row = next(row for row, length in enumerate(lengths) if length != cols)
        raise source.error(
            f"row {row} of the matrix that ends here has {lengths[row]} values, "
            f"but row 0 has {cols}"
        )
    return values.reshape(len(lengths), cols)


def read_packed_matrix(source: InputBuffer, dtype: DTypeLike = np.float32) -> FloatArray:
    """A symmetric matrix, stored as its lower triangle, as a full square array."""
    what = "a symmetric matrix"
    if source.binary:
        stored, (size,) = _binary_sizes(source, b"P", _VECTOR_SIZE, what)
        check_shape(source, size, size)
        values = _converted(source.array(stored, size * (size + 1) // 2, what), dtype)
    else:
        values, _ = parse_rows(source, bracketed(source, what), dtype)
        size = int((2 * values.size) ** 0.5)
        if size * (size + 1) // 2 != values.size:
            raise source.error(f"{values.size} values do not make the triangle of {what}")
    full = np.empty((size, size), dtype)
    lower = np.tri(size, dtype=bool)
    full[lower] = full.T[lower] = values
    return full


def _storable(values: Any, ndim: int) -> tuple[FloatArray, bytes]:
    """A contiguous float or double array, and the letter of its type."""
    array = np.asarray(values)
    if array.ndim != ndim or array.dtype.kind not in "fiub":
        kind = "vector" if ndim == 1 else "matrix"
        raise NnetkitError(f"cannot write {array.dtype} of shape {array.shape} as a {kind}")
    letter = b"D" if array.dtype == np.float64 else b"F"
    return np.ascontiguousarray(array, _STORED_TYPES[letter]), letter


def write_vector(write: Write, binary: bool, values: Any) -> None:
    if binary and (data := _small_values.floats_as_bytes(values, 1)):
        write(data)
        return
    vector, letter = _storable(values, 1)
    if binary:
        write(_VECTOR_SIZE.pack(letter + b"V ", 4, vector.size))
        write(vector.data)
    else:
        write(b" [ " + format_rows(vector[None], b"") + b"]\n")


def write_matrix(write: Write, binary: bool, values: Any) -> None:
    matrix, letter = _storable(values, 2)
    rows, cols = matrix.shape if matrix.size else (0, 0)  # Kaldi has only one empty matrix
    if binary:
        write(_MATRIX_SIZE.pack(letter + b"M ", 4, rows, 4, cols))
        write(matrix.ravel().data)
    elif not rows:
        write(b" [ ]\n")
    else:
        write(b" [")
        step = _TEXT_BLOCK_VALUES // cols + 1
        for start in range(0, rows, step):
            write(format_rows(matrix[start : start + step], b"\n  "))
        write(b"]\n")


def write_compressed(write: Write, binary: bool, matrix: CompressedMatrix) -> None:
    """Text has no compressed form, so there the decoded values are written."""
    if binary:
        write(matrix.form + _COMPRESSED_HEADER.pack(matrix.low, matrix.span, *matrix.shape))
        write(matrix.data.data)
    else:
        write_matrix(write, False, matrix.to_dense())


def write_packed_matrix(write: Write, binary: bool, values: Any) -> None:
    matrix, letter = _storable(values, 2)
    size = len(matrix)
    if binary:
        write(_VECTOR_SIZE.pack(letter + b"P ", 4, size))
        write(matrix[np.tri(size, dtype=bool)].data)
    else:
        rows = [format_rows(matrix[row : row + 1, : row + 1], b"\n") for row in range(size)]
        write(b"[" + (b"".join(rows) or b" ") + b"]\n")
