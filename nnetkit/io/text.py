"""Text files as people really have them: with a BOM, CRLF, or no last newline."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from nnetkit.base.errors import NnetkitError
from nnetkit.io.files import input_name, open_input

MAX_LINE_LENGTH = 1 << 20

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
LFS_POINTER = b"version https://git-lfs."  # it would pass for text, or for a table


def _not_text(data: bytes, source: str) -> NnetkitError:
    from nnetkit.io.identify import identify

    what = identify(data) or "binary"
    remedy = "; where a table is wanted, read it with 'ark:'" * what.startswith("an archive")
    return NnetkitError(f"{source}: expected text, but this is {what}{remedy}")


def decode_text(data: bytes, source: str) -> str:
    """Text with plain newlines. Bytes that are not UTF-8 survive as surrogate escapes."""
    if data.startswith(UTF16_MARKS):
        text = data.decode("utf-16", "replace")
    else:
        text = data.decode("utf-8", "surrogateescape").replace("\n\ufeff", "\n")
    if "\0" in text or data.startswith(LFS_POINTER):
        raise _not_text(data, source)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def read_text(rxfilename: str, allow_commands: bool = True) -> str:
    with open_input(rxfilename, allow_commands) as stream:
        data = stream.read(4096)
        if b"\0" not in data or data.startswith(UTF16_MARKS):  # else refused without the rest
            data += stream.read()
    return decode_text(data, input_name(rxfilename))


def read_lines(rxfilename: str, allow_commands: bool = True) -> list[str]:
    """Every line without its ending. Blank ones stay, so that line numbers hold."""
    lines = read_text(rxfilename, allow_commands).split("\n")
    return lines if lines[-1] else lines[:-1]


def stream_lines(stream: Any, source: str) -> Iterator[str]:
    """The lines of a buffered stream as they arrive, for files too long to hold."""
    head = stream.peek(2)
    wide = head.startswith(UTF16_MARKS)
    if (not wide and b"\0" in head) or head.startswith(LFS_POINTER):
        raise _not_text(head, source)
    encoding, errors = ("utf-16", "replace") if wide else ("utf-8", "surrogateescape")
    text = io.TextIOWrapper(stream, encoding, errors)
    try:
        while line := text.readline(MAX_LINE_LENGTH):
            if "\0" in line:
                raise _not_text(b"\0", source)
            if len(line) == MAX_LINE_LENGTH:
                raise NnetkitError(f"{source}: a line has over {MAX_LINE_LENGTH} characters")
            yield line.removeprefix("\ufeff").removesuffix("\n")
    finally:
        with suppress(ValueError):  # the stream may be closed by now
            text.detach()
