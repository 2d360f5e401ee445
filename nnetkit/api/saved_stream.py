"""A stream's state as bytes: a tag, a line of JSON, and little-endian floats.

Rows of state are stored under their node and time, so that they do not depend on how the
compiler groups them into matrices.
"""

from __future__ import annotations

import json
import zlib
from typing import Any

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import to_host
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.features.stream import FeatureStream
from nnetkit.runtime.streaming.stream import StreamState

VERSION = 1
_TAG = b"<NnetkitStream> "


def _rows(stream: StreamState) -> list[tuple[str, int]]:
    segments = stream.network.stepper.plans.segments
    return [
        (name, state.cols)
        for state in segments.states(stream.segment)
        for name in segments.row_names(stream.segment, state)
    ]


def _settings(stream: StreamState) -> list[int]:
    layout = stream.network.layout
    return [layout.chunk, layout.subsampling, layout.left, layout.right, *stream.network.dims]


def save_stream(stream: StreamState, audio: FeatureStream | None) -> bytes:
    arrays = [stream.frames, stream.ivector, audio.samples if audio else None]
    values = [np.zeros(0) if each is None else to_host(each).ravel() for each in arrays]
    body = np.concatenate([*values, to_host(stream.state)]).astype("<f4").tobytes()
    header = {
        "version": VERSION,
        "settings": _settings(stream),
        "chunks": stream.chunks,
        "first_frame": stream.first,
        "audio": [audio.dropped, audio.frames] if audio else [0, 0],
        "sizes": [each.size for each in values],
        "rows": _rows(stream),
        "checksum": zlib.crc32(body),
    }
    return _TAG + json.dumps(header).encode() + b"\n" + body


def restore_stream(data: bytes, stream: StreamState, audio: FeatureStream | None) -> None:
    """Fill in a new stream."""
    line, _, body = bytes(data).partition(b"\n")
    if not line.startswith(_TAG):
        raise NnetkitError("these bytes are not a saved stream")
    try:
        header = json.loads(line[len(_TAG) :])
        if header["version"] != VERSION:
            raise NnetkitError(
                f"the saved stream has format version {header['version']}, "
                f"and this nnetkit reads {VERSION}"
            )
        if header["settings"] != _settings(stream):
            raise NnetkitError("the stream was saved with another model, chunk size or subsampling")
        if header["checksum"] != zlib.crc32(body):
            raise ValueError
        _restore(header, np.frombuffer(body, "<f4").astype(np.float32), stream, audio)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        raise NnetkitError("the saved stream is damaged or cut short") from None


def _restore(
    header: dict[str, Any], values: FloatArray, stream: StreamState, audio: FeatureStream | None
) -> None:
    """Raises ValueError or the like where the header cannot be that of a real stream."""
    counts = [header["chunks"], header["first_frame"], *header["audio"], *header["sizes"]]
    if not all(type(count) is int and count >= 0 for count in counts):
        raise ValueError
    sizes = header["sizes"] + [cols for _, cols in header["rows"]]
    frames, ivector, samples, *rows, _ = np.split(values, np.cumsum(sizes))
    stream.chunks, stream.first = header["chunks"], header["first_frame"]
    stream.segment = stream.network.stepper.plans.segments.loop.segment_for(stream.chunks)
    stream.frames = frames.reshape(-1, stream.network.dims[0])
    stream.ivector = ivector.reshape(stream.network.dims[1]) if ivector.size else None
    # A stream has computed every chunk whose input has come, and no other.
    if stream.total >= stream.next_input.stop:
        raise ValueError
    if stream.chunks and (stream.total < stream.next_input.start or not frames.size):
        raise ValueError
    stored = {(name, row.size): row for (name, _), row in zip(header["rows"], rows)}
    missing = [name for name, cols in _rows(stream) if (name, cols) not in stored]
    if missing:
        raise NnetkitError(
            f"the stream was saved with another model: it lacks {quoted(missing[0])}"
        )
    stream.state = np.concatenate([values[:0], *(stored[key] for key in _rows(stream))])
    if audio:
        audio.samples, (audio.dropped, audio.frames) = samples, header["audio"]
    elif samples.size:
        raise NnetkitError("the saved stream holds audio, and this one has no feature config")
