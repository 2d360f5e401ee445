"""Archives: each key is followed by a space and its value."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from typing import BinaryIO, TypeVar

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io import _small_values
from nnetkit.io.buffer import MAX_WORD_BYTES
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.identify import HEAD_BYTES, LFS_POINTER, identify
from nnetkit.io.numbers import shown
from nnetkit.io.text import decode_text, encode_text
from nnetkit.io.tokens import BINARY_HEADER, Reader

T = TypeVar("T")

_KEY = re.compile(rb"[^\x00-\x20\x7f]{1,%d}" % MAX_WORD_BYTES)


def encode_key(key: str) -> bytes:
    word = encode_text(key) if isinstance(key, str) else b""
    if not _KEY.fullmatch(word):
        raise NnetkitError(
            f"{quoted(str(key))} cannot be a key: a key is text of 1 to {MAX_WORD_BYTES} bytes, "
            "without white space or control characters"
        )
    return word


def _read_key(reader: Reader) -> str | None:
    word = reader.peek_word()
    if word.startswith(codecs.BOM_UTF8):  # not only at the start: files get concatenated
        reader.skip(len(codecs.BOM_UTF8))
        word = reader.peek_word()
    if not word:
        return None
    if not _KEY.fullmatch(word):
        if len(word) > MAX_WORD_BYTES:
            raise reader.error(f"the key {shown(word)} is longer than {MAX_WORD_BYTES} bytes")
        raise reader.error(f"expected a key, found {shown(word)}; the file is probably damaged")
    reader.skip(len(word))
    separator = reader.peek(1)
    if separator in (b" ", b"\t"):
        reader.skip(1)
    if reader.binary and not reader.peek(1):
        raise reader.ended(f"the entry {shown(word)}")
    return word.decode("utf-8", "surrogateescape")


def _needs_converting(head: bytes) -> bool:
    """UTF-16, or lines that end in a bare carriage return: these are converted whole."""
    bare_returns = b"\r" in head[:-1] and b"\n" not in head and b"\0" not in head
    return bare_returns or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _other_kind(head: bytes, name: str) -> NnetkitError | None:
    """The error for a file that is no archive at all."""
    kind = identify(head)
    if kind is None or kind.startswith("an archive"):
        return None
    remedy = ""
    if "scp" in kind:
        remedy = "; read it with 'scp:'"
    elif kind.endswith("audio"):
        remedy = "; list audio in a wav.scp, and make features of it with compute-mfcc-feats"
    return NnetkitError(f"{name}: expected an archive, but this is {kind}{remedy}")


def archive_entries(
    stream: BinaryIO, name: str, holder: ObjectHolder[T]
) -> Iterator[tuple[str, T, int | None]]:
    """Each key with its value and the value's offset, which converted text does not have."""
    reader = Reader(stream, False, name)
    head = bytes(reader.ready(1)[:HEAD_BYTES])
    if head.startswith(LFS_POINTER) and (other := _other_kind(head, name)):
        raise other
    has_offsets = not _needs_converting(bytes(reader.ready(1)))
    if not has_offsets:
        text = decode_text(reader.take_at_most(), name, keep_bytes=True)
        reader = Reader(io.BytesIO(encode_text(text)), False, name)
    while True:
        key = None
        try:
            # The shortcut reads a key and the binary mark after it.
            if holder.marked and (key := reader.parsed(_small_values.read_key)):
                reader.binary, offset = True, reader.offset - len(BINARY_HEADER)
            elif key := _read_key(reader):
                offset = reader.offset
                if holder.marked:
                    reader.header()
            else:
                return
            value = holder.read(reader)
        except NnetkitError as error:
            if head and (other := _other_kind(head, name)):
                raise other from None
            if key is None:
                raise
            raise NnetkitError(f"key {quoted(key)} in {error}") from None
        head = b""  # one good entry shows that it is an archive
        yield key, value, offset if has_offsets else None
