"""Tagged fields, as Kaldi writes them."""

from __future__ import annotations

import struct

from nnetkit.io.tokens import Reader, Writer

_SIZE = struct.Struct("<bQ")  # a C++ size_t, after the byte that marks it as unsigned
_SIZE_MARK = -8


def read_int(reader: Reader, tag: str) -> int:
    reader.expect(tag)
    return reader.int()


def write_int(writer: Writer, tag: str, value: int) -> None:
    writer.token(tag)
    writer.int(value)


def read_bool(reader: Reader, tag: str) -> bool:
    reader.expect(tag)
    return reader.bool()


def write_bool(writer: Writer, tag: str, value: bool) -> None:
    writer.token(tag)
    writer.bool(value)


def read_list_start(reader: Reader, size_tag: str, tag: str) -> range:
    """The numbers of a list's items. Nothing may be allocated by them before it is read."""
    reader.expect(size_tag)
    if reader.binary:
        mark, size = _SIZE.unpack(reader.take(_SIZE.size, f"the size after {size_tag}"))
        if mark != _SIZE_MARK or size >= 2**31:
            raise reader.error(f"the size after {size_tag} is damaged")
    else:
        size = reader.count()
    reader.expect(tag)
    return range(size)


def write_list_start(writer: Writer, size_tag: str, tag: str, size: int, gap: bool = False) -> None:
    """`gap` starts a new line between the tags, where Kaldi's text does."""
    writer.token(size_tag)
    if writer.binary:
        writer.bytes(_SIZE.pack(_SIZE_MARK, size))
    else:
        writer.int(size)
    if gap:
        writer.newline()
    writer.token(tag)


def write_line(writer: Writer, tag: str) -> None:
    writer.token(tag)
    writer.newline()
