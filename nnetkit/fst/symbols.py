"""Symbol tables, which name the numbers on an FST's arcs."""

from __future__ import annotations

import struct
from collections.abc import Callable, ItemsView, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.fst.records import RecordLayout, Records, read_records
from nnetkit.io.files import input_name
from nnetkit.io.text import encode_text, read_lines
from nnetkit.io.tokens import Reader, Writer

_MAGIC = 2125658996
_ENTRY = RecordLayout(head=4, counter=4, item=1, tail=8)  # the name's length, the name, its number


class Symbols(NamedTuple):
    names: Mapping[int, str]
    source: str

    def look_up(self, numbers: Sequence[int]) -> list[str]:
        try:
            return [self.names[number] for number in numbers]
        except KeyError as error:
            raise NnetkitError(
                f"{self.source} has no word {error}; is it the table that the graph was made with?"
            ) from None

    def finder(self) -> Callable[[str], int | None]:
        """A function from a name to its number. Keep it, as it holds an index."""
        if isinstance(self.names, _StoredNames):
            return self.names.number_of
        return {name: number for number, name in self.names.items()}.get


def read_symbols(rxfilename: str, allow_commands: bool = True) -> Symbols:
    """A table of `symbol number` lines, such as words.txt."""
    source, names = input_name(rxfilename), {}
    for position, line in enumerate(read_lines(rxfilename, allow_commands, keep_bytes=True), 1):
        # Not `split()`: a word may hold a no-break space.
        fields = [field for field in line.replace("\t", " ").split(" ") if field]
        if len(fields) == 2 and fields[1].isdecimal() and len(fields[1]) < 20:
            names[int(fields[1])] = fields[0]
        elif fields:
            raise NnetkitError(
                f"{source}, line {position}: expected a symbol and its number, found {quoted(line)}"
            )
    return Symbols(names, source)


def read_binary_symbols(reader: Reader) -> Symbols:
    """A table inside an FST's file."""
    what = "the FST's symbol table"
    magic, name_size = struct.unpack("<iI", reader.take(8, what))
    if magic != _MAGIC:
        raise reader.error(f"{what} is damaged")
    reader.take(name_size, what)
    _, count = struct.unpack("<qQ", reader.take(16, what))
    return Symbols(
        _StoredNames(read_records(reader, min(count, 2**62), _ENTRY, what)), reader.source
    )


def write_binary_symbols(writer: Writer, table: Symbols) -> None:
    title, next_number = encode_text(table.source), max(table.names, default=0) + 1
    parts = [struct.pack("<iI", _MAGIC, len(title)), title]
    parts.append(struct.pack("<qQ", next_number, len(table.names)))
    for number, name in table.names.items():
        text = encode_text(name)
        parts.append(struct.pack(f"<I{len(text)}sq", len(text), text, number))
    writer.bytes(b"".join(parts))


class _StoredNames(Mapping[int, str]):
    """Decodes a name when it is asked for: a dict of half a million words takes long to make."""

    def __init__(self, entries: Records) -> None:
        self._entries = entries

    @cached_property
    def _index(self) -> tuple[IntArray, IntArray]:
        """The numbers in order, and the entry that holds each."""
        numbers = self._entries.values_at(self._entries.bounds[1:] - _ENTRY.tail, "<i8")
        order = numbers.argsort(kind="stable")
        return numbers[order], order

    def __getitem__(self, number: int) -> str:
        numbers, entries = self._index
        position = int(numbers.searchsorted(number))
        if position == len(numbers) or numbers[position] != number:
            raise KeyError(number)
        return self._name(entries[position]).decode("utf-8", "surrogateescape")

    def _name(self, entry: int) -> bytes:
        start, end = self._entries.bounds[entry:][:2]
        return self._entries.data[start + _ENTRY.head : end - _ENTRY.tail].tobytes()

    @cached_property
    def _by_prefix(self) -> tuple[NDArray[np.uint64], IntArray]:
        """The first 8 bytes of each name as a number, in order, and the entry that holds each."""
        bounds = self._entries.bounds
        lengths = np.diff(bounds) - _ENTRY.head - _ENTRY.tail
        masks = np.array([256**length - 1 for length in range(9)], np.uint64)
        prefixes = self._entries.values_at(bounds[:-1] + _ENTRY.head, "<u8")
        prefixes &= masks[lengths.clip(max=8)]
        order = prefixes.argsort()
        return prefixes[order], order

    def number_of(self, name: str) -> int | None:
        wanted, (prefixes, entries) = encode_text(name), self._by_prefix
        prefix = np.uint64(int.from_bytes(wanted[:8], "little"))
        alike = entries[prefixes.searchsorted(prefix) : prefixes.searchsorted(prefix, "right")]
        bounds = self._entries.bounds
        size = _ENTRY.head + len(wanted) + _ENTRY.tail
        for entry in alike[bounds[alike + 1] - bounds[alike] == size]:
            if self._name(entry) == wanted:
                return int(self._entries.values_at(bounds[[entry + 1]] - _ENTRY.tail, "<i8")[0])
        return None

    def items(self) -> ItemsView[int, str]:
        """Far faster than asking for each."""
        data, bounds, (numbers, entries) = (
            self._entries.data.tobytes(),
            self._entries.bounds,
            self._index,
        )
        starts, ends = bounds[entries] + _ENTRY.head, bounds[entries + 1] - _ENTRY.tail
        spans = zip(starts.tolist(), ends.tolist())
        names = (data[start:end].decode("utf-8", "surrogateescape") for start, end in spans)
        return dict(zip(numbers.tolist(), names)).items()

    def __iter__(self) -> Iterator[int]:
        return iter(self._index[0].tolist())

    def __len__(self) -> int:
        return len(self._entries.bounds) - 1
