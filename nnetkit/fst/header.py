"""The header that every binary OpenFst file starts with: graphs, lattices and supervision."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from nnetkit.fst.symbols import Symbols, read_binary_symbols, write_binary_symbols
from nnetkit.io.matrices import unexpected
from nnetkit.io.tokens import Reader, Writer

MAGIC = struct.pack("<i", 2125659606)
ADD_ON_MAGIC = struct.pack("<i", 446681434)  # between the two headers of a lookahead FST

_WHAT = "an FST"
_FIELDS = struct.Struct("<iiQqqq")  # version, flags, properties, start, states, arcs
_HAS_INPUT_SYMBOLS, _HAS_OUTPUT_SYMBOLS, _IS_ALIGNED = 1, 2, 4
_MAX_NAME_BYTES = 1 << 16
_STATES_ARE_STORED = 1  # the property of every FST in a file


class FstProperty(IntEnum):
    """A fact about an FST: the bit that says it holds. The next bit says that it does not."""

    ACCEPTOR = 16
    INPUT_DETERMINISTIC = 18
    OUTPUT_DETERMINISTIC = 20
    EPSILONS = 22
    INPUT_EPSILONS = 24
    OUTPUT_EPSILONS = 26
    INPUT_SORTED = 28
    OUTPUT_SORTED = 30
    WEIGHTED = 32
    CYCLIC = 34
    CYCLIC_AT_START = 36
    TOPOLOGICALLY_SORTED = 38
    ACCESSIBLE = 40
    COACCESSIBLE = 42
    ONE_PATH = 44
    WEIGHTED_CYCLES = 46

    @staticmethod
    def bits(facts: Mapping[FstProperty, object]) -> int:
        """A header's properties. A fact that is left out counts as unknown."""
        known = sum(1 << (bit if holds else bit + 1) for bit, holds in facts.items())
        return known | _STATES_ARE_STORED


class Header(NamedTuple):
    fst_type: str  # how the states are stored: "vector", "const", "ngram"...
    arc_type: str  # what a weight is: "standard", "lattice4", "compactlattice44"
    properties: int  # see FstProperty
    start: int  # -1 in an empty FST
    num_states: int  # -1 in a vector FST that was written to a pipe; it ends with the file
    num_arcs: int  # not all types fill it in
    version: int = 2
    is_aligned: bool = False  # whether its arrays start at multiples of 16 bytes
    output_symbols: Symbols | None = None


def read_header(reader: Reader) -> Header:
    """The header and the symbol tables after it."""
    if reader.peek(len(MAGIC)) != MAGIC:
        raise unexpected(reader, _WHAT)
    reader.skip(len(MAGIC))
    fst_type, arc_type = _read_name(reader), _read_name(reader)
    version, flags, properties, start, num_states, num_arcs = _FIELDS.unpack(
        reader.take(_FIELDS.size, _WHAT)
    )
    if not -1 <= num_states < 2**31:
        raise reader.error(f"the FST has {num_states} states; the file is damaged")
    if flags & _HAS_INPUT_SYMBOLS:
        read_binary_symbols(reader)
    symbols = read_binary_symbols(reader) if flags & _HAS_OUTPUT_SYMBOLS else None
    is_aligned = bool(flags & _IS_ALIGNED)
    return Header(
        fst_type, arc_type, properties, start, num_states, num_arcs, version, is_aligned, symbols
    )


def write_header(writer: Writer, header: Header) -> None:
    writer.bytes(MAGIC)
    for name in (header.fst_type, header.arc_type):
        writer.bytes(struct.pack("<i", len(name)) + name.encode())
    flags = _IS_ALIGNED if header.is_aligned else 0
    flags |= _HAS_OUTPUT_SYMBOLS if header.output_symbols else 0
    sizes = header.start, header.num_states, header.num_arcs
    writer.bytes(_FIELDS.pack(header.version, flags, header.properties, *sizes))
    if header.output_symbols:
        write_binary_symbols(writer, header.output_symbols)


def _read_name(reader: Reader) -> str:
    size = int.from_bytes(reader.take(4, _WHAT), "little")
    if size > _MAX_NAME_BYTES:
        raise reader.error("the FST's header is damaged")
    return reader.take(size, _WHAT).decode(errors="replace")
