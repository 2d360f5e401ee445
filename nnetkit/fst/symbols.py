"""Symbol tables, which name the numbers on an FST's arcs."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.files import input_name
from nnetkit.io.text import read_lines
from nnetkit.io.tokens import Reader


class Symbols(NamedTuple):
    names: dict[int, str]
    source: str

    def look_up(self, numbers: Sequence[int]) -> list[str]:
        try:
            return [self.names[number] for number in numbers]
        except KeyError as error:
            raise NnetkitError(
                f"{self.source} has no word {error}; is it the table that the graph was made with?"
            ) from None


def read_symbols(rxfilename: str, allow_commands: bool = True) -> Symbols:
    """A table of `symbol number` lines, such as words.txt."""
    source, names = input_name(rxfilename), {}
    for position, line in enumerate(read_lines(rxfilename, allow_commands), 1):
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

    def read_name() -> str:
        size = int.from_bytes(reader.take(4), "little")
        return reader.take(size).decode("utf-8", "surrogateescape")

    reader.take(4)
    read_name()
    _, count = struct.unpack("<qq", reader.take(16))
    pairs = ((read_name(), int.from_bytes(reader.take(8), "little")) for _ in range(count))
    return Symbols({number: name for name, number in pairs}, reader.source)
