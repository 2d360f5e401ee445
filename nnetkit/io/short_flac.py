"""A short FLAC file goes to FFmpeg's decoder in one piece.

Corpora hold many of these, and opening one as a container takes three times as long as decoding it.
"""

from __future__ import annotations

from typing import Any

import av

from nnetkit.io.audio_damage import CHECKSUMS_ON, Damaged, complaints_raised
from nnetkit.io.buffer import InputBuffer

_MAGIC = b"fLaC"
_STREAM_INFO = slice(8, 42)  # the content of the first block after the magic
_FRAME_STARTS = (b"\xff\xf8", b"\xff\xf9")
_MOST_BYTES, _MOST_SAMPLES = 1 << 18, 1 << 21


def short_flac_frames(reader: InputBuffer) -> list[Any] | None:
    """None, with nothing consumed, for all but one such file that decodes to its stated length."""
    if reader.peek(len(_MAGIC)) != _MAGIC:
        return None
    data = reader.peek(_MOST_BYTES)
    if len(data) == _MOST_BYTES or data.count(_MAGIC) > 1:
        return None
    info = data[_STREAM_INFO]
    longest_frame = int.from_bytes(info[2:4], "big")
    stated_samples = int.from_bytes(info[13:18], "big") % 2**36
    # Hours of silence fit in few bytes, and must be read a piece at a time.
    if longest_frame * sum(map(data.count, _FRAME_STARTS)) > _MOST_SAMPLES:
        return None
    decoder: Any = av.CodecContext.create("flac", "r")
    decoder.extradata, decoder.options, decoder.thread_count = info, dict(CHECKSUMS_ON), 1
    try:
        with complaints_raised():
            frames: list[Any] = decoder.decode(av.Packet(data[_first_frame(data) :]))
    except Damaged:
        return None
    kinds = {(frame.rate, frame.layout.nb_channels) for frame in frames}
    is_whole = sum(frame.samples for frame in frames) == stated_samples
    if not (is_whole and len(kinds) == 1 and frames[0].rate):
        return None
    reader.skip(len(data))
    return frames


def _first_frame(data: bytes) -> int:
    """Its offset. Each block before it starts with a flag that marks the last, and its size."""
    offset, is_last = len(_MAGIC), False
    while not is_last and offset < len(data):
        is_last = data[offset] >= 0x80
        offset += 4 + int.from_bytes(data[offset + 1 : offset + 4], "big")
    return offset
