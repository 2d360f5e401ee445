"""Kaldi's `<I1V>` lists of (n, t, x) indexes.

In binary, an index that differs from the one before only by a small step in t is that step, in
one byte. Any other index is the byte 127 and three integers.
"""

from __future__ import annotations

import numpy as np

from nnetkit.base.indexes import Indexes, n_of, pack, t_of, x_of
from nnetkit.io.tokens import Reader, Writer

_FULL_INDEX = 127
_MAX_STEP = 124


def read_indexes(reader: Reader) -> Indexes:
    reader.expect("<I1V>")
    rows = []
    n = t = x = 0
    for _ in range(reader.count()):
        if reader.binary:
            step = int.from_bytes(reader.take(1), "little", signed=True)
        else:
            reader.expect("<I1>")
            step = _FULL_INDEX
        if step == _FULL_INDEX:
            n, t, x = reader.int(), reader.int(), reader.int()
        else:
            t += step
        rows.append((n, t, x))
    return pack(*np.array(rows, np.int64).reshape(-1, 3).T)


def write_indexes(writer: Writer, indexes: Indexes) -> None:
    writer.token("<I1V>")
    writer.int(len(indexes))
    last_n = last_t = last_x = 0
    for n, t, x in zip(n_of(indexes).tolist(), t_of(indexes).tolist(), x_of(indexes).tolist()):
        step = (t - last_t + 2**31) % 2**32 - 2**31  # wraps around, as Kaldi's int32 does
        if writer.binary and (n, x) == (last_n, last_x) and abs(step) <= _MAX_STEP:
            writer.bytes(step.to_bytes(1, "little", signed=True))
        else:
            writer.bytes(bytes([_FULL_INDEX]) if writer.binary else b"<I1> ")
            writer.int(n)
            writer.int(t)
            writer.int(x)
        last_n, last_t, last_x = n, t, x
