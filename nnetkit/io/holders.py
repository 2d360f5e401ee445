"""Holders say how the values of a table are read and written."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io import _small_values
from nnetkit.io.compressed import CompressedMatrix
from nnetkit.io.matrices import (
    read_compressed,
    read_matrix,
    read_vector,
    unexpected,
    write_compressed,
)
from nnetkit.io.numbers import format_ints, parse_ints, shown
from nnetkit.io.text import encode_text
from nnetkit.io.tokens import Reader, Writer, as_int32

T = TypeVar("T")

Posterior = list[list[tuple[int, float]]]  # for each frame, its (label, weight) pairs

# In binary, each number follows a byte that gives its size, 4.
_SIZED_INT = np.dtype([("size", "u1"), ("value", "<i4")])
_SIZED_PAIR = struct.Struct("<BiBf")


class ObjectHolder(Generic[T]):
    """A pair of functions, `read(reader)` and `write(writer, value)`.

    The table deals with the binary mark before each value, unless `marked` is false.
    `read_file` replaces `read` where the value has a file or a pipe to itself.
    Each value is flushed into a pipe, unless `awaited` says that no reader waits for a single one.
    """

    def __init__(
        self,
        read: Callable[[Reader], T],
        write: Callable[[Writer, Any], None],
        *,
        marked: bool = True,
        has_ranges: bool = False,
        awaited: bool = True,
        read_file: Callable[[Reader], T] | None = None,
    ) -> None:
        self.read, self.write = read, write
        self.marked, self.has_ranges, self.awaited = marked, has_ranges, awaited
        self.read_file = read_file or read


def _rest_of_line(reader: Reader) -> bytes:
    return reader.until(b"\n")[0]


def _read_undecoded(reader: Reader) -> Any:
    if not reader.binary or reader.peek(2) != b"CM":
        return reader.matrix()
    return read_compressed(reader)


def _write_matrix(writer: Writer, value: Any) -> None:
    if writer.binary and (data := _small_values.floats_as_bytes(value, 2)):
        return writer.bytes(data)
    if isinstance(value, CompressedMatrix):
        return write_compressed(writer.bytes, writer.binary, value)
    writer.matrix(value)


def _scalar(read: Callable[[Reader], T], write: Callable[[Writer, Any], None]) -> ObjectHolder[T]:
    def read_line(reader: Reader) -> T:
        value = read(reader)
        if not reader.binary and (rest := _rest_of_line(reader).strip()):
            raise reader.error(f"expected one value on the line, found also {shown(rest)}")
        return value

    def write_line(writer: Writer, value: T) -> None:
        write(writer, value)
        writer.newline()

    return ObjectHolder(read_line, write_line)


def _write_int(writer: Writer, value: Any) -> None:
    if not hasattr(value, "__index__"):  # text would drop its fraction
        raise NnetkitError(f"expected an integer, found {quoted(str(value))}")
    writer.int(value)


def _read_int_vector(reader: Reader) -> NDArray[np.int32]:
    if not reader.binary:
        return parse_ints(reader, _rest_of_line(reader))
    if (values := reader.parsed(_small_values.read_int_vector)) is not None:
        return values
    what = "an integer vector"
    if reader.peek(1) != b"\4":
        raise unexpected(reader, what)
    items = reader.array(_SIZED_INT, reader.count(what), what)
    if (items["size"] != 4).any():
        raise reader.error(f"expected {what}, found other data")
    return np.array(items["value"], np.int32)


def _is_int32(value: object) -> bool:
    return type(value) is int and -(2**31) <= value < 2**31


def _write_int_vector(writer: Writer, values: ArrayLike) -> None:
    if writer.binary and (data := _small_values.int_vector_as_bytes(values)):
        return writer.bytes(data)
    if not writer.binary and type(values) is list and all(map(_is_int32, values)):
        return writer.bytes(b"%d " * len(values) % tuple(values) + b"\n")  # a decoder's few words
    array = as_int32(values).ravel()
    if not writer.binary:
        return writer.bytes(format_ints(array) + b"\n")
    items = np.empty(array.size, _SIZED_INT)
    items["size"], items["value"] = 4, array
    writer.int(array.size)
    writer.bytes(items.tobytes())


def _read_binary_frame(reader: Reader) -> list[tuple[int, float]]:
    data = reader.take(reader.count("a posterior") * _SIZED_PAIR.size, "a posterior")
    if data[::5].strip(b"\4"):  # every fifth byte is a size
        raise reader.error("expected a posterior, found other data, such as an alignment")
    return [(label, weight) for _, label, _, weight in _SIZED_PAIR.iter_unpack(data)]


def _read_text_frame(reader: Reader, text: bytes) -> list[tuple[int, float]]:
    before, bracket, inside = text.partition(b"[")
    words = inside.split()
    try:
        if before.strip() or not bracket or len(words) % 2:
            raise ValueError
        weights = [float(word) for word in words[1::2]]
    except ValueError:
        raise reader.error(f"expected '[ label weight ... ]', found {shown(text)}") from None
    with np.errstate(over="ignore"):
        weights = np.array(weights, np.float32).tolist()
    return list(zip(parse_ints(reader, b" ".join(words[::2])).tolist(), weights))


def _read_posterior(reader: Reader) -> Posterior:
    if reader.binary:
        if reader.peek(1) != b"\4":
            raise unexpected(reader, "a posterior")
        return [_read_binary_frame(reader) for _ in range(reader.count("a posterior"))]
    *frames, rest = _rest_of_line(reader).split(b"]")
    if rest.strip():
        raise reader.error(f"expected '[ label weight ... ]', found {shown(rest.strip())}")
    return [_read_text_frame(reader, text) for text in frames]


def _write_posterior(writer: Writer, posterior: Posterior) -> None:
    if writer.binary:
        writer.int(len(posterior))
    for frame in posterior:
        if writer.binary:
            writer.int(len(frame))
        else:
            writer.token("[")
        for label, weight in frame:
            writer.int(label)
            writer.float(weight)
        if not writer.binary:
            writer.token("]")
    writer.newline()


def _read_tokens(reader: Reader) -> list[str]:
    if reader.peek(1) == b"\0":
        reader.header()
        raise unexpected(reader, "words")
    return [word.decode("utf-8", "surrogateescape") for word in _rest_of_line(reader).split()]


def _write_tokens(writer: Writer, tokens: list[str]) -> None:
    if isinstance(tokens, str):  # it would be written letter by letter
        raise NnetkitError(f"expected a list of words, found the string {quoted(tokens)}")
    writer.token(*tokens)
    writer.bytes(b"\n")


def _read_token(reader: Reader) -> str:
    tokens = _read_tokens(reader)
    if len(tokens) != 1:
        raise reader.error(f"expected one word after the key, found {len(tokens)}")
    return tokens[0]


def _write_token(writer: Writer, token: str) -> None:
    word = encode_text(token)
    if word.split() != [word]:
        writer.token(token)  # refuses it
    writer.bytes(word + b"\n")


# The matrix holders also write a CompressedMatrix. STORED_ ones keep a file's own precision.
MATRIX: ObjectHolder[FloatArray] = ObjectHolder(read_matrix, _write_matrix, has_ranges=True)
DOUBLE_MATRIX: ObjectHolder[FloatArray] = ObjectHolder(
    lambda reader: reader.matrix(np.float64), _write_matrix, has_ranges=True
)
STORED_MATRIX: ObjectHolder[FloatArray] = ObjectHolder(
    lambda reader: reader.matrix(None), _write_matrix, has_ranges=True
)
# Gives a CompressedMatrix where the file has one.
UNDECODED_MATRIX = ObjectHolder(_read_undecoded, _write_matrix, has_ranges=True)
VECTOR: ObjectHolder[FloatArray] = ObjectHolder(read_vector, Writer.vector, has_ranges=True)
STORED_VECTOR: ObjectHolder[FloatArray] = ObjectHolder(
    lambda reader: reader.vector(None), Writer.vector, has_ranges=True
)
INT = _scalar(Reader.int, _write_int)
FLOAT = _scalar(Reader.float, Writer.float)
DOUBLE = _scalar(Reader.double, Writer.double)
INT_VECTOR = ObjectHolder(_read_int_vector, _write_int_vector)
POSTERIOR = ObjectHolder(_read_posterior, _write_posterior)
TOKEN = ObjectHolder(_read_token, _write_token, marked=False)
TOKEN_VECTOR = ObjectHolder(_read_tokens, _write_tokens, marked=False)
