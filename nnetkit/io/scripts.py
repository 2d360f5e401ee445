"""Script (scp) files: each line has a key and the place of its value."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO, Generic, NamedTuple, TypeVar

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.buffer import MAX_WORD_BYTES
from nnetkit.io.files import input_name, open_input, split_offset
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.ranges import select_range, split_range
from nnetkit.io.text import stream_lines
from nnetkit.io.tokens import Reader

T = TypeVar("T")

_LINE = re.compile(r"(\S+)\s*(.*)", re.ASCII)


class ScriptLine(NamedTuple):
    key: str
    location: str
    number: int


class _OpenArchive(NamedTuple):
    path: str
    reader: Reader
    size: int


def script_lines(stream: BinaryIO, name: str) -> Iterator[ScriptLine]:
    for number, line in enumerate(stream_lines(stream, name, keep_bytes=True), 1):
        match = _LINE.match(line.strip(" \t\f\v"))
        if match is None:
            continue
        key, location = match.groups()
        if len(key) > MAX_WORD_BYTES:
            problem = f"the key {quoted(key)} is longer than {MAX_WORD_BYTES} bytes"
        elif not location:
            problem = f"expected a key and a file name, found only {quoted(key)}"
        elif location == "[" or location.startswith("[ "):
            problem = "this is a text archive, not a script; read it with 'ark:'"
        else:
            yield ScriptLine(key, location, number)
            continue
        raise NnetkitError(f"{name}, line {number}: {problem}")


def script_index(rxfilename: str, allow_commands: bool) -> dict[str, ScriptLine]:
    name = input_name(rxfilename)
    index: dict[str, ScriptLine] = {}
    with open_input(rxfilename, allow_commands) as stream:
        for line in script_lines(stream, name):
            first = index.setdefault(line.key, line)
            if first is not line:
                raise NnetkitError(
                    f"{name}, line {line.number}: the key {quoted(line.key)} is also on "
                    f"line {first.number}; keys that are looked up must be unique"
                )
    return index


class ValueLoader(Generic[T]):
    """Reads values from their places, and keeps the last archive open for the next one."""

    def __init__(self, holder: ObjectHolder[T], script_name: str, allow_commands: bool) -> None:
        self._holder, self._script_name, self._allow_commands = holder, script_name, allow_commands
        self._open_archive = ExitStack()
        self._archive: _OpenArchive | None = None
        self._whole_name: str | None = None  # consecutive ranges are often of the same matrix
        self._whole: Any = None

    def close(self) -> None:
        self._archive = None
        self._open_archive.close()

    def load(self, line: ScriptLine) -> T:
        try:
            rxfilename, range_text = split_range(line.location)
            if range_text is None:
                return self._read(rxfilename)
            if not self._holder.has_ranges:
                raise NnetkitError("only matrices and vectors can have a range")
            if rxfilename != self._whole_name:
                whole: Any = self._read(rxfilename)
                self._whole = whole.to_dense() if hasattr(whole, "to_dense") else whole
                self._whole_name = rxfilename
            part: Any = select_range(self._whole, range_text, line.key)
            return part
        except NnetkitError as error:
            place = f"{self._script_name}, line {line.number}, key {quoted(line.key)}"
            raise NnetkitError(f"{place}: {error}") from None

    def _read(self, rxfilename: str) -> T:
        path, offset = split_offset(rxfilename)
        if offset is not None:
            return self.read_at(path, offset)
        return read_value(rxfilename, self._holder, self._allow_commands)

    def read_at(self, path: str, offset: int) -> T:
        if self._archive is None or self._archive.path != path or offset >= self._archive.size:
            self.close()
            # Opening it at the offset reports one that lies past the end.
            stream = self._open_archive.enter_context(open_input(f"{path}:{offset}", False))
            if not stream.seekable():
                raise NnetkitError(f"cannot read {input_name(path)} at an offset: it is no file")
            stream.seek(0)
            size = os.fstat(stream.fileno()).st_size
            self._archive = _OpenArchive(path, Reader(stream, False, input_name(path)), size)
        reader = self._archive.reader
        reader.seek(offset)
        if self._holder.marked:
            reader.header()
        return self._holder.read(reader)


def read_value(rxfilename: str, holder: ObjectHolder[T], allow_commands: bool = True) -> T:
    """One value that is not in a table."""
    with open_input(rxfilename, allow_commands) as stream:
        reader = Reader(stream, False, input_name(rxfilename))
        if holder.marked:
            reader.header()
        _, offset = split_offset(rxfilename)
        return holder.read(reader) if offset else holder.read_file(reader)
