"""Runs of records of varying length, which OpenFst uses for states, symbols and label sets."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nnetkit.fst import _scan
from nnetkit.io.tokens import Reader


class RecordLayout(NamedTuple):
    """Sizes in bytes. A record is a head that ends with a counter, that many items, and a tail."""

    head: int
    counter: int
    item: int
    tail: int


class Records(NamedTuple):
    data: NDArray[np.uint8]  # a view of the file, if that is mapped
    bounds: NDArray[np.int64]  # record i is data[bounds[i] : bounds[i + 1]]

    def values_at(self, positions: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
        """The values that start at these bytes of the data."""
        count = max(len(self.data) - np.dtype(dtype).itemsize + 1, 0)
        at_every_byte: NDArray[Any] = np.ndarray(count, dtype, self.data, strides=(1,))
        values: NDArray[Any] = at_every_byte[positions]
        return values


def read_records(reader: Reader, count: int, layout: RecordLayout, what: str) -> Records:
    """`count` records, or with -1 all up to the end of the file."""
    pieces, bounds = [], [np.zeros(1, np.int64)]
    missing, size, needed = sys.maxsize if count < 0 else count, 0, layout.head
    while missing:
        at_hand = _bytes_at_hand(reader, needed)
        if count < 0 and not len(at_hand):
            break
        if len(at_hand) < needed:
            raise reader.ended(what)
        try:
            found, needed = _scan.find_records(at_hand, missing, *layout)
        except ValueError as error:
            raise reader.error(f"{what} is damaged: {error}") from None
        pieces.append(reader.array(np.uint8, int(found[-1]), what))
        bounds.append(found[1:] + size)
        missing, size = missing - (len(found) - 1), size + int(found[-1])
    pieces = [piece for piece in pieces if len(piece)] or [np.zeros(0, np.uint8)]
    return Records(
        pieces[0] if len(pieces) == 1 else np.concatenate(pieces), np.concatenate(bounds)
    )


def _bytes_at_hand(reader: Reader, at_least: int) -> memoryview:
    return memoryview(reader.mapping)[reader.offset :] if reader.mapping else reader.ready(at_least)
