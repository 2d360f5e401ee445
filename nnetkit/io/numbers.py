"""Numbers as Kaldi prints and reads them in text files."""

from __future__ import annotations

from array import array

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.buffer import InputBuffer


def shown(word: bytes) -> str:
    return quoted(word.decode("utf-8", "backslashreplace"), 40)


def format_rows(rows: FloatArray, row_start: bytes) -> bytes:
    """Each row after `row_start`, and each value with seven digits and a space."""
    line = row_start + b"%.7g " * rows.shape[1]
    return b"".join([line % tuple(row) for row in rows.tolist()])


def format_ints(values: NDArray[np.integer]) -> bytes:
    return b"%d " * values.size % tuple(values.ravel().tolist())


def _refuse(source: InputBuffer, words: list[bytes], kind: type, wanted: str) -> NnetkitError:
    for word in words:
        try:
            kind(word.replace(b"_", b"?"))
        except ValueError:
            return source.error(f"expected {wanted}, found {shown(word)}")
    return source.error("found an integer that needs more than 32 bits")


def parse_rows(source: InputBuffer, text: bytes, dtype: DTypeLike) -> tuple[FloatArray, list[int]]:
    """All the values, and the length of each row that has any. Rows end at a newline or ';'."""
    lengths: list[int] = []
    values = array("d")
    for line in text.replace(b";", b"\n").splitlines():
        if words := line.split():
            try:
                if b"_" in line:  # Python would take it for a digit separator
                    raise ValueError
                values.extend(map(float, words))
            except ValueError:
                raise _refuse(source, words, float, "a number") from None
            lengths.append(len(words))
    with np.errstate(over="ignore"):
        return np.frombuffer(values, np.float64).astype(dtype), lengths


def parse_ints(source: InputBuffer, text: bytes) -> NDArray[np.int32]:
    words = text.split()
    try:
        if b"_" in text:
            raise ValueError
        return np.array(array("i", map(int, words)), np.int32)
    except (ValueError, OverflowError):
        raise _refuse(source, words, int, "an integer") from None
