"""Audio in any container and codec but plain WAV, decoded by FFmpeg through PyAV."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, groupby
from typing import Any

import av
import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.io.audio_damage import CHECKSUMS_ON, Damaged, LengthCheck, complaints_raised
from nnetkit.io.audio_parts import AudioPart, audio_parts
from nnetkit.io.buffer import InputBuffer
from nnetkit.io.identify import HEAD_BYTES, identify
from nnetkit.io.short_flac import short_flac_frames
from nnetkit.io.wav import Wave, on_16_bit_scale

# Containers that hold their audio themselves. Playlists, such as HLS, DASH and concat, are not
# among them, and without a protocol no container can open a file or a URL that it names.
_CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,avr,caf,dts,eac3,flac,flv,iff,ircam,loas,matroska,mov,mp3,"
    "mpc,mpc8,mpeg,mpegts,nistsphere,ogg,pvf,rm,sds,shn,sox,tta,voc,w64,wav,wv,wve"
)
_OPEN_OPTIONS = {
    "format_whitelist": _CONTAINERS,
    "protocol_whitelist": "none",
    "analyzeduration": "100000",  # microseconds of a live stream that are awaited at its start
}
# Containers whose index or tags may follow the audio: MP4, QuickTime, CAF, AIFF, APE and so on.
_NEEDS_SEEKING = rb"....(ftyp|moov|mdat|free|wide)|caff|FORM|MAC |TTA1|MPCK|wvpk"
_COPY_IN_MEMORY_BYTES = 1 << 25
_MP3_TRAILER = re.compile(rb"\0*(TAG|APETAGEX|LYRICSBEGIN|\Z)")
_OPUS_RATES = (8000, 12000, 16000, 24000)
_AMR_FIRST_PAUSE_TYPE = {"amrnb": 8, "amrwb": 9}  # the frame types below it are speech


def decode_pieces(reader: InputBuffer, live: bool) -> Iterator[Wave]:
    """The audio piece by piece, all with the rate and the channels that it starts with.

    With `live`, pieces come as their bytes arrive, in every format that allows it.
    """
    reader.binary = True
    if not live and (frames := short_flac_frames(reader)):
        pieces = [_samples(each, each.layout.nb_channels, reader.source) for each in frames]
        yield Wave(np.concatenate(pieces, axis=1), float(frames[0].rate))
        return
    kind = identify(bytes(reader.ready(1)[:HEAD_BYTES]))
    rate = channels = done = 0
    try:
        for part in audio_parts(reader):
            with _opened(part, reader, live) as container:
                stream = _audio_stream(container, reader.source)
                rate, channels = rate or _sample_rate(stream), channels or stream.channels
                for frame in _at_rate(_frames(stream, part), rate):
                    done += frame.samples
                    yield Wave(_samples(frame, channels, reader.source), float(rate))
        if not rate:
            raise Damaged("it holds no samples")
    except (av.FFmpegError, OSError, Damaged) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise _failure(reader.source, kind, cause, done / (rate or 1)) from None
    if not done:
        yield Wave(np.zeros((channels, 0), np.float32), float(rate))


def are_mpeg_frames(head: bytes) -> bool:
    """Whether these bytes decode as MP3 or AAC, which have no signature that raw samples lack."""
    decoded = 0
    try:
        for _ in decode_pieces(InputBuffer(io.BytesIO(head), True, ""), live=True):
            decoded += 1
    except NnetkitError:  # the last frame is cut
        pass
    return decoded >= 3


def _failure(source: str, kind: str | None, cause: str, seconds: float) -> NnetkitError:
    if seconds:
        return NnetkitError(
            f"{source}: the audio is cut short or damaged after {seconds:.2f} s ({cause}); "
            "to use what can be saved, convert it with ffmpeg"
        )
    if kind and not kind.endswith(" audio"):
        return NnetkitError(f"{source}: expected audio, but this is {kind}")
    converter = "sph2pipe" if kind == "SPHERE audio" else "ffmpeg or sox"
    return NnetkitError(
        f"{source}: cannot read this as {kind or 'audio'} ({cause}); "
        f"if the file is whole, convert it to WAV with {converter}"
    )


@contextmanager
def _seekable_if_needed(part: AudioPart, reader: InputBuffer, live: bool) -> Iterator[Any]:
    """Even files are read like pipes if possible: given a size, FFmpeg guesses lengths from it."""
    needed = re.match(_NEEDS_SEEKING, part.head, re.DOTALL) is not None
    if live and needed:
        needed = b"mvex" not in reader.peek(2048)  # the mark of an MP4 that is made for streaming
    elif part.stated_mp3_frames:
        needed = not live  # FFmpeg then removes the encoder's padding from the end
    if not needed:
        yield part
        return
    import shutil
    import tempfile

    with tempfile.SpooledTemporaryFile(_COPY_IN_MEMORY_BYTES) as copy:
        shutil.copyfileobj(part, copy)
        copy.seek(0)
        yield copy


@contextmanager
def _opened(part: AudioPart, reader: InputBuffer, live: bool) -> Iterator[Any]:
    # Guessing the format takes longer than decoding seconds of FLAC.
    known_format = "flac" if part.head.startswith(b"fLaC") else None
    with ExitStack() as stack:
        file = stack.enter_context(_seekable_if_needed(part, reader, live))
        with complaints_raised():
            container = av.open(
                file, "r", known_format, container_options=_OPEN_OPTIONS, metadata_errors="ignore"
            )
            stack.enter_context(container)
        yield container


def _audio_stream(container: Any, source: str) -> Any:
    streams = container.streams.audio
    if not streams:
        raise Damaged("it has no sound track")
    stream = next((s for s in streams if s.disposition & s.disposition.default), streams[0])
    if stream.codec_context is None:
        raise Damaged("FFmpeg has no decoder for its codec")
    if not (stream.rate > 0 and stream.channels > 0):
        raise Damaged("it gives no sample rate or no channels")
    if len(streams) > 1:
        log.warn(f"{source} has {len(streams)} sound tracks; only the default one is read")
    stream.codec_context.thread_count = 1
    if not stream.codec.lossy:
        stream.codec_context.options = dict(CHECKSUMS_ON)
    if (stream.container.format.name, stream.name) == ("caf", "alac"):
        # Its last frame has no padding, but FFmpeg would trim as much as that frame is short.
        stream.codec_context.options["flags2"] = "skip_manual"
    return stream


def _sample_rate(stream: Any) -> int:
    """Opus always decodes at 48 kHz, but an Ogg file names the rate that it was made from."""
    if stream.name == "opus" and stream.container.format.name == "ogg":
        original = int.from_bytes(stream.extradata[12:16], "little")
        if original in _OPUS_RATES:
            return original
    return stream.rate


def _frames(stream: Any, part: AudioPart) -> Iterator[Any]:
    packets, length = stream.container.demux(stream), LengthCheck(stream, part)
    while True:
        with complaints_raised():
            try:
                packet = next(packets, None)
            except IndexError:  # PyAV's, when damage makes FFmpeg see a new track
                raise Damaged("a track starts in the middle of it") from None
            if packet is None:
                break
            frames = _decoded(packet, stream)
        length.add(packet, frames)
        yield from frames
    length.check()


def _decoded(packet: Any, stream: Any) -> list[Any]:
    try:
        return packet.decode()
    except av.FFmpegError:
        data = bytes(packet)
        if data and data[0] >> 3 & 15 >= _AMR_FIRST_PAUSE_TYPE.get(stream.name, 16):
            # In pauses a phone sends only the level of the noise, which FFmpeg cannot decode.
            silence = np.zeros((1, stream.rate // 50), np.float32)
            frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            frame.rate = stream.rate
            return [frame]
        if stream.container.format.name in ("mp3", "aac") and _MP3_TRAILER.match(data):
            return []
        raise


def _at_rate(frames: Iterator[Any], rate: int) -> Iterator[Any]:
    # A resampler takes frames of one kind, and an MP3 may change its kind at any frame.
    for kind, alike in groupby(frames, lambda f: (f.rate, f.format.name, f.layout.name)):
        if kind[0] == rate:
            yield from alike
            continue
        resampler = av.AudioResampler("flt", rate=rate)
        for frame in chain(alike, [None]):  # None asks for what the resampler still holds
            with complaints_raised():
                resampled = resampler.resample(frame)
            yield from resampled


def _samples(frame: Any, channels: int, source: str) -> FloatArray:
    """On the 16-bit scale, with a row for each channel."""
    stored = frame.to_ndarray()
    if not frame.format.is_planar:
        stored = stored.reshape(frame.samples, -1).T
    samples = on_16_bit_scale(stored, source)
    if len(samples) != channels:
        samples = (samples / len(samples)).sum(0, keepdims=True).repeat(channels, 0)
    return samples
