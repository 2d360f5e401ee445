"""Turns what a caller passes into float32 arrays, or says what is wrong with it."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from nnetkit.backends.interface import Backend, as_device
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import on_device
from nnetkit.base.errors import NnetkitError
from nnetkit.io.identify import identify_value


def check_integers(*options: Any) -> None:
    for value in options:
        if not isinstance(value, Integral):
            raise NnetkitError(f"counts of frames must be integers, not {value!r:.40}")


def _is_bytes(given: Any) -> bool:
    """Bytes, a bytearray, a sound library's buffer, a vector of uint8 and the like."""
    try:
        view = memoryview(given)
    except (TypeError, ValueError, BufferError):
        return False
    return view.ndim == 1 and view.format.lstrip("<>=@") in ("B", "b", "c")


def samples_from_bytes(given: Any) -> Any:
    """Bytes become 16-bit samples, and anything else is returned as it is."""
    if not _is_bytes(given):
        return given
    if isinstance(given, np.ndarray):  # it may be raw bytes, or 8-bit audio
        raise NnetkitError(
            f"samples must be on the 16-bit scale, but these are {given.dtype}; "
            "if they are the bytes of 16-bit samples, pass .tobytes()"
        )
    data = bytes(given)
    if (kind := identify_value(data) or "").endswith(" audio"):
        raise NnetkitError(f"expected raw 16-bit samples, but these bytes are a file of {kind}")
    if len(data) % 2:
        raise NnetkitError(f"{len(data)} bytes are no whole number of 16-bit samples")
    return np.frombuffer(data, "<i2")


def as_floats(what: str, given: Any) -> FloatArray:
    if not isinstance(given, np.ndarray) and _is_bytes(given):
        raise NnetkitError(f"{what} must be an array of real numbers, not bytes")
    try:
        values = given if on_device(given) else np.asarray(given)
        if values.dtype.kind not in "fiub":
            raise TypeError
    except (TypeError, ValueError):
        raise NnetkitError(f"{what} must be an array of real numbers") from None
    with given.device if on_device(given) else np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False)


def as_frames(what: str, given: Any) -> FloatArray:
    values = as_floats(what, given)
    if values.ndim != 2:
        raise NnetkitError(f"{what} must be frames x dimension, but have the shape {values.shape}")
    return values


def placed(backend: Backend, values: FloatArray, on_gpu: bool = False) -> FloatArray:
    """On the model's GPU if they are on any, or if `on_gpu`."""
    if not (on_gpu or on_device(values)):
        return values
    device = as_device(backend)
    if not device:
        raise NnetkitError("a CuPy array needs a model on a GPU: load it with device='cuda'")
    return device.to_device(values)


def is_batch(given: Any) -> bool:
    """Whether it holds several matrices, and is not one matrix as an array or nested lists."""
    if isinstance(given, list | tuple):
        return not given or as_floats("the features", given[0]).ndim == 2
    return bool((given.ndim if on_device(given) else np.ndim(given)) == 3)
