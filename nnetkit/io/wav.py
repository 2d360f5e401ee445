"""WAV, by Kaldi's rules: in archives, and with sizes that a pipe left open or only estimated."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.io.buffer import InputBuffer

FULL_SCALE = 32768

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_SAMPLE_BYTES = {_PCM: (1, 2, 3, 4), _FLOAT: (4, 8)}
_OPEN_SIZE = 0x7FFF0000  # a writer that cannot seek puts 0 or a size above this
_MAX_HEADER_BYTES = 1 << 26
_PLAIN_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")


class Wave(NamedTuple):
    samples: FloatArray  # on the 16-bit scale, with a row for each channel
    rate: float

    @property
    def duration(self) -> float:
        return self.samples.shape[1] / self.rate


class WavHeader(NamedTuple):
    raw: bytes  # everything before the samples
    byte_order: str  # "<" or ">"
    coding: int
    channels: int
    rate: int
    frame_bytes: int  # of one sample in every channel
    data_bytes: int | None  # None if the writer left it open
    trailing_bytes: int  # of the chunks after the samples

    @property
    def is_plain(self) -> bool:
        """Whether the samples are integers or floats, rather than compressed."""
        width, rest = divmod(self.frame_bytes, self.channels)
        return not rest and width in _SAMPLE_BYTES.get(self.coding, ())

    def with_size(self, data_bytes: int) -> bytes:
        """The header's bytes, as they would be before this much data."""
        riff_size, data_size = (
            struct.pack(self.byte_order + "I", min(size, 2**32 - 1))
            for size in (len(self.raw) - 8 + data_bytes, data_bytes)
        )
        return self.raw[:4] + riff_size + self.raw[8:-4] + data_size


def on_16_bit_scale(stored: NDArray[Any], source: str) -> FloatArray:
    """Samples of any type: integers, bytes with 128 for zero, or floats from -1 to 1."""
    if stored.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            samples = stored.astype(np.float32, order="C") * np.float32(FULL_SCALE)
        if not np.isfinite(samples).all():
            raise NnetkitError(f"{source}: the audio holds NaN or infinity")
        return samples
    samples = stored.astype(np.float32, order="C")
    if stored.dtype.kind == "u":
        samples -= 128
    if stored.itemsize != 2:
        samples *= 256.0 ** (2 - stored.itemsize)
    return samples


def is_wav(reader: InputBuffer) -> bool:
    return reader.peek(4) in (b"RIFF", b"RIFX") and reader.peek(12)[8:] == b"WAVE"


def read_header(reader: InputBuffer) -> WavHeader:
    """Leaves the reader at the first sample."""
    what = "the WAV header"
    reader.binary = True
    raw = bytearray(reader.take(12, what))
    order = "<" if raw.startswith(b"RIFF") else ">"
    (riff_bytes,) = struct.unpack_from(order + "I", raw, 4)
    fmt = b""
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
        if name == b"fmt ":
            fmt = chunk
    if len(fmt) < 16:
        raise reader.error("the WAV header is damaged: it has no whole 'fmt ' chunk")
    coding, channels, rate, _, frame_bytes, _ = struct.unpack_from(order + "HHIIHH", fmt)
    if coding == _EXTENSIBLE and len(fmt) >= 28:
        (coding,) = struct.unpack_from(order + "I", fmt, 24)
    if not (channels and rate and frame_bytes):
        raise reader.error(f"the WAV header is damaged: it gives {channels} channels at {rate} Hz")
    trailing = max(0, riff_bytes + 8 - len(raw) - size) if riff_bytes < _OPEN_SIZE else 0
    is_open = size >= _OPEN_SIZE or (size == 0 and reader.peek(4) != b"LIST")
    data_bytes = None if is_open else size
    return WavHeader(bytes(raw), order, coding, channels, rate, frame_bytes, data_bytes, trailing)


def plain_wave(header: WavHeader, data: bytes, source: str) -> Wave:
    """The whole frames in `data`, for a header that `is_plain`."""
    width = header.frame_bytes // header.channels
    count = len(data) // header.frame_bytes * header.channels
    if width == 3:  # NumPy has no 24-bit type, so they become the high bytes of 32
        wide = np.zeros((count, 4), np.uint8)
        high_bytes = wide[:, 1:] if header.byte_order == "<" else wide[:, :3]
        high_bytes[:] = np.frombuffer(data, np.uint8, 3 * count).reshape(count, 3)
        data, width = wide.tobytes(), 4
    kind = "f" if header.coding == _FLOAT else "u" if width == 1 else "i"
    stored = np.frombuffer(data, f"{header.byte_order}{kind}{width}", count)
    samples = on_16_bit_scale(stored.reshape(-1, header.channels).T, source)
    return Wave(samples, float(header.rate))


def wav_bytes(wave: Wave) -> bytes:
    """A 16-bit WAV file. Samples are rounded towards zero, as Kaldi does."""
    samples, rate = np.atleast_2d(wave.samples), int(wave.rate)
    channels, size = len(samples), 2 * samples.size
    if size >= _OPEN_SIZE or not 0 < 2 * channels * rate < 2**32 or channels >= 2**15:
        raise NnetkitError(
            f"a WAV file cannot hold {size} bytes in {channels} channels at {rate} Hz"
        )
    if clipped := np.count_nonzero((samples >= FULL_SCALE) | (samples <= -FULL_SCALE - 1)):
        log.warn(f"{clipped} of {samples.size} samples are clipped to fit 16 bits")
    fmt = (_PCM, channels, rate, 2 * channels * rate, 2 * channels, 16)
    header = _PLAIN_HEADER.pack(b"RIFF", 36 + size, b"WAVE", b"fmt ", 16, *fmt, b"data", size)
    return header + samples.clip(-FULL_SCALE, FULL_SCALE - 1).T.astype("<i2").tobytes()
