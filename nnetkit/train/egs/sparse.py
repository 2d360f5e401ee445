"""Kaldi's sparse matrices, which hold the labels of examples."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.matrices import MAX_DIM, MAX_ELEMENTS
from nnetkit.io.numbers import shown
from nnetkit.io.tokens import Reader, Writer

# In binary, a row is `SV `, its columns, its number of entries, and then a label and a weight for
# each entry. As everywhere in Kaldi's files, a byte with its size, 4, stands before each number.
_ROW_HEAD = struct.Struct("<3sBiBi")
_PAIR = np.dtype([("label_size", "u1"), ("label", "<i4"), ("weight_size", "u1"), ("weight", "<f4")])
_ONE_PAIR = struct.Struct("<BiBf")
_ROW_OF_ONE = np.dtype([("head", f"V{_ROW_HEAD.size}"), ("pair", _PAIR)])
_MAX_ROWS_AT_ONCE = 1 << 20

_Rows = tuple[set[int], list[int], bytes]  # the distinct widths, each row's entries, and all _PAIRs


class SparseMatrix(NamedTuple):
    """Row i has the entries from starts[i] up to starts[i + 1]."""

    cols: int
    starts: IntArray
    labels: IntArray
    weights: FloatArray

    @classmethod
    def from_rows(cls, cols: int, rows: Sequence[Sequence[tuple[int, float]]]) -> SparseMatrix:
        """From (label, weight) pairs. Equal labels are added up, and zeros left out."""
        pairs: list[tuple[int, float]] = []
        starts = [0]
        for row in rows:
            totals: dict[int, float] = {}
            for label, weight in row:
                if not 0 <= label < cols:
                    raise NnetkitError(f"label {label} is not from 0 to {cols - 1}")
                totals[label] = totals.get(label, 0.0) + weight
            pairs += sorted(pair for pair in totals.items() if pair[1])
            starts.append(len(pairs))
        labels = np.array([label for label, _ in pairs], np.int32)
        weights = np.array([weight for _, weight in pairs], np.float32)
        return cls(cols, np.array(starts), labels, weights)

    @classmethod
    def from_dense(cls, values: FloatArray) -> SparseMatrix:
        rows, labels = values.nonzero()
        starts = rows.searchsorted(np.arange(len(values) + 1))
        return cls(values.shape[1], starts, labels.astype(np.int32), values[rows, labels])

    @classmethod
    def stacked(cls, parts: Sequence[SparseMatrix]) -> SparseMatrix:
        firsts = np.concatenate([part.starts[:-1] for part in parts])
        ends = np.concatenate([part.starts[1:] for part in parts])
        return cls(
            parts[0].cols,
            _starts(ends - firsts),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.cols

    @property
    def entry_rows(self) -> IntArray:
        return np.arange(len(self.starts) - 1).repeat(self.starts[1:] - self.starts[:-1])

    def take(self, rows: IntArray | slice) -> SparseMatrix:
        if isinstance(rows, slice):
            starts = self.starts[rows.start : rows.stop + 1]
            kept = slice(starts[0], starts[-1])
            return SparseMatrix(
                self.cols, starts - starts[0], self.labels[kept], self.weights[kept]
            )
        counts = np.diff(self.starts)[rows]
        starts = _starts(counts)
        entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], counts)
        return SparseMatrix(self.cols, starts, self.labels[entries], self.weights[entries])

    def to_dense(self) -> FloatArray:
        if self.shape[0] * self.cols > MAX_ELEMENTS:
            raise NnetkitError(f"a {self.shape[0]} x {self.cols} matrix is too large to expand")
        dense = np.zeros(self.shape, np.float32)
        dense[self.entry_rows, self.labels] = self.weights
        return dense


def _starts(counts: IntArray | list[int]) -> IntArray:
    return np.concatenate(([0], np.cumsum(counts, dtype=np.int64)))


def _head(cols: int, count: int) -> bytes:
    return _ROW_HEAD.pack(b"SV ", 4, cols, 4, count)


def _read_rows_of_one(reader: Reader, rows: int) -> _Rows | None:
    """All rows at once, if each has one entry, as hard labels do."""
    first = reader.peek(_ROW_HEAD.size)
    if len(first) < _ROW_HEAD.size or rows > _MAX_ROWS_AT_ONCE:
        return None
    cols = _ROW_HEAD.unpack(first)[2]
    data = reader.peek(rows * _ROW_OF_ONE.itemsize) if first == _head(cols, 1) else b""
    if len(data) != rows * _ROW_OF_ONE.itemsize:
        return None
    records = np.frombuffer(data, _ROW_OF_ONE)
    if records["head"].tobytes() != first * rows:
        return None
    reader.skip(len(data))
    return {cols}, [1] * rows, records["pair"].tobytes()


def _read_binary_rows(reader: Reader, rows: int) -> _Rows:
    widths, counts, data = set(), [], []
    for _ in range(rows):
        head = reader.take(_ROW_HEAD.size, "a sparse matrix")
        _, _, cols, _, count = _ROW_HEAD.unpack(head)
        if count < 0 or head != _head(cols, count):
            raise reader.error(f"expected a row of a sparse matrix, found {shown(head)}")
        widths.add(cols)
        counts.append(count)
        data.append(reader.take(count * _PAIR.itemsize, "a sparse matrix"))
    return widths, counts, b"".join(data)


def _read_size(reader: Reader, name: str) -> int:
    token = reader.token()
    if not re.fullmatch(name + "=[0-9]{1,9}", token):
        raise reader.error(f"expected '{name}=' and a size, found {quoted(token)}")
    return int(token[len(name) + 1 :])


def _read_text_rows(reader: Reader) -> _Rows:
    widths, counts, pairs = set(), [], []
    for _ in range(_read_size(reader, "rows")):
        widths.add(_read_size(reader, "dim"))
        reader.expect("[")
        counts.append(0)
        while not reader.accept("]"):
            pairs.append((4, reader.int(), 4, reader.float()))
            counts[-1] += 1
    return widths, counts, np.array(pairs, _PAIR).tobytes()


def read_sparse(reader: Reader) -> SparseMatrix:
    if reader.binary:
        reader.expect("SM")
        rows = reader.count("a sparse matrix")
        widths, counts, data = _read_rows_of_one(reader, rows) or _read_binary_rows(reader, rows)
    else:
        widths, counts, data = _read_text_rows(reader)
    cols, pairs = max(widths, default=0), np.frombuffer(data, _PAIR)
    has_wrong_size_bytes = bool(data[::5].strip(b"\4"))
    if len(widths) > 1 or not 0 <= cols <= MAX_DIM or has_wrong_size_bytes:
        raise reader.error("the sparse matrix that ends here is damaged")
    labels = pairs["label"].copy()
    outside = labels[(labels < 0) | (labels >= cols)]
    if outside.size:
        raise reader.error(f"a sparse matrix of {cols} columns has the label {outside[0]}")
    return SparseMatrix(cols, _starts(counts), labels, pairs["weight"].copy())


def write_sparse(writer: Writer, matrix: SparseMatrix) -> None:
    starts = matrix.starts.tolist()
    spans = list(pairwise(starts))
    if not writer.binary:
        words = [b"%d %.7g " % pair for pair in zip(matrix.labels, matrix.weights.tolist())]
        rows = (b"dim=%d [ %s] " % (matrix.cols, b"".join(words[a:b])) for a, b in spans)
        writer.bytes(b"rows=%d %s\n" % (len(spans), b"".join(rows)))
        return
    pairs = [
        _ONE_PAIR.pack(4, label, 4, weight)
        for label, weight in zip(matrix.labels.tolist(), matrix.weights.tolist())
    ]
    writer.bytes(b"SM ")
    writer.int(len(spans))
    writer.bytes(b"".join([_head(matrix.cols, b - a) + b"".join(pairs[a:b]) for a, b in spans]))
