"""Kaldi's lists of (node, n, t, x) row labels."""

from __future__ import annotations

import struct

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import located
from nnetkit.base.indexes import Indexes
from nnetkit.io.tokens import Reader, Writer

# In binary a label is one byte: a step in t, or one of these codes.
_NEW_NODE, _SAME_N, _NEXT_N, _IN_FULL = 124, 125, 126, 127
_FULL_LABEL = struct.Struct("<BBiBiBi")

_Label = tuple[int, int, int, int]


def read_labels(reader: Reader) -> tuple[IntArray, Indexes]:
    reader.expect("<I1V>")
    labels = (_read_binary if reader.binary else _read_text)(reader, reader.count())
    nodes, n, t, x = np.array(labels, np.int64).reshape(-1, 4).T
    with located(f"{reader.source}, byte {reader.offset}"):
        return nodes.astype(np.int32), ix.pack(n, t, x)


def _read_binary(reader: Reader, count: int) -> list[_Label]:
    labels: list[_Label] = []
    node, n, t, x = -1, 0, 0, 0
    while len(labels) < count:
        code = reader.take(1, "row labels")[0]
        if code == _NEW_NODE:
            node = reader.int()
            code = reader.take(1, "row labels")[0]  # here 124 is a step
        if code == _IN_FULL:
            n, t, x = reader.int(), reader.int(), reader.int()
        elif code in (_SAME_N, _NEXT_N):
            n += code - _SAME_N
        else:
            t += code if code < 128 else code - 256  # a signed byte
        labels.append((node, n, t, x))
    return labels


def _read_text(reader: Reader, count: int) -> list[_Label]:
    def accept(mark: bytes) -> bool:
        found = reader.skip_space() == mark
        reader.skip(found)
        return found

    labels, node = [], -1
    for _ in range(count):
        if accept(b"["):
            node = reader.int()
            if not accept(b":"):
                raise reader.error("expected ':' after the node of a row label")
        reader.expect("<I1>")
        labels.append((node, reader.int(), reader.int(), reader.int()))
        accept(b"]")
    return labels


def write_labels(writer: Writer, nodes: IntArray, indexes: Indexes) -> None:
    writer.token("<I1V>")
    writer.int(indexes.size)
    parts = (nodes, ix.n_of(indexes), ix.t_of(indexes), ix.x_of(indexes))
    labels = list(zip(*(part.tolist() for part in parts)))
    writer.bytes(_as_binary(labels) if writer.binary else _as_text(labels))


def _as_binary(labels: list[_Label]) -> bytes:
    out = bytearray()
    last_node, last_n, last_t, last_x = None, 0, 0, 0
    step_limit = _NEW_NODE + 1  # Kaldi allows the first label one more than the others
    for node, n, t, x in labels:
        if node != last_node:
            out += struct.pack("<BBi", _NEW_NODE, 4, node)
        if n == last_n and x == last_x and abs(t - last_t) < step_limit:
            out.append((t - last_t) & 255)
        elif n == last_n + 1 and t == last_t and x == last_x:
            out.append(_NEXT_N)
        else:
            out += _FULL_LABEL.pack(_IN_FULL, 4, n, 4, t, 4, x)
        last_node, last_n, last_t, last_x, step_limit = node, n, t, x, _NEW_NODE
    return bytes(out)


def _as_text(labels: list[_Label]) -> bytes:
    words: list[bytes] = []
    last_node = None
    for node, n, t, x in labels:
        if node != last_node:
            words.append(b"%s[%d :" % (b"]" if words else b"", node))
            last_node = node
        words.append(b"<I1> %d %d %d " % (n, t, x))
    return b"".join(words) + (b"]" if words else b"")
