"""Finds where one audio file ends and the next begins, in files that were joined with `cat`.

FFmpeg reads one file at a time. Given several, it stops after the first, or loses the frames
around the joint. So each part is handed to it as a stream of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from nnetkit.io.buffer import InputBuffer

_ID3V2_TAG = rb"ID3[\x02-\x04]\0.[\0-\x7f]{4}[\0A-Z]"
# The first frame of most MP3 files holds no audio, but flags and the number of frames.
_MP3_LENGTH_FRAME = rb"\xff[\xe2-\xfb]..\0{9,34}(?:Xing|Info)\0\0\0(.)(....)"
# An Ogg page that starts a stream of audio: its header, one segment size, the codec's name.
_OGG_FIRST_PAGE = rb"OggS\0\x02\0{8}.{12}\x01.(?:\x01vorbis|OpusHead|\x7fFLAC|Speex)"
_FLAC_HEADER = rb"fLaC[\0\x80]\0\0\x22"
_WEBM_HEADER = rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86"
_CAF_HEADER = rb"caff\0\x01\0\0desc"
_WAVE64_HEADER = rb"riff\x2e\x91\xcf\x11\xa5\xd6\x28\xdb\x04\xc1\0\0"
_RF64_HEADER = rb"RF64\xff{4}WAVEds64"
_WMA_HEADER = rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11\xa6\xd9\0\xaa\0\x62\xce\x6c"
_MP4_HEADER = rb"\0\0\0[\x10-\x40]ftyp"

# How a format starts, and what starts another file of that format. No signature is shorter
# than about 50 bits, so none turns up in compressed audio by chance.
# Two signatures are kept apart, as a search for either at once is five times slower.
_FORMATS = [
    (rb"\xff[\xe2-\xfb]", _ID3V2_TAG, _MP3_LENGTH_FRAME),
    (_OGG_FIRST_PAGE, _OGG_FIRST_PAGE),
    (_FLAC_HEADER, _FLAC_HEADER, _ID3V2_TAG),
    (_WEBM_HEADER, _WEBM_HEADER),
    (_MP4_HEADER, _MP4_HEADER),
    (_CAF_HEADER, _CAF_HEADER),
    (_WAVE64_HEADER, _WAVE64_HEADER),
    (_RF64_HEADER, _RF64_HEADER),
    (_WMA_HEADER, _WMA_HEADER),
    (rb"#!AMR", rb"#!AMR(?:-WB)?\n"),
    (rb"NIST_1A\n", rb"NIST_1A\n"),
    (rb"FORM....AIF", rb"FORM....AIF[FC]"),
]
_SIGNATURE_BYTES = 50  # the longest of them
_MAX_OGG_PAGE_BYTES = 1 << 16
_MAX_CAF_HEADER_BYTES = 1 << 24


class AudioPart:
    """The bytes of one file, as a stream that can only be read forwards."""

    def __init__(self, reader: InputBuffer) -> None:
        self._reader, self._start = reader, reader.offset
        self.head = reader.peek(_SIGNATURE_BYTES)
        self._stated_bytes = _stated_size(reader)
        self._tail = bytearray()
        self._signatures = []
        for start, *signatures in _FORMATS:
            if re.match(start, self.head, re.DOTALL):
                self._signatures = [re.compile(each, re.DOTALL) for each in signatures]

    def read(self, count: int = 1 << 16) -> bytes:
        """Up to `count` of the bytes that have arrived; none at the end of the part."""
        arrived = self._reader.ready(_SIGNATURE_BYTES + 1)[: count + _SIGNATURE_BYTES]
        end = len(arrived)
        if end > _SIGNATURE_BYTES:
            end -= _SIGNATURE_BYTES  # these may be the first half of a signature
        first = 1 if self._reader.offset == self._start else 0  # passes over our own signature
        matches = [signature.search(arrived, first) for signature in self._signatures]
        end = min((found.start() for found in matches if found), default=end)
        data = self._reader.take_at_most(min(end, count))
        self._tail += data
        del self._tail[:-_MAX_OGG_PAGE_BYTES]
        return data

    @property
    def stated_mp3_frames(self) -> int:
        """0 unless this is an MP3 that gives its length."""
        found = re.match(_MP3_LENGTH_FRAME, self.head, re.DOTALL)
        return int.from_bytes(found[2], "big") if found and found[1][0] & 1 else 0

    def missing_bytes(self) -> int:
        """Read to the end, and count how far it falls short of a size that its header gives."""
        while self.read():
            pass
        return max(self._start + self._stated_bytes - self._reader.offset, 0)

    def ends_inside_ogg_page(self) -> bool:
        """A page has 27 bytes of header, the sizes of its segments, and the segments."""
        page = self._tail[max(self._tail.rfind(b"OggS\0"), 0) :]
        return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _stated_size(reader: InputBuffer) -> int:
    """Of a Wave64 file, or of a CAF file up to the end of its samples; else 0.

    FFmpeg does not hold these formats to their sizes. A size that a pipe left open counts as 0.
    """
    head = reader.peek(24)
    if re.match(_WAVE64_HEADER, head):
        size = int.from_bytes(head[16:], "little", signed=True)
        return size if 0 < size < 2**48 else 0
    if not re.match(_CAF_HEADER, head):
        return 0
    end = 8
    while end < _MAX_CAF_HEADER_BYTES:  # each chunk has a name, a size of 8 bytes and its content
        chunk = bytes(reader.ready(end + 12)[end : end + 12])
        size = int.from_bytes(chunk[4:], "big", signed=True)
        if len(chunk) < 12 or size < 0:
            break
        end += 12 + size
        if chunk.startswith(b"data"):
            return end
    return 0


def audio_parts(reader: InputBuffer) -> Iterator[AudioPart]:
    """Each file in the stream. The reader stands at the first byte of the one that is yielded."""
    _skip_tags(reader)
    while reader.peek(1):
        part = AudioPart(reader)
        yield part
        while part.read():  # what the decoder had no use for
            pass
        _skip_tags(reader)


def _skip_tags(reader: InputBuffer) -> None:
    """Pass over ID3v2 tags, whose pictures may hold any bytes."""
    while re.match(_ID3V2_TAG, head := reader.peek(11), re.DOTALL):
        size = 0
        for byte in head[6:10]:  # seven bits in each
            size = size << 7 | byte
        footer = 10 if head[5] & 0x10 else 0
        reader.take(10 + size + footer, "an ID3 tag")
        while reader.peek(1) == b"\0":  # some taggers pad beyond the size that they state
            arrived = bytes(reader.ready(1))
            reader.skip(len(arrived) - len(arrived.lstrip(b"\0")))
