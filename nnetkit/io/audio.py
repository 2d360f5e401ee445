"""Audio of any format, whole or piece by piece, as values of tables and as files.

Plain WAV is read by `wav`. All else goes to `encoded_audio`, which loads FFmpeg.
"""

from __future__ import annotations

import io
import os
import re
import struct
import sys
from collections.abc import Iterator
from itertools import chain

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.io.buffer import InputBuffer
from nnetkit.io.files import is_command, is_regular_file
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.identify import HEAD_BYTES, identify_value
from nnetkit.io.matrices import unexpected
from nnetkit.io.tokens import Reader, Writer
from nnetkit.io.wav import Wave, WavHeader, is_wav, plain_wave, read_header, wav_bytes

__all__ = ["DURATION", "WAVE", "Wave", "audio_pieces", "is_audio_file"]

_PIECE_BYTES = 1 << 16
_STRAY_BYTES = 8192  # after a WAV's stated end, fewer than this are too few to hold a word
_TAG_OR_PADDING = re.compile(
    rb"\0?(RIF[FX]|ID3|TAG|APETAGEX|[A-Za-z_][A-Za-z0-9 ]{3}...\0)|\0*\Z", re.DOTALL
)
_MPEG_PROBE_BYTES = 8192
_MPEG_SYNC = re.compile(rb"\xff[\xe2-\xfd]|\x0b\x77")  # MP3 and AAC, or AC-3
# What a failed download leaves. The other signatures of files are short enough to be samples.
_NO_SAMPLES = ("a web page", "a playlist", "a Git LFS pointer", "a zip file", "a NumPy file")


def audio_pieces(reader: InputBuffer, live: bool = True) -> Iterator[Wave]:
    """The audio of a file or a pipe in pieces, which all have the same rate and channels.

    With `live`, each comes as soon as its bytes have arrived, unless the format has its index
    at the end, as most MP4 files do. Damage is raised after the pieces before it.
    """
    if not is_wav(reader):
        yield from _decoded_pieces(reader, live)
        return
    for header in _wav_parts(reader):
        yield from _wav_pieces(reader, header, live)
        _check_no_samples_follow(reader)


def _check_no_samples_follow(reader: InputBuffer) -> None:
    rest = reader.peek(_STRAY_BYTES)
    if len(rest) == _STRAY_BYTES and not _TAG_OR_PADDING.match(rest):
        raise reader.error(
            "the WAV header says that the audio ends here, but the file goes on, as when a "
            "recorder was cut off; to use all of it, convert it with 'sox --ignore-length'"
        )


def _wav_parts(reader: InputBuffer) -> Iterator[WavHeader]:
    """The header of each file that `cat` has joined. The caller reads its samples."""
    first = header = read_header(reader)
    while True:
        yield header
        reader.take_at_most(header.trailing_bytes)
        following = reader.peek(1)
        if following == b"\0":  # padding that the size did not count
            reader.skip(1)
        if not (following and is_wav(reader)):
            return
        header = read_header(reader)
        if (header.rate, header.channels) != (first.rate, first.channels):
            raise reader.error(
                f"a WAV file of {header.channels} channels at {header.rate} Hz is joined to one "
                f"of {first.channels} at {first.rate} Hz; join them with sox or ffmpeg"
            )


def _wav_pieces(reader: InputBuffer, header: WavHeader, live: bool) -> Iterator[Wave]:
    if not header.is_plain:
        file = InputBuffer(_OneWav(header, reader), True, reader.source)  # type: ignore[arg-type]
        yield from _decoded_pieces(file, live)
        return
    done = 0
    while header.data_bytes is None or done < header.data_bytes:
        size = min(len(reader.ready(header.frame_bytes)), _PIECE_BYTES + header.frame_bytes)
        if size > header.frame_bytes:
            size -= size % header.frame_bytes
        if header.data_bytes is not None:
            size = min(size, header.data_bytes - done)
        if not size:
            break
        done += size
        yield plain_wave(header, reader.take_at_most(size), reader.source)
    _check_whole(reader, header, done)


def is_audio_file(reader: InputBuffer) -> bool:
    """Whether the bytes to come are a file for `audio_pieces`, rather than raw samples."""
    head = reader.peek(HEAD_BYTES)
    if _MPEG_SYNC.match(head):
        from nnetkit.io.encoded_audio import are_mpeg_frames

        return are_mpeg_frames(reader.peek(_MPEG_PROBE_BYTES))
    kind = identify_value(head) or ""
    return kind.endswith(" audio") or kind.startswith(_NO_SAMPLES)


class _OneWav:
    """A stream of a header that has been read already, and of the samples that follow it."""

    def __init__(self, header: WavHeader, reader: InputBuffer) -> None:
        self._header, self._reader = (
            io.BytesIO(header.with_size(header.data_bytes or 2**32)),
            reader,
        )
        self._end = reader.offset + (header.data_bytes or sys.maxsize)

    def read(self, count: int) -> bytes:
        if data := self._header.read(count):
            return data
        if not (count := min(count, self._end - self._reader.offset)):
            return b""
        return self._reader.take_at_most(min(count, len(self._reader.ready(1))))


def _decoded_pieces(reader: InputBuffer, live: bool = False) -> Iterator[Wave]:
    from nnetkit.io.encoded_audio import decode_pieces

    return decode_pieces(reader, live)


def _decoded(reader: InputBuffer) -> Wave:
    return _joined(list(_decoded_pieces(reader)))


def _joined(pieces: list[Wave]) -> Wave:
    if len(pieces) == 1:
        return pieces[0]
    return Wave(np.concatenate([piece.samples for piece in pieces], axis=1), pieces[0].rate)


def _check_whole(reader: InputBuffer, header: WavHeader, found_bytes: int) -> None:
    if header.data_bytes is not None and found_bytes < header.data_bytes:
        shortfall = f"{found_bytes} of {header.data_bytes} bytes are there"
        if not is_command(reader.source.strip("'\"")):
            raise reader.ended(f"the audio ({shortfall})")
        # In a pipe, sox writes its estimate of the length.
        log.warn(f"{reader.source}: the audio is shorter than its header says ({shortfall})")


def _wave_of(header: WavHeader, data: bytes, source: str) -> Wave:
    if not data:
        return _empty(header)
    if header.is_plain:
        return plain_wave(header, data, source)
    return _decoded(InputBuffer(io.BytesIO(header.with_size(len(data)) + data), True, source))


def _empty(header: WavHeader) -> Wave:
    return Wave(np.zeros((header.channels, 0), np.float32), float(header.rate))


def _read_wav_samples(reader: Reader, header: WavHeader) -> Wave:
    data = reader.take_at_most(header.data_bytes)
    _check_whole(reader, header, len(data))
    return _wave_of(header, data, reader.source)


def _read_file(reader: Reader) -> Wave:
    if not is_wav(reader):
        return _decoded(reader)
    return _joined([_read_wav_samples(reader, header) for header in _wav_parts(reader)])


def _read_archive_entry(reader: Reader) -> Wave:
    if not is_wav(reader):
        reader.header()
        raise unexpected(reader, "WAV audio")
    header = read_header(reader)
    if header.data_bytes is not None:
        wave = _read_wav_samples(reader, header)
        reader.take_at_most(header.trailing_bytes)
        return wave
    if header.raw[4:8] == struct.pack(header.byte_order + "I", len(header.raw) - 8):
        return _empty(header)  # its size of 0 is the truth
    data = reader.take_at_most()
    if re.search(rb" RIFF....WAVE", data, re.DOTALL):
        raise reader.error("audio whose header gives no length must be last in an archive")
    return _wave_of(header, data, reader.source)


def _write(writer: Writer, wave: Wave) -> None:
    if not writer.binary:
        raise NnetkitError("audio has no text form; remove the table option 't'")
    writer.bytes(wav_bytes(wave))


def _file_duration(reader: Reader) -> float:
    if not is_wav(reader):
        num_samples, rate = 0, 1.0
        for piece in _decoded_pieces(reader):
            num_samples, rate = num_samples + piece.samples.shape[1], piece.rate
        return num_samples / rate
    parts = _wav_parts(reader)
    header = next(parts)
    if header.data_bytes is not None and header.is_plain:
        found = header.data_bytes
        if is_regular_file(reader.source):  # a pipe would have to be read to its end
            found = os.path.getsize(reader.source) - len(header.raw)
        _check_whole(reader, header, found)
        if found <= header.data_bytes + header.trailing_bytes:  # no other file is joined to it
            return header.data_bytes // header.frame_bytes / header.rate
    return sum(_read_wav_samples(reader, each).duration for each in chain([header], parts))


WAVE = ObjectHolder(_read_archive_entry, _write, marked=False, read_file=_read_file)
# Seconds; for plain WAV from the header alone. For reading only.
DURATION = ObjectHolder(
    lambda reader: _read_archive_entry(reader).duration,
    _write,
    marked=False,
    read_file=_file_duration,
)
