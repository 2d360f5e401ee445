"""The kinds of value that a table may hold, by the names that the API gives them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np

from nnetkit.base.errors import NnetkitError, quoted, suggestion
from nnetkit.io.holders import ObjectHolder

_HOLDERS = {
    "matrix": "holders.STORED_MATRIX",
    "vector": "holders.STORED_VECTOR",
    "int-vector": "holders.INT_VECTOR",
    "int": "holders.INT",
    "float": "holders.FLOAT",
    "token": "holders.TOKEN",
    "tokens": "holders.TOKEN_VECTOR",
    "posterior": "holders.POSTERIOR",
    "wave": "audio.WAVE",
}


def holder_of(kind: str) -> ObjectHolder[Any]:
    if kind not in _HOLDERS:
        nearest = suggestion(kind, _HOLDERS) or f"; the kinds are {', '.join(_HOLDERS)}"
        raise NnetkitError(f"there is no kind of table {quoted(kind)}{nearest}")
    module, name = _HOLDERS[kind].split(".")
    holder: ObjectHolder[Any] = getattr(import_module(f"nnetkit.io.{module}"), name)
    return holder


def _is_array(value: Any, dimensions: tuple[int, ...], kinds: str = "fiub") -> bool:
    array = np.asarray(value)
    return array.ndim in dimensions and (array.dtype.kind in kinds or not array.size)


def _is_pair(label: Any, weight: Any) -> bool:
    return isinstance(label, Integral) and isinstance(weight, Real)


# For each kind, what its values are, and a test that may also raise an error for a wrong one.
_VALUES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "matrix": ("a matrix of numbers", lambda value: _is_array(value, (2,))),
    "vector": ("a vector of numbers", lambda value: _is_array(value, (1,))),
    "int-vector": ("a vector of integers", lambda value: _is_array(value, (1,), "iu")),
    "int": ("an integer", lambda value: _is_array(value, (0,), "iu")),
    "float": ("a number", lambda value: _is_array(value, (0,))),
    "token": ("a word", lambda value: isinstance(value, str)),
    "tokens": (
        "a list of words",
        lambda value: _is_list(value) and all(isinstance(word, str) for word in value),
    ),
    "posterior": (
        "a list of (label, weight) for each frame",
        lambda value: (
            _is_list(value)
            and all(_is_list(frame) and all(_is_pair(*pair) for pair in frame) for frame in value)
        ),
    ),
    "wave": (
        "an object with .samples and .rate",
        lambda value: _is_array(value.samples, (1, 2)) and isinstance(value.rate, Real),
    ),
}


def _is_list(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str)


def check_value(key: str, value: Any, kind: str) -> None:
    expected, fits = _VALUES[kind]
    with suppress(TypeError, ValueError, AttributeError):
        if fits(value):
            return
    found = type(value).__name__
    if isinstance(value, np.ndarray):
        found = f"an array of {value.dtype} and shape {value.shape}"
    raise NnetkitError(f"key {quoted(str(key))}: a {kind} table takes {expected}, not {found}")
