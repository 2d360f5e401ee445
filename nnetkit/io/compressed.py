"""Kaldi's three lossy matrix forms, and the seven methods that choose among them.

Each stores small integer codes that stand for values from `low` to `low + span`. TWO_BYTES and
ONE_BYTE space the codes evenly. BY_COLUMN stores four quantiles of each column, and spaces the
codes evenly between those.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.io import _quantize

BY_COLUMN, TWO_BYTES, ONE_BYTE = b"CM ", b"CM2 ", b"CM3 "
AUTOMATIC = 1

# Each method's form, with its lowest value and span if they are fixed.
_METHODS: dict[int, tuple[bytes, tuple[float, float] | None]] = {
    2: (BY_COLUMN, None),
    3: (TWO_BYTES, None),
    4: (TWO_BYTES, (-32768.0, 65535.0)),
    5: (ONE_BYTE, None),
    6: (ONE_BYTE, (0.0, 255.0)),
    7: (ONE_BYTE, (0.0, 1.0)),
}
_COLUMN_HEADER_BYTES = 8
_FLOAT_MAX = float(np.finfo(np.float32).max)


class CompressedMatrix(NamedTuple):
    form: bytes
    low: float
    span: float
    rows: int
    cols: int
    data: NDArray[np.uint8]

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    def to_dense(self) -> FloatArray:
        values = np.empty((self.rows, self.cols), np.float32)
        if not values.size:
            return values
        if self.form == BY_COLUMN:
            _quantize.decode_by_column(self.data, self.low, self.span, values)
            return values
        codes = self.data.view(np.uint16 if self.form == TWO_BYTES else np.uint8)
        step = np.float32(self.span * (1 / (256**codes.itemsize - 1)))
        with np.errstate(over="ignore", invalid="ignore"):
            np.multiply(codes.reshape(values.shape), step, out=values, dtype=np.float32)
            values += np.float32(self.low)
        return values


def data_size(form: bytes, rows: int, cols: int) -> int:
    if form == BY_COLUMN:
        return (_COLUMN_HEADER_BYTES + rows) * cols
    return rows * cols * (2 if form == TWO_BYTES else 1)


def _value_range(matrix: FloatArray) -> tuple[float, float]:
    """The lowest value and the span, which Kaldi widens for a constant matrix."""
    low, high = _quantize.finite_range(matrix) or (0.0, np.inf)
    if high == low:
        high = float(np.float32(min(low + (1.0 + abs(low)), _FLOAT_MAX)))
    if not 0 < high - low <= _FLOAT_MAX:
        raise NnetkitError("cannot compress a matrix that holds NaN, infinity or values near it")
    return low, float(np.float32(high - low))


def check_method(method: int) -> None:
    if method != AUTOMATIC and method not in _METHODS:
        raise NnetkitError(f"there is no compression method {method}; they run from 1 to 7")


def compress(values: ArrayLike, method: int = AUTOMATIC) -> CompressedMatrix:
    check_method(method)
    matrix = np.ascontiguousarray(values, np.float32)
    if matrix.ndim != 2:
        raise NnetkitError(f"cannot compress an array of shape {matrix.shape} as a matrix")
    if not matrix.size:
        return CompressedMatrix(BY_COLUMN, 0.0, 0.0, 0, 0, np.empty(0, np.uint8))
    rows, cols = matrix.shape
    if method == AUTOMATIC:
        method = 2 if rows > _COLUMN_HEADER_BYTES else 3  # whichever is smaller
    form, fixed_range = _METHODS[method]
    own_range = _value_range(matrix)  # refuses NaN under every method
    low, span = fixed_range or own_range
    data = np.empty(data_size(form, rows, cols), np.uint8)
    encode = _quantize.encode_by_column if form == BY_COLUMN else _quantize.encode_evenly
    encode(matrix, low, span, data)
    return CompressedMatrix(form, low, span, rows, cols, data)
