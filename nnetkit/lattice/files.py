"""Kaldi's lattice files, as holders for tables. Each reads both kinds, in text or binary."""

from __future__ import annotations

import math

from nnetkit.base.errors import quoted
from nnetkit.fst.header import MAGIC, Header, read_header, write_header
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.matrices import unexpected
from nnetkit.io.tokens import Reader, Writer
from nnetkit.lattice._native import NativeLattice, load, read_binary, read_text
from nnetkit.lattice.lattice import CompactLattice, Lattice

# For each of Kaldi's arc types: whether it is compact, and whether its costs are doubles.
_ARC_TYPES = {
    "lattice4": (False, False),
    "lattice8": (False, True),
    "compactlattice44": (True, False),
    "compactlattice84": (True, True),
}
_EXPANDED_AND_MUTABLE = 3  # OpenFst's properties of any vector FST; it works out the others


def _read_binary(reader: Reader) -> tuple[NativeLattice, bool]:
    header = read_header(reader)
    if header.fst_type != "vector" or header.arc_type not in _ARC_TYPES:
        raise reader.error(
            f"expected a lattice, found an FST of type {quoted(header.fst_type)} with "
            f"{quoted(header.arc_type)} arcs"
        )
    size, start = header.num_states, header.start
    if size < 0 or not -1 <= start < size:
        raise reader.error(f"the lattice has {size} states and starts at {start}; it is damaged")
    is_compact, has_doubles = _ARC_TYPES[header.arc_type]
    native = read_binary(reader, size, max(start, 0), is_compact, has_doubles)
    return NativeLattice() if start == -1 else native, is_compact


def _read_text(reader: Reader) -> tuple[NativeLattice, bool]:
    while reader.peek(1) in (b" ", b"\t", b"\r"):
        reader.skip(1)
    if not reader.peek(1):
        raise reader.ended("a lattice")
    if reader.peek(1) != b"\n":
        reader.header()
        raise unexpected(reader, "a lattice")
    reader.skip(1)
    native, is_compact, has_empty_line = read_text(reader)
    if not has_empty_line:  # a file that someone typed may lack it, but will have a whole path
        native.prune(math.inf)
        if not native.num_states:
            raise reader.ended("a lattice")
    return native, is_compact


def _read(reader: Reader, *, compact: bool, sort: bool) -> NativeLattice:
    reader.binary = reader.peek(1) == MAGIC[:1]  # a lattice has no binary mark of Kaldi's
    native, is_compact = _read_binary(reader) if reader.binary else _read_text(reader)
    if compact and not is_compact:
        native.join_runs()
    elif is_compact and not compact:
        native.split_into_frames()
    if sort:
        native.sort_states()
    return native


def _write(writer: Writer, lattice: Lattice | CompactLattice) -> None:
    native, is_compact = load(lattice), isinstance(lattice, CompactLattice)
    if not writer.binary:
        return writer.bytes(native.as_text(is_compact))
    arc_type = "compactlattice44" if is_compact else "lattice4"
    size = native.num_states
    write_header(writer, Header("vector", arc_type, _EXPANDED_AND_MUTABLE, -(size == 0), size, 0))
    writer.bytes(native.as_binary(is_compact))


def _state_level_holder(sort: bool) -> ObjectHolder[Lattice]:
    def read(reader: Reader) -> Lattice:
        return _read(reader, compact=False, sort=sort).as_state_level()

    return ObjectHolder(read, _write, marked=False)


def _compact_holder(sort: bool) -> ObjectHolder[CompactLattice]:
    def read(reader: Reader) -> CompactLattice:
        return _read(reader, compact=True, sort=sort).as_compact()

    return ObjectHolder(read, _write, marked=False)


# Any of them writes a lattice as the kind that it is.
LATTICE = _state_level_holder(sort=True)
COMPACT_LATTICE = _compact_holder(sort=True)
# For tools that copy: these keep the file's state numbers, so an arc may lead to a lower one.
UNSORTED_LATTICE = _state_level_holder(sort=False)
UNSORTED_COMPACT_LATTICE = _compact_holder(sort=False)
