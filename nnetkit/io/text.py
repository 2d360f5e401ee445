"""Text files as people really have them: with a BOM, CRLF, or no last newline.

Text is UTF-8, or UTF-16 with a BOM. A line with other bytes is refused, since "schön" saved as
Windows-1252 would be another word than "schön" in a vocabulary. Some files hold names that are
only ever copied and compared: table keys, paths, symbols. Kaldi takes those in any encoding, so
their readers pass `keep_bytes=True`, and `encode_text` then gives the same bytes back.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from nnetkit.base.errors import NnetkitError
from nnetkit.io.files import input_name, open_input
from nnetkit.io.identify import LFS_POINTER, identify

MAX_LINE_LENGTH = 1 << 20
_CHUNK_BYTES = 1 << 16
_BOM = "\ufeff"
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")  # what "surrogateescape" makes of a bad byte


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def decode_text(data: bytes, source: str, *, keep_bytes: bool = False) -> str:
    """The text, with a plain newline after every line."""
    return "".join(f"{line}\n" for line in _lines([data], source, keep_bytes))


def read_text(rxfilename: str, allow_commands: bool = True, *, keep_bytes: bool = False) -> str:
    lines = read_lines(rxfilename, allow_commands, keep_bytes=keep_bytes)
    return "".join(f"{line}\n" for line in lines)


def read_lines(
    rxfilename: str, allow_commands: bool = True, *, keep_bytes: bool = False
) -> list[str]:
    """Every line without its ending. Blank ones stay, so that line numbers hold."""
    with open_input(rxfilename, allow_commands) as stream:
        return list(stream_lines(stream, input_name(rxfilename), keep_bytes=keep_bytes))


def stream_lines(stream: Any, source: str, *, keep_bytes: bool = False) -> Iterator[str]:
    """The lines of a buffered stream as they arrive, for pipes and files too long to hold."""
    return _lines(iter(lambda: stream.read1(_CHUNK_BYTES), b""), source, keep_bytes)


def _lines(chunks: Iterable[bytes], source: str, keep_bytes: bool) -> Iterator[str]:
    for number, line in enumerate(_split(_decode(chunks, source), source), 1):
        if not keep_bytes and not line.isascii() and (bad := _ESCAPED_BYTE.search(line)):
            raise NnetkitError(
                f"{source}, line {number}: the byte 0x{encode_text(bad[0]).hex()} is not UTF-8. "
                "The file may be Windows-1252 or Latin-1; save it as UTF-8, "
                "or convert it with 'iconv -f WINDOWS-1252 -t UTF-8'"
            )
        # Files that were joined with `cat` have a BOM on later lines too.
        yield line.removeprefix(_BOM).rstrip("\r").replace("\r", " ")


def _decode(chunks: Iterable[bytes], source: str) -> Iterator[str]:
    import webencodings

    try:
        for text in webencodings.iter_decode(chunks, "utf-8", "surrogateescape")[0]:
            if "\0" in text or text.startswith(LFS_POINTER.decode()):
                raise _not_text(encode_text(text), source)
            yield text
    except UnicodeDecodeError:
        raise NnetkitError(f"{source}: this UTF-16 text is cut short or damaged") from None


def _split(pieces: Iterable[str], source: str) -> Iterator[str]:
    """Lines end at LF, as for `wc -l`. Only in a text that has no LF do they end at CR."""
    ending, rest = None, ""
    for piece in pieces:
        rest += piece
        if ending is None and "\n" in piece:
            ending = "\n"
        elif ending is None and len(rest) >= MAX_LINE_LENGTH:
            ending = "\r"
        if ending:
            *lines, rest = rest.split(ending)
            yield from lines
        if len(rest) >= MAX_LINE_LENGTH:
            raise NnetkitError(f"{source}: a line has over {MAX_LINE_LENGTH} characters")
    if ending is None:
        *lines, rest = rest.split("\r")
        yield from lines
    if rest:
        yield rest


def _not_text(head: bytes, source: str) -> NnetkitError:
    what = identify(head) or "binary"
    if what.startswith("an archive"):
        what += "; where a table is wanted, read it with 'ark:'"
    return NnetkitError(f"{source}: expected text, but this is {what}")
