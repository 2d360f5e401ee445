"""Kaldi's object files: tokens, numbers, vectors and matrices, in text or binary."""

from __future__ import annotations

import builtins as py  # the methods below are named after the built-in types
import codecs
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io import matrices
from nnetkit.io.buffer import MAX_WORD_BYTES, InputBuffer
from nnetkit.io.files import input_name, open_input, open_output
from nnetkit.io.numbers import format_ints, parse_ints, shown
from nnetkit.io.text import encode_text

BINARY_HEADER = b"\0B"

# A binary number follows a byte that gives its size.
_INT, _FLOAT, _DOUBLE = struct.Struct("<Bi"), struct.Struct("<Bf"), struct.Struct("<Bd")
_INTEGER = re.compile(rb"[+-]?[0-9]{1,10}(?![0-9.])")
_NUMBER = re.compile(rb"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?|nan)", re.I)
_FLOAT_OVERFLOW = 2.0**128 - 2.0**103  # from here on, the nearest 32-bit float is infinity


def as_float32(value: float) -> float:
    """The nearest 32-bit float."""
    if abs(value) >= _FLOAT_OVERFLOW:
        return math.copysign(math.inf, value)
    rounded: float = _FLOAT.unpack(_FLOAT.pack(4, value))[1]
    return rounded


def as_int32(values: ArrayLike) -> NDArray[np.int32]:
    array = np.asarray(values)
    if array.dtype != np.int32 and array.size:
        if array.dtype.kind not in "iub":
            raise NnetkitError(f"cannot write values of type {array.dtype} as integers")
        if array.min() < -(2**31) or array.max() >= 2**31:
            raise NnetkitError("cannot write an integer that needs more than 32 bits")
    return np.ascontiguousarray(array, np.int32)


class Reader(InputBuffer):
    """Reads the parts of an object. Errors name the file and the byte or line."""

    def header(self) -> None:
        """Consume the mark of a binary object if it is there, and set `binary`."""
        if self._data.startswith(BINARY_HEADER, self._at):
            self.binary, self._at = True, self._at + 2
            return
        first = self.peek(1)
        self.binary = first == b"\0" and self.peek(2) == BINARY_HEADER
        if self.binary:
            self._at += 2
        elif first == b"\xef" and self.peek(3) == codecs.BOM_UTF8:
            self._at += 3

    def peek_token(self) -> str:
        """The next token, or '' at the end. In binary mode it may be the bytes of a value."""
        if self.binary:  # white space may be part of a value, so it has to stay
            first = self.peek(1)
            if first <= b" ":
                return first.decode()
        return self.peek_word().decode("utf-8", "surrogateescape")

    def token(self) -> str:
        word = self.peek_word()
        if not word:
            raise self.ended("a token")
        if len(word) > MAX_WORD_BYTES:
            raise self.error(f"token {shown(word)} is longer than {MAX_WORD_BYTES} bytes")
        self._at = min(self._at + len(word) + 1, len(self._data))
        return word.decode("utf-8", "surrogateescape")

    def accept(self, token: str) -> py.bool:
        """Consume the next token if it is this one."""
        if self.peek_token() != token:
            return False
        self.token()
        return True

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            wanted = encode_text(token)
            if self._data.startswith(wanted + b" ", self._at):  # as in every binary file
                self._at += len(wanted) + 1
                continue
            word = self.peek_word()
            if word != wanted:
                if wanted.startswith(word) and len(self.peek(len(wanted))) == len(word):
                    raise self.ended(f"the token {token}")
                raise self.error(f"expected {token}, found {shown(word)}")
            self._at = min(self._at + len(word) + 1, len(self._data))

    def _text_number(self, pattern: re.Pattern[py.bytes], what: str) -> py.bytes:
        word = self.peek_word()
        match = pattern.match(word)
        if match is None:
            raise self.error(f"expected {what}, found {shown(word)}") if word else self.ended(what)
        self._at += match.end()
        return match.group()

    def int(self) -> py.int:
        if not self.binary:
            value = int(self._text_number(_INTEGER, "an integer"))
            if not -(2**31) <= value < 2**31:
                raise self.error(f"the integer {value} needs more than 32 bits")
            return value
        if self.peek(1) != b"\4":
            raise matrices.unexpected(self, "an integer")
        value = _INT.unpack(self.take(5, "an integer"))[1]
        return value

    def count(self, what: str = "a list") -> py.int:
        """An integer that is a size. Do not allocate by it before the items are read."""
        value = self.int()
        if value < 0:
            raise self.error(f"{what} has a negative size, {value}; the file is damaged")
        return value

    def double(self) -> py.float:
        if not self.binary:
            return float(self._text_number(_NUMBER, "a number"))
        layout = {b"\4": _FLOAT, b"\10": _DOUBLE}.get(self.peek(1))
        if layout is None:
            raise matrices.unexpected(self, "a number")
        value: float = layout.unpack(self.take(layout.size, "a number"))[1]
        return value

    def float(self) -> py.float:
        return as_float32(self.double())

    def bool(self) -> py.bool:
        letter = self.peek(1) if self.binary else self.skip_space()
        if letter not in (b"T", b"F"):
            raise matrices.unexpected(self, "T or F")
        self._at += 1
        return letter == b"T"

    def int_vector(self) -> NDArray[np.int32]:
        if self.binary:
            return self.array(np.int32, self.count(), "a list of integers")
        return parse_ints(self, matrices.bracketed(self, "a list of integers"))

    def int_pair_vector(self) -> NDArray[np.int32]:
        """An array with two columns."""
        what = "a list of integer pairs"
        if self.binary:
            return self.array(np.int32, 2 * self.count(), what).reshape(-1, 2)
        text = matrices.bracketed(self, what)
        values = parse_ints(self, text.replace(b",", b" "))
        if values.size != 2 * text.count(b","):
            raise self.error(f"expected {what} such as [ 1,2 3,4 ], found {shown(text)}")
        return values.reshape(-1, 2)

    def vector(self, dtype: DTypeLike | None = np.float32) -> FloatArray:
        return matrices.read_vector(self, dtype)

    def matrix(self, dtype: DTypeLike | None = np.float32) -> FloatArray:
        return matrices.read_matrix(self, dtype)

    def packed_matrix(self, dtype: DTypeLike = np.float32) -> FloatArray:
        """A symmetric matrix, as a full square array."""
        return matrices.read_packed_matrix(self, dtype)

    def line(self) -> str:
        """The rest of the line, without its ending. At the end of the file it is an error."""
        text, complete = self.until(b"\n")
        if not text and not complete:
            raise self.ended("a line of text")
        return text.removesuffix(b"\r").decode("utf-8", "surrogateescape")

    def bytes(self, count: py.int) -> py.bytes:
        return self.take(count)


class Writer:
    """Writes the parts of an object, byte for byte as Kaldi does."""

    def __init__(self, stream: BinaryIO, binary: py.bool) -> None:
        self.binary = binary
        self._write: matrices.Write = stream.write

    @classmethod
    def into_list(cls, parts: list[Any], binary: py.bool) -> Writer:
        """It appends what it would write. Large arrays are not copied."""
        self = cls.__new__(cls)
        self.binary, self._write = binary, parts.append
        return self

    def header(self) -> None:
        if self.binary:
            self._write(BINARY_HEADER)

    def token(self, *tokens: str) -> None:
        for token in tokens:
            word = encode_text(token)
            if word.split() != [word]:
                raise NnetkitError(f"cannot write {quoted(token)}: it is empty or has white space")
            self._write(word + b" ")

    def int(self, value: Any) -> None:
        if not -(2**31) <= value < 2**31:
            raise NnetkitError(f"cannot write the integer {value}: it needs more than 32 bits")
        self._write(_INT.pack(4, value) if self.binary else b"%d " % value)

    def float(self, value: Any) -> None:
        value = as_float32(float(value))
        self._write(_FLOAT.pack(4, value) if self.binary else b"%.7g " % value)

    def double(self, value: Any) -> None:
        self._write(_DOUBLE.pack(8, value) if self.binary else b"%.7g " % value)

    def bool(self, value: Any) -> None:
        self._write((b"T" if value else b"F") + (b"" if self.binary else b" "))

    def int_vector(self, values: ArrayLike) -> None:
        array = as_int32(values).ravel()
        if self.binary:
            self._write(_INT.pack(4, array.size) + array.tobytes())
        else:
            self._write(b"[ " + format_ints(array) + b"]\n")

    def int_pair_vector(self, values: ArrayLike) -> None:
        pairs = as_int32(values).reshape(-1, 2)
        if self.binary:
            self._write(_INT.pack(4, len(pairs)) + pairs.tobytes())
        else:
            self._write(b"[ " + b"%d,%d " * len(pairs) % tuple(pairs.ravel().tolist()) + b"]\n")

    def vector(self, values: ArrayLike) -> None:
        matrices.write_vector(self._write, self.binary, values)

    def matrix(self, values: ArrayLike) -> None:
        matrices.write_matrix(self._write, self.binary, values)

    def packed_matrix(self, values: ArrayLike) -> None:
        """The lower triangle of a square array."""
        matrices.write_packed_matrix(self._write, self.binary, values)

    def newline(self) -> None:
        """A line break, in text mode only."""
        if not self.binary:
            self._write(b"\n")

    def bytes(self, data: py.bytes | memoryview) -> None:
        self._write(data)


def refuse_converted_line_endings(reader: Reader) -> None:
    head = reader.peek(1 << 14) if reader.binary else b""
    if head.count(b"\n") == head.count(b"\r\n") > 1:
        raise NnetkitError(
            f"{reader.source}: the line endings of this binary model were converted to CRLF, which "
            "damaged it; copy it again in binary mode (in git, mark it -text in .gitattributes)"
        )


@contextmanager
def read_object(rxfilename: str, allow_commands: bool = True) -> Iterator[Reader]:
    with open_input(rxfilename, allow_commands) as stream:
        reader = Reader(stream, False, input_name(rxfilename))
        reader.header()
        yield reader


@contextmanager
def write_object(wxfilename: str, binary: bool, allow_commands: bool = True) -> Iterator[Writer]:
    with open_output(wxfilename, allow_commands) as stream:
        writer = Writer(stream, binary)
        writer.header()
        yield writer
