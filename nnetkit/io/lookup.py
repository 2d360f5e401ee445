"""Finds keys in an archive, which can only be read forwards."""

from __future__ import annotations

import heapq
from typing import Any, Generic, Protocol, TypeVar

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.scripts import ValueLoader
from nnetkit.io.specifiers import ReadSpecifier
from nnetkit.io.text import encode_text

T = TypeVar("T")


class ArchiveReader(Protocol):
    name: str
    specifier: ReadSpecifier
    offset: int | None

    def __next__(self) -> tuple[str, Any]: ...


class ArchiveLookup(Generic[T]):
    """Reads on until a key turns up. Of a regular file it remembers offsets, not values."""

    def __init__(self, reader: ArchiveReader, loader: ValueLoader[T] | None) -> None:
        self._reader, self._loader = reader, loader
        self._passed: dict[str, Any] = {}
        self._in_order: list[tuple[bytes, str]] = []  # under 'cs', a heap of the passed keys
        self._last_read = self._last_asked = b""

    def find(self, key: str) -> list[T]:
        specifier, name = self._reader.specifier, self._reader.name
        wanted = encode_text(key)
        if specifier.called_sorted and wanted < self._last_asked:
            raise NnetkitError(
                f"{name} has the option 'cs', but {quoted(key)} is asked for after a later key; "
                "sort the other input with LC_ALL=C, or remove 'cs'"
            )
        self._last_asked = wanted
        while self._in_order and self._in_order[0][0] < wanted:
            self.forget(heapq.heappop(self._in_order)[1])
        if key in self._passed:
            kept = self._passed[key]
            return [self._loader.read_at(specifier.filename, kept) if self._loader else kept]
        while not (specifier.sorted and self._last_read > wanted):
            entry = next(self._reader, None)
            if entry is None:
                break
            self._check_order(entry[0])
            if not specifier.called_sorted or self._last_read >= wanted:
                if self._reader.offset is None:
                    self._loader = None
                self._passed[entry[0]] = self._reader.offset if self._loader else entry[1]
                if specifier.called_sorted:
                    heapq.heappush(self._in_order, (self._last_read, entry[0]))
            if entry[0] == key:
                return [entry[1]]
        return []

    def _check_order(self, key: str) -> None:
        name, previous = self._reader.name, self._last_read
        self._last_read = encode_text(key)
        if key in self._passed or self._last_read == previous:
            raise NnetkitError(f"{name} has the key {quoted(key)} twice, so it cannot be looked up")
        if self._reader.specifier.sorted and self._last_read < previous:
            raise NnetkitError(
                f"{name} has the option 's', but {quoted(key)} comes after a later key; "
                "sort it with LC_ALL=C, or remove 's'"
            )

    def forget(self, key: str) -> None:
        self._passed.pop(key, None)
