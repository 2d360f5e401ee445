"""A byte stream with look-ahead, that knows its place for error messages."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nnetkit.base.errors import NnetkitError

T = TypeVar("T")

MAX_WORD_BYTES = 4096
MAX_TEXT_BYTES = 1 << 31

_CHUNK_BYTES = 1 << 16
_MAPPED_BYTES = 1 << 16
_TRUSTED_BYTES = 1 << 25  # a larger array grows only as its data arrives
_WORD = re.compile(rb"\s*(\S*)")
_SPACE = re.compile(rb"\s*")


class InputBuffer:
    """Reads ahead, so nothing else may use the stream. It never waits for unneeded bytes."""

    mapping: Any = None  # if set, the whole file in memory, of which large arrays are views

    def __init__(self, stream: BinaryIO, binary: bool, source: str) -> None:
        self.binary = binary
        self.source = source
        self._stream: Any = stream
        self._read_some = getattr(stream, "read1", stream.read)
        self._data = b""  # read from the stream
        self._at = 0  # the first byte of `_data` that has not been consumed
        self._bytes_before = 0  # the offset of `_data` in the stream
        self._lines_before: int | None = 0  # None once lines can no longer be counted

    @property
    def offset(self) -> int:
        return self._bytes_before + self._at

    def error(self, message: str) -> NnetkitError:
        if self.binary or self._lines_before is None:
            return NnetkitError(f"{self.source}, byte {self.offset}: {message}")
        line = self._lines_before + self._data.count(b"\n", 0, max(self._at - 1, 0)) + 1
        return NnetkitError(f"{self.source}, line {line}: {message}")

    def ended(self, wanted: str) -> NnetkitError:
        if self.offset == 0 and not self._data:
            return NnetkitError(f"{self.source}: the file is empty; expected {wanted}")
        return self.error(f"unexpected end of file in {wanted}; the file was probably cut short")

    def seek(self, offset: int) -> None:
        if not 0 <= offset - self._bytes_before <= len(self._data):
            self._stream.seek(offset)
            self._data, self._bytes_before = b"", offset
        self._at = offset - self._bytes_before
        self._lines_before = None

    def _drop_consumed(self) -> None:
        if self._lines_before is not None and self._at:
            if self.binary:
                self._lines_before = None
            else:
                self._lines_before += self._data.count(b"\n", 0, self._at)
        self._bytes_before += self._at
        self._data, self._at = self._data[self._at :], 0

    def _fill(self, wanted: int = 0) -> bool:
        """Append what the stream has ready. False at its end."""
        more = self._read_some(min(max(wanted, _CHUNK_BYTES), _TRUSTED_BYTES))
        if more:
            self._drop_consumed()
            self._data += more
        return bool(more)

    def peek(self, count: int) -> bytes:
        """The next bytes, fewer only at the end of the file."""
        while (missing := count - len(self._data) + self._at) > 0 and self._fill(missing):
            pass
        return self._data[self._at : self._at + count]

    def ready(self, count: int) -> memoryview:
        """At least `count` of the next bytes unless the file ends, and all that are at hand."""
        if len(self._data) - self._at < count:
            self.peek(count)
        return memoryview(self._data)[self._at :]

    def parsed(self, parse: Callable[[bytes, int], tuple[T, int] | None]) -> T | None:
        """A shortcut for values that are wholly at hand; `parse` gives the value and its end."""
        found = parse(self._data, self._at)
        if found is None:
            return None
        value, self._at = found
        return value

    def skip(self, count: int) -> None:
        """Consume bytes that have been peeked at."""
        self._at += count

    def take(self, count: int, what: str = "the data") -> bytes:
        end = self._at + count
        if self._at <= end <= len(self._data):
            self._at, start = end, self._at
            return self._data[start:end]
        if count > _CHUNK_BYTES or count < 0:
            return self.array(np.uint8, count, what).tobytes()
        data = self.peek(count)
        if len(data) < count:
            raise self.ended(what)
        self._at += count
        return data

    def array(self, dtype: DTypeLike, count: int, what: str = "the data") -> NDArray[Any]:
        """`count` raw values, read straight into a new array."""
        if count < 0:
            raise self.error(f"{what} has a negative size, {count}; the file is damaged")
        size = count * np.dtype(dtype).itemsize
        if self.mapping and _MAPPED_BYTES <= size <= len(self.mapping) - self.offset:
            values = np.frombuffer(self.mapping, dtype, count, self.offset)
            self.seek(self.offset + size)
            return values
        if size < _CHUNK_BYTES:  # keeps the values after it at hand
            self.peek(size)
        if size <= len(self._data) - self._at:
            values = np.frombuffer(self._data, dtype, count, self._at).copy()
            self._at += size
            return values
        return self._large_array(size, what).view(dtype)

    def _large_array(self, size: int, what: str) -> NDArray[np.uint8]:
        """What is at hand, and then the rest without passing through the buffer."""
        done = len(self._data) - self._at
        raw = np.empty(max(done, min(size, _TRUSTED_BYTES)), np.uint8)
        raw.data[:done] = memoryview(self._data)[self._at :]
        start = self.offset
        self._data, self._at, self._lines_before = b"", 0, None
        while done < size:
            if done == raw.size:
                raw.resize(min(size, 4 * done), refcheck=False)
            got = self._stream.readinto(raw.data[done:])
            if not got:
                self._bytes_before = start + done
                raise self.ended(f"{what} ({done} of {size} bytes are there)")
            done += got
        self._bytes_before = start + size
        return raw

    def take_at_most(self, count: int | None = None) -> bytes:
        """Up to `count` bytes, or all that remain."""
        parts, missing = [], sys.maxsize if count is None else count
        while missing and (self._at < len(self._data) or self._fill(min(missing, 1 << 20))):
            parts.append(self._data[self._at : self._at + missing])
            self._at += len(parts[-1])
            missing -= len(parts[-1])
        return b"".join(parts)

    def skip_space(self) -> bytes:
        """Consume white space, and return the byte after it without consuming that."""
        while True:
            self._at = _SPACE.match(self._data, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._data) or not self._fill():
                return self._data[self._at : self._at + 1]

    def peek_word(self) -> bytes:
        """Consume white space and return the next word, cut after MAX_WORD_BYTES + 1."""
        while True:
            match: Any = _WORD.match(self._data, self._at)
            self._at, end = match.span(1)
            if end < len(self._data) or end - self._at > MAX_WORD_BYTES or not self._fill():
                return self._data[self._at : min(end, self._at + MAX_WORD_BYTES + 1)]

    def until(self, delimiter: bytes) -> tuple[bytes, bool]:
        """Consume through a one-byte delimiter: the bytes before it, and whether it came."""
        parts, size = [], 0
        while (end := self._data.find(delimiter, self._at)) < 0:
            parts.append(self._data[self._at :])
            size += len(parts[-1])
            self._at = len(self._data)
            if size > MAX_TEXT_BYTES or b"\0\0" in parts[-1]:
                raise self.error("expected text, found binary data or a value of over 2 GB")
            if not self._fill(1 << 18):
                return b"".join(parts), False
        parts.append(self._data[self._at : end])
        self._at = end + 1
        return b"".join(parts), True

    def skip_line_end(self) -> None:
        for byte in b"\r\n":
            if self.peek(1) == bytes([byte]):
                self._at += 1
