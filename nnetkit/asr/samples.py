"""Turns audio as programs hold it into samples on the 16-bit scale."""

from __future__ import annotations

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.features.resample import MAX_RATE
from nnetkit.io.wav import FULL_SCALE

BYTES = (bytes, bytearray, memoryview)
_LOUDEST_FLOAT = 16.0  # filters overshoot 1 a little; beyond this the scale must be another one


def on_16_bit_scale(audio: ArrayLike) -> FloatArray:
    """Integers are on it already, and floats run from -1 to 1."""
    try:
        values = np.asarray(audio)
    except ValueError:
        raise NnetkitError("the samples must be an array of numbers") from None
    if values.dtype.kind not in "fi":
        raise NnetkitError(f"the samples must be floats or signed integers, not {values.dtype}")
    peak = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if values.dtype.kind == "i":
        if peak > FULL_SCALE:
            raise NnetkitError(f"integer samples must fit 16 bits, but one is {peak:.0f} in size")
        return values.astype(np.float32)
    if not np.isfinite(peak):
        raise NnetkitError("the samples hold NaN or infinity")
    if peak > _LOUDEST_FLOAT:
        raise NnetkitError(
            f"float samples run from -1 to 1, but one is {peak:g} in size; "
            f"divide them by {FULL_SCALE}, or give integers"
        )
    return values.astype(np.float32) * np.float32(FULL_SCALE)


class MonoSamples:
    """Converts the pieces of one stream. Bytes are 16-bit samples, and may end in half of one."""

    def __init__(self) -> None:
        self.odd_byte = b""

    def __call__(self, audio: bytes | ArrayLike) -> FloatArray:
        if isinstance(audio, BYTES) and memoryview(audio).itemsize == 1:
            data = self.odd_byte + bytes(audio)
            self.odd_byte = data[len(data) & ~1 :]
            return np.frombuffer(data, "<i2", len(data) // 2).astype(np.float32)
        samples = on_16_bit_scale(audio)
        if samples.ndim != 1 and samples.shape[1:] != (1,):
            raise NnetkitError(f"expected one channel of samples, found shape {samples.shape}")
        return samples.ravel()


def checked_rate(rate: float | None) -> float:
    if rate is None:
        raise NnetkitError("samples do not tell their rate; give sample_rate")
    if not (isinstance(rate, Real) and 1 <= rate <= MAX_RATE):
        raise NnetkitError(f"the sample rate must be from 1 to {MAX_RATE} Hz, not {rate!r:.40}")
    return float(rate)
