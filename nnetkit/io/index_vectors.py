"""Kaldi's `<I1V>` lists of (n, t, x) indexes."""

from __future__ import annotations

import numpy as np

from nnetkit.base.indexes import Indexes, n_of, pack, t_of, x_of
from nnetkit.io.tokens import Reader, Writer


def read_indexes(reader: Reader) -> Indexes:
    reader.expect("<I1V>")
    rows, n, t, x = [], 0, 0, 0
    for _ in range(reader.count()):
        if not reader.binary:
            reader.expect("<I1>")
        step = int.from_bytes(reader.take(1), "little", signed=True) if reader.binary else 127
        n, t, x = (reader.int(), reader.int(), reader.int()) if step == 127 else (n, t + step, x)
        rows.append((n, t, x))
    return pack(*np.array(rows, np.int64).reshape(-1, 3).T)


def write_indexes(writer: Writer, indexes: Indexes) -> None:
    writer.token("<I1V>")
    writer.int(len(indexes))
    last = (0, 0, 0)
    for index in zip(*(part(indexes).tolist() for part in (n_of, t_of, x_of))):
        step = (index[1] - last[1] + 2**31) % 2**32 - 2**31
        if writer.binary and index[::2] == last[::2] and abs(step) < 125:
            writer.bytes(bytes([step & 255]))
        else:
            writer.bytes(b"\x7f" if writer.binary else b"<I1> ")
            for part in index:
                writer.int(part)
        last = index
