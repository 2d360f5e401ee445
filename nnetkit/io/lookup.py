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
    """Reads on until a key turns up, and remembers the entries that it passes.

    With a `loader`, which a regular file has, it remembers their offsets instead of their values.
    Keys are compared as bytes, which is the order of `LC_ALL=C sort`.
    """

    def __init__(self, reader: ArchiveReader, loader: ValueLoader[T] | None) -> None:
        self._reader, self._loader = reader, loader
        self._passed: dict[str, Any] = {}  # by key, an offset or a value
        self._passed_in_order: list[tuple[bytes, str]] = []  # a heap, kept under the option 'cs'
        self._last_read = self._last_asked = b""

    def find(self, key: str) -> T | None:
        specifier, wanted = self._reader.specifier, encode_text(key)
        if specifier.called_sorted:
            self._forget_before(key)
        if key in self._passed:
            kept = self._passed[key]
            return self._loader.read_at(specifier.filename, kept) if self._loader else kept
        while not (specifier.sorted and self._last_read > wanted):
            entry = next(self._reader, None)
            if entry is None:
                break
            next_key, value = entry
            self._check_order(next_key)
            if not specifier.called_sorted or self._last_read >= wanted:
                self._remember(next_key, value)
            if next_key == key:
                return value
        return None

    def forget(self, key: str) -> None:
        self._passed.pop(key, None)

    def _remember(self, key: str, value: T) -> None:
        if self._reader.offset is None:  # text that had to be converted, such as UTF-16
            self._loader = None
        self._passed[key] = self._reader.offset if self._loader else value
        if self._reader.specifier.called_sorted:
            heapq.heappush(self._passed_in_order, (encode_text(key), key))

    def _forget_before(self, key: str) -> None:
        """The option 'cs' promises that no earlier key will be asked for."""
        wanted = encode_text(key)
        if wanted < self._last_asked:
            raise NnetkitError(
                f"{self._reader.name} has the option 'cs', but {quoted(key)} is asked for after "
                "a later key; sort the other input with LC_ALL=C, or remove 'cs'"
            )
        self._last_asked = wanted
        while self._passed_in_order and self._passed_in_order[0][0] < wanted:
            _, earlier_key = heapq.heappop(self._passed_in_order)
            self.forget(earlier_key)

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
