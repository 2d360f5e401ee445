"""Turns what a caller passes into float32 arrays, or says what is wrong with it."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from nnetkit.backends.interface import Backend, as_device
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import on_device
from nnetkit.base.errors import NnetkitError


def check_integers(*options: Any) -> None:
    for value in options:
        if not isinstance(value, Integral):
            raise NnetkitError(f"counts of frames must be integers, not {value!r:.40}")


def as_floats(what: str, given: Any) -> FloatArray:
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
