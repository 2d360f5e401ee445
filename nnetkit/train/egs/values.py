"""The matrices of examples, which stay dense, compressed or sparse as they came."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.io.compressed import BY_COLUMN, CompressedMatrix, compress
from nnetkit.io.holders import UNDECODED_MATRIX, ObjectHolder
from nnetkit.io.tokens import Reader, Writer
from nnetkit.train.egs.sparse import SparseMatrix, read_sparse, write_sparse

Values = FloatArray | CompressedMatrix | SparseMatrix

_COLUMN_HEADER_BYTES = 8
_TWO_BYTE_METHOD = 3


def read_values(reader: Reader) -> Values:
    # A sparse matrix starts with `SM` in binary, and with `rows=` in text.
    if (reader.peek(1) == b"S") if reader.binary else (reader.skip_space() == b"r"):
        return read_sparse(reader)
    values: Values = UNDECODED_MATRIX.read(reader)
    return values


def write_values(writer: Writer, values: Values) -> None:
    if isinstance(values, SparseMatrix):
        write_sparse(writer, values)
    else:
        UNDECODED_MATRIX.write(writer, values)


VALUES = ObjectHolder(read_values, write_values, has_ranges=True)


def dense(values: Values) -> FloatArray:
    return values if isinstance(values, np.ndarray) else values.to_dense()


def compressed(values: Values) -> Values:
    return compress(values) if isinstance(values, np.ndarray) else values


def scaled(values: Values, factor: float) -> Values:
    if isinstance(values, SparseMatrix):
        return values._replace(weights=values.weights * np.float32(factor))
    if isinstance(values, CompressedMatrix):
        return values._replace(low=values.low * factor, span=values.span * factor)
    return values * np.float32(factor)


def stacked(parts: Sequence[Values]) -> Values:
    sparse = [part for part in parts if isinstance(part, SparseMatrix)]
    if len(sparse) == len(parts):
        return SparseMatrix.stacked(sparse)
    return np.concatenate([dense(part) for part in parts])


def some_rows(values: Values, rows: IntArray | slice) -> Values:
    return values.take(rows) if isinstance(values, SparseMatrix) else dense(values)[rows]


def padded_rows(values: Values, first: int, count: int) -> Values:
    """A range of rows that repeats the edges. Compressed values keep their codes."""
    rows = np.minimum(np.maximum(np.arange(first, first + count), 0), values.shape[0] - 1)
    if not isinstance(values, CompressedMatrix):
        return some_rows(values, rows)
    if values.form != BY_COLUMN:
        return values._replace(rows=count, data=values.data.reshape(values.rows, -1)[rows].ravel())
    header_bytes = values.cols * _COLUMN_HEADER_BYTES
    headers, codes = values.data[:header_bytes], values.data[header_bytes:]
    data = np.concatenate((headers, codes.reshape(values.cols, -1)[:, rows].ravel()))
    part = values._replace(rows=count, data=data)
    if count < _COLUMN_HEADER_BYTES:  # as in Kaldi: two bytes a value are then smaller
        return compress(part.to_dense(), _TWO_BYTE_METHOD)
    return part
