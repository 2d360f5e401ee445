"""Lets one piece of code work on NumPy's arrays and on CuPy's, without importing CuPy.

NumPy's functions pass CuPy's arrays on to CuPy, but no operation may mix the two kinds.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def on_device(values: object) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(values, getattr(cupy, "ndarray", ()))


def namespace(values: object) -> Any:
    """The module that makes arrays like these."""
    return sys.modules["cupy"] if on_device(values) else np


def to_host(values: Any) -> NDArray[Any]:
    """It waits for the device, if the values are there."""
    found: NDArray[Any] = values.get() if on_device(values) else values
    return found


def parts_like(joined: Any, arrays: Sequence[Any]) -> list[Any]:
    """Views of a vector, one after another, in the shapes of the arrays."""
    parts, end = [], 0
    for each in arrays:
        end += each.size
        parts.append(joined[end - each.size : end].reshape(each.shape))
    return parts


def all_to_host(arrays: Sequence[Any]) -> Sequence[Any]:
    """Arrays of one type and in one place, for one wait in all."""
    if not (arrays and on_device(arrays[0])):
        return arrays
    return parts_like(to_host(np.concatenate([each.ravel() for each in arrays])), arrays)


def to_device_of(other: object, values: Any) -> NDArray[Any]:
    """The values on the GPU or the host, wherever `other` is; a copy only if they must move."""
    return namespace(other).asarray(values) if on_device(other) else to_host(values)


def put(target: NDArray[Any], values: Any) -> None:
    """target[...] = values, wherever each of them is."""
    target[...] = to_device_of(target, values)
