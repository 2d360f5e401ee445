"""Numbers as Kaldi prints and reads them in text files."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import quoted
from nnetkit.io.buffer import InputBuffer


def shown(word: bytes) -> str:
    return quoted(word.decode("utf-8", "backslashreplace"), 40)


def format_rows(rows: FloatArray, row_start: bytes) -> bytes:
    """Each row after `row_start`, and each value with seven digits and a space."""
    line = row_start + b"%.7g " * rows.shape[1]
    return b"".join([line % tuple(row) for row in rows.tolist()])


def format_ints(values: NDArray[np.integer]) -> bytes:
    return b"%d " * values.size % tuple(values.ravel().tolist())


def parse_rows(source: InputBuffer, text: bytes, dtype: DTypeLike) -> tuple[FloatArray, list[int]]:
    """All the values, and the length of each row that has any. Rows end at a newline or ';'."""
    lines = [words for line in text.replace(b";", b"\n").split(b"\n") if (words := line.split())]
    values = []
    for line in lines:
        for word in line:
            try:
                values.append(float(word))
            except ValueError:
                raise source.error(f"expected a number, found {shown(word)}") from None
    return np.array(values, dtype), [len(line) for line in lines]


def parse_ints(source: InputBuffer, text: bytes) -> NDArray[np.int32]:
    values = []
    for word in text.split():
        try:
            values.append(int(word))
        except ValueError:
            raise source.error(f"expected an integer, found {shown(word)}") from None
    return np.array(values, np.int32)
