"""Checks an OpenFst file, since the library that loads and searches it trusts every number."""

from __future__ import annotations

import mmap
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.errors import NnetkitError, quoted

MAGIC = b"\xd6\xfd\xb2\x7e"

_SYMBOLS_MAGIC = 2125658996
_HAS_INPUT_SYMBOLS, _HAS_OUTPUT_SYMBOLS, _IS_ALIGNED = 1, 2, 4
_ALIGNMENT = 16
_BLOCK = 1 << 18  # states or arcs that are checked at once
_ARC = np.dtype([("input", "<i4"), ("output", "<i4"), ("weight", "<f4"), ("next", "<i4")])
_CONST_STATE = np.dtype([("final", "<f4"), ("first", "<u4"), ("arcs", "<u4"), ("rest", "<u4", 2)])
_VECTOR_STATE = struct.Struct("<fq")


class FstSummary(NamedTuple):
    kind: str  # "vector" or "const"
    highest_input: int
    output_symbols: dict[int, str] | None


class _Cursor:
    def __init__(self, data: bytes | mmap.mmap) -> None:
        self.data, self.position = data, 0

    def skip(self, size: int) -> int:
        """Pass over some bytes, and return where they start."""
        if not 0 <= size <= len(self.data) - self.position:
            raise NnetkitError(f"the graph is cut short or damaged at byte {self.position}")
        self.position += size
        return self.position - size

    def numbers(self, codes: str) -> tuple[Any, ...]:
        return struct.unpack_from(f"<{codes}", self.data, self.skip(struct.calcsize(f"<{codes}")))

    def string(self) -> str:
        start = self.skip(*self.numbers("i"))
        return self.data[start : self.position].decode("utf-8", "surrogateescape")

    def blocks(self, dtype: np.dtype[Any], count: int, aligned: bool) -> Iterator[NDArray[Any]]:
        self.skip(-self.position % _ALIGNMENT * aligned)
        start = self.skip(count * dtype.itemsize)
        records = np.frombuffer(self.data, dtype, count, start)
        return (records[first : first + _BLOCK] for first in range(0, count, _BLOCK))


def check_fst(data: bytes | mmap.mmap) -> FstSummary:
    """`data` is a whole file that starts with MAGIC."""
    cursor = _Cursor(data)
    cursor.skip(len(MAGIC))
    kind, arc_type = cursor.string(), cursor.string()
    if kind not in ("vector", "const") or arc_type != "standard":
        raise NnetkitError(
            f"the graph has type {quoted(kind)} with {quoted(arc_type)} arcs; only vector and "
            "const graphs with standard arcs are read (fstconvert changes the type)"
        )
    version, flags, _, start, states, arcs = cursor.numbers("iiQqqq")
    if not (2 if kind == "vector" else 1) <= version <= 2:
        raise NnetkitError(f"the graph has the unknown format version {version}")
    if flags & _HAS_INPUT_SYMBOLS:
        _read_symbols(cursor)
    symbols = _read_symbols(cursor) if flags & _HAS_OUTPUT_SYMBOLS else None
    if not 0 <= start < states:
        raise NnetkitError("the graph has no start state; is it empty?")
    if kind == "const":
        blocks = _const_arcs(cursor, states, arcs, version == 1 or bool(flags & _IS_ALIGNED))
    else:
        blocks = _vector_arcs(cursor, states)
    highest = max((_check_arcs(block, states) for block in blocks if block.size), default=0)
    return FstSummary(kind, highest, symbols)


def _read_symbols(cursor: _Cursor) -> dict[int, str]:
    if cursor.numbers("i") != (_SYMBOLS_MAGIC,):
        raise NnetkitError("the graph's symbol table is damaged")
    cursor.string()
    _, count = cursor.numbers("qq")
    pairs = ((cursor.string(), cursor.numbers("q")[0]) for _ in range(count))
    return {number: symbol for symbol, number in pairs}


def _const_arcs(cursor: _Cursor, states: int, arcs: int, aligned: bool) -> Iterator[NDArray[Any]]:
    for block in cursor.blocks(_CONST_STATE, states, aligned):
        _check_costs(block["final"])
        if (block["first"].astype(np.int64) + block["arcs"]).max() > arcs:
            raise NnetkitError("the graph is damaged: a state has arcs beyond the last")
    return cursor.blocks(_ARC, arcs, aligned)


def _vector_arcs(cursor: _Cursor, states: int) -> Iterator[NDArray[Any]]:
    """Each state's arcs follow it, so only a walk finds them."""
    data, read_state, head = cursor.data, _VECTOR_STATE.unpack_from, _VECTOR_STATE.size
    for first in range(0, states, _BLOCK):
        position, last, starts = cursor.position, len(data) - head, []
        for _ in range(min(_BLOCK, states - first)):
            if position > last or (arcs := read_state(data, position)[1]) < 0:
                raise NnetkitError(f"the graph is cut short or damaged at byte {position}")
            starts.append(position)
            position += head + 16 * arcs
        start = cursor.skip(position - cursor.position)
        words = np.frombuffer(data, "<f4", (position - start) // 4, start)
        heads = (np.array(starts) - start) // 4
        _check_costs(words[heads])
        yield np.delete(words, heads[:, None] + np.arange(head // 4)).view(_ARC)


def _check_arcs(arcs: NDArray[Any], states: int) -> int:
    _check_costs(arcs["weight"])
    if min(arcs["input"].min(), arcs["output"].min()) < 0:
        raise NnetkitError("the graph is damaged: an arc has a negative label")
    if not 0 <= arcs["next"].min() <= arcs["next"].max() < states:
        raise NnetkitError("the graph is damaged: an arc leads to a state that does not exist")
    return int(arcs["input"].max())


def _check_costs(costs: NDArray[Any]) -> None:
    if not costs.min() > -np.inf:
        raise NnetkitError("the graph is damaged: a weight is NaN or minus infinity")
