"""Notices that encoded audio is cut short or damaged.

FFmpeg is made for players, so it passes over much that it cannot read. Here that would lose
words in silence.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import av

from nnetkit.io.audio_parts import AudioPart

CHECKSUMS_ON = {"err_detect": "crccheck+explode"}  # a lossless codec's are not read unless asked

# These go on at the next good page or cluster, and tell of it only in FFmpeg's log.
_CONTAINERS_THAT_SKIP = ("ogg", "matroska,webm")
# How far the audio may fall short of its stated length, which for a lossy codec includes padding.
_LOSSLESS_TOLERANCE_S, _LOSSY_TOLERANCE_S, _MP3_TOLERANCE_FRAMES = 0.01, 0.2, 2
_OPEN_LENGTH_BYTES = 0x7E000000  # what sox states, or more, when it writes to a pipe

if av.logging.get_level() is None:  # PyAV's default is to drop FFmpeg's log
    av.logging.set_level(av.logging.ERROR)
av.logging.set_skip_repeated(False)  # two files in a row may have the same fault


class Damaged(Exception):
    """Says what is wrong, for a caller that knows the file and the time."""


@contextmanager
def complaints_raised() -> Iterator[None]:
    """Keep what FFmpeg logs in the block from the user, unless it means that audio was lost."""
    with av.logging.Capture() as lines:
        try:
            yield
        except av.FFmpegError as error:
            # The log says "moov atom not found" where the exception says "Invalid data".
            said = [message for level, _, message in lines if level <= av.logging.ERROR]
            raise Damaged(_plain(said[-1]) if said else error.strerror) from None
    for level, origin, message in lines:
        if level <= av.logging.ERROR and origin in _CONTAINERS_THAT_SKIP:
            raise Damaged(_plain(message))


def _plain(message: str) -> str:
    if "not on whitelist" in message:
        return "it is no container that holds its own audio"
    return "".join(filter(str.isprintable, message))[:100].rstrip(".! ")


class LengthCheck:
    """Compares what was decoded with all that the file says about its length."""

    def __init__(self, stream: Any, part: AudioPart) -> None:
        self._stream, self._part = stream, part
        self._num_packets = 0
        self._seconds = 0.0
        self._first_time: int | None = None  # time stamps, in the stream's own unit
        self._end_time = 0

    def add(self, packet: Any, frames: list[Any]) -> None:
        self._num_packets += packet.size > 0
        self._seconds += sum(frame.samples / frame.rate for frame in frames)
        if packet.pts is not None:
            if self._first_time is None:
                self._first_time = packet.pts
            self._end_time = max(self._end_time, packet.pts + (packet.duration or 0))

    def check(self) -> None:
        stream, container = self._stream, self._stream.container.format.name
        if container == "ogg" and self._part.ends_inside_ogg_page():
            raise Damaged("it ends inside a page")
        if container in ("caf", "w64"):  # a CAF's length may count padding, but its size is exact
            if missing := self._part.missing_bytes():
                raise Damaged(f"{missing} of its bytes are missing")
            return
        if container == "mp3":
            stated_frames = self._part.stated_mp3_frames
            if self._num_packets < stated_frames - _MP3_TOLERANCE_FRAMES:
                raise Damaged(f"{self._num_packets} of its {stated_frames} frames are there")
            return
        stated = float((stream.duration or 0) * stream.time_base)
        stamped = float((self._end_time - (self._first_time or 0)) * stream.time_base)
        found = self._seconds
        if container == "flac":  # its frames are numbered, so a gap in the stamps is a loss
            stated = max(stated, stamped)
        elif container.startswith("mov"):  # a recorder may leave gaps between its packets
            found = max(found, stamped)
        elif container in ("aiff", "wav") and self._is_left_open(stated):
            return
        if found < stated - (_LOSSY_TOLERANCE_S if stream.codec.lossy else _LOSSLESS_TOLERANCE_S):
            raise Damaged(f"{found:.2f} of its {stated:.2f} s are there")

    def _is_left_open(self, stated_seconds: float) -> bool:
        size = stated_seconds * (self._stream.bit_rate or 0) / 8
        return size >= _OPEN_LENGTH_BYTES and not self._part.head.startswith(b"RF64")
