"""Audio files for tests."""

import io
import wave
from pathlib import Path

import numpy as np


def write_wav(path, samples, rate):
    """16-bit WAV. Samples have a column for each channel; floats run from -1 to 1."""
    samples = np.asarray(samples)
    if samples.dtype.kind == "f":
        samples = np.rint(samples * 32768).clip(-32768, 32767)
    with wave.open(str(path), "wb") as file:
        file.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())


def read_wav(path):
    """The samples of a 16-bit mono WAV file."""
    with wave.open(io.BytesIO(Path(path).read_bytes())) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2")


class _Pipe(io.BytesIO):
    def seekable(self):
        return False


def encoded(samples, rate, container, codec, piped=False, bit_rate=None, **container_options):
    """The bytes of a file, from 16-bit samples with a row for each channel."""
    import av

    samples = np.atleast_2d(samples)
    layout = {1: "mono", 2: "stereo", 8: "7.1"}[len(samples)]
    interleaved = np.ascontiguousarray(samples.T, np.int16).reshape(1, -1)
    frame = av.AudioFrame.from_ndarray(interleaved, "s16", layout)
    frame.rate, frame.pts = rate, 0
    file = _Pipe() if piped else io.BytesIO()
    with av.open(file, "w", container, container_options=container_options) as output:
        stream = output.add_stream(codec, rate, layout=layout)
        if codec == "wavpack":  # whose first choice is 8 bits
            stream.format = "s16p"
        if bit_rate:
            stream.bit_rate = bit_rate
        output.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()
