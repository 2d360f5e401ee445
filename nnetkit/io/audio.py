"""Audio on the 16-bit scale.

WAV is parsed here, since soundfile can read neither from an archive nor a header whose sizes
a pipe left open. Every other format, and WAV's compressed codings, go to soundfile.
"""

from __future__ import annotations

import io
import re
import struct
from typing import NamedTuple

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.io.files import is_command
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.tokens import Reader, Writer

FULL_SCALE = 32768

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WIDTHS = {_PCM: (1, 2, 3, 4), _FLOAT: (4, 8)}
_OPEN_SIZE = 0x7FFF0000  # a writer that cannot seek puts 0 or a size above this
_MAX_HEADER_BYTES = 1 << 26
_PLAIN_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_DECODED_BLOCK = 1 << 16


class Wave(NamedTuple):
    samples: FloatArray  # a row for each channel
    rate: float

    @property
    def duration(self) -> float:
        return self.samples.shape[1] / self.rate


class _Header(NamedTuple):
    raw: bytes  # everything before the samples
    order: str
    coding: int
    channels: int
    rate: int
    frame_bytes: int
    data_bytes: int | None
    trailing_bytes: int

    @property
    def is_plain(self) -> bool:
        width, odd = divmod(self.frame_bytes, self.channels)
        return not odd and width in _WIDTHS.get(self.coding, ())


def _is_wav(reader: Reader) -> bool:
    return reader.peek(4) in (b"RIFF", b"RIFX") and reader.peek(12)[8:] == b"WAVE"


def _read_header(reader: Reader) -> _Header:
    what = "the WAV header"
    reader.binary = True
    raw = bytearray(reader.take(12, what))
    order = "<" if raw.startswith(b"RIFF") else ">"
    (riff_bytes,) = struct.unpack_from(order + "I", raw, 4)
    layout = b""
    while True:
        raw += reader.take(8, what)
        name, size = struct.unpack(order + "4sI", raw[-8:])
        if name == b"data":
            break
        if len(raw) + size > _MAX_HEADER_BYTES or not name.strip(b"\0"):
            raise reader.error("the WAV header is damaged: it leads to no 'data' chunk")
        chunk = reader.take(size, what)
        if size % 2 and not reader.peek(4).isalpha():  # some writers leave the padding out
            chunk += reader.take(1, what)
        raw += chunk
        layout = chunk if name == b"fmt " else layout
    if len(layout) < 16:
        raise reader.error("the WAV header is damaged: it has no whole 'fmt ' chunk")
    coding, channels, rate, _, frame_bytes, _ = struct.unpack_from(order + "HHIIHH", layout)
    if coding == _EXTENSIBLE and len(layout) >= 28:
        (coding,) = struct.unpack_from(order + "I", layout, 24)
    if not (channels and rate and frame_bytes):
        raise reader.error(f"the WAV header is damaged: it gives {channels} channels at {rate} Hz")
    trailing = max(0, riff_bytes + 8 - len(raw) - size) if riff_bytes < _OPEN_SIZE else 0
    is_open = size >= _OPEN_SIZE or (size == 0 and reader.peek(4) != b"LIST")
    known = None if is_open else size
    return _Header(bytes(raw), order, coding, channels, rate, frame_bytes, known, trailing)


def _plain_samples(header: _Header, data: bytes) -> FloatArray:
    width = header.frame_bytes // header.channels
    count = len(data) // header.frame_bytes * header.channels
    if width == 3:
        wide = np.zeros((count, 4), np.uint8)
        high = np.s_[:, 1:] if header.order == "<" else np.s_[:, :3]
        wide[high] = np.frombuffer(data, np.uint8, 3 * count).reshape(count, 3)
        data, width = wide.tobytes(), 4
    kind = "f" if header.coding == _FLOAT else "u" if width == 1 else "i"
    stored = np.frombuffer(data, f"{header.order}{kind}{width}", count)
    with np.errstate(over="ignore", invalid="ignore"):
        samples = stored.reshape(-1, header.channels).T.astype(np.float32, order="C")
        if kind == "u":
            samples -= 128
        if width != 2:
            samples *= FULL_SCALE if kind == "f" else 256.0 ** (2 - width)
    return samples


def _decoded(data: bytes, source: str) -> Wave:
    import soundfile

    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            blocks = [np.empty((0, file.channels), np.float32)]
            while len(block := file.read(_DECODED_BLOCK, "float32", always_2d=True)):
                blocks.append(block)  # in blocks, because a header can claim any length
            samples = np.ascontiguousarray(np.concatenate(blocks).T)
            with np.errstate(over="ignore", invalid="ignore"):
                return _finite(Wave(samples * FULL_SCALE, float(file.samplerate)), source)
    except RuntimeError as error:
        from nnetkit.io.identify import identify

        kind = identify(data)
        if kind and not kind.endswith(" audio"):
            raise NnetkitError(f"{source}: expected audio, but this is {kind}") from None
        cause = str(getattr(error, "error_string", error)).rstrip(".")
        raise NnetkitError(
            f"{source}: cannot read this as {kind or 'audio'} ({cause}); if the file is whole, "
            "convert it to WAV in a pipe, with sox, ffmpeg or sph2pipe"
        ) from None


def _finite(wave: Wave, source: str) -> Wave:
    if not np.isfinite(wave.samples).all():
        raise NnetkitError(f"{source}: the audio holds NaN or infinity")
    return wave


def _wave_of(header: _Header, data: bytes, source: str) -> Wave:
    if not header.is_plain:
        sizes = (len(header.raw) + len(data) - 8, len(data))
        whole, part = (struct.pack(header.order + "I", min(size, 2**32 - 1)) for size in sizes)
        return _decoded(header.raw[:4] + whole + header.raw[8:-4] + part + data, source)
    wave = Wave(_plain_samples(header, data), float(header.rate))
    return _finite(wave, source) if header.coding == _FLOAT else wave


def _read_samples(reader: Reader, header: _Header) -> Wave:
    data = reader.take_at_most(header.data_bytes)
    if header.data_bytes is not None and len(data) < header.data_bytes:
        shortfall = f"{len(data)} of {header.data_bytes} bytes are there"
        if not is_command(reader.source.strip("'\"")):
            raise reader.ended(f"the audio ({shortfall})")
        # In a pipe, sox writes its estimate of the length.
        log.warn(f"{reader.source}: the audio is shorter than its header says ({shortfall})")
    return _wave_of(header, data, reader.source)


def _read_file(reader: Reader) -> Wave:
    if _is_wav(reader):
        return _read_samples(reader, _read_header(reader))
    return _decoded(reader.take_at_most(), reader.source)


def _read_entry(reader: Reader) -> Wave:
    if not _is_wav(reader):
        from nnetkit.io.matrices import unexpected

        reader.header()
        raise unexpected(reader, "WAV audio")
    header = _read_header(reader)
    if header.data_bytes is not None:
        wave = _read_samples(reader, header)
        reader.take_at_most(header.trailing_bytes)
        return wave
    if header.raw[4:8] == struct.pack(header.order + "I", len(header.raw) - 8):
        return _wave_of(header, b"", reader.source)  # it really is empty
    data = reader.take_at_most()
    if re.search(rb" RIFF....WAVE", data, re.DOTALL):
        raise reader.error("audio whose header gives no length must be last in an archive")
    return _wave_of(header, data, reader.source)


def _write(writer: Writer, wave: Wave) -> None:
    """As 16-bit WAV, rounded towards zero as Kaldi does."""
    if not writer.binary:
        raise NnetkitError("audio has no text form; remove the table option 't'")
    samples, rate = np.atleast_2d(wave.samples), int(wave.rate)
    channels, size = len(samples), 2 * samples.size
    if size >= _OPEN_SIZE or not 0 < 2 * channels * rate < 2**32 or channels >= 2**15:
        raise NnetkitError(
            f"a WAV file cannot hold {size} bytes in {channels} channels at {rate} Hz"
        )
    if clipped := np.count_nonzero((samples >= FULL_SCALE) | (samples <= -FULL_SCALE - 1)):
        log.warn(f"{clipped} of {samples.size} samples are clipped to fit 16 bits")
    layout = (_PCM, channels, rate, 2 * channels * rate, 2 * channels, 16)
    writer.bytes(
        _PLAIN_HEADER.pack(b"RIFF", 36 + size, b"WAVE", b"fmt ", 16, *layout, b"data", size)
    )
    writer.bytes(samples.clip(-FULL_SCALE, FULL_SCALE - 1).T.astype("<i2").tobytes())


def _file_duration(reader: Reader) -> float:
    if not _is_wav(reader):
        return _read_file(reader).duration
    header = _read_header(reader)
    if header.data_bytes is None or not header.is_plain:
        return _read_samples(reader, header).duration
    return header.data_bytes // header.frame_bytes / header.rate


WAVE = ObjectHolder(_read_entry, _write, marked=False, read_file=_read_file)
# Seconds, from the header alone where it gives them. For reading only.
DURATION = ObjectHolder(
    lambda reader: _read_entry(reader).duration, _write, marked=False, read_file=_file_duration
)
