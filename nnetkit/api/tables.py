"""One reader and one writer for every kind of Kaldi table."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np

from nnetkit.base.devices import to_host
from nnetkit.base.errors import NnetkitError, quoted, suggestion
from nnetkit.io import tables
from nnetkit.io.files import is_specifier
from nnetkit.io.holders import ObjectHolder

_DISCARDED = "it was discarded when a write failed"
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


def _holder(kind: str) -> ObjectHolder[Any]:
    if kind not in _HOLDERS:
        nearest = suggestion(kind, _HOLDERS) or f"; the kinds are {', '.join(_HOLDERS)}"
        raise NnetkitError(f"there is no kind of table {quoted(kind)}{nearest}")
    module, name = _HOLDERS[kind].split(".")
    holder: ObjectHolder[Any] = getattr(import_module(f"nnetkit.io.{module}"), name)
    return holder


def _specifier(given: str | os.PathLike[str]) -> str:
    """A plain path is a script if it ends in .scp, and otherwise an archive."""
    name = os.fspath(given)
    if isinstance(given, str) and is_specifier(name):
        return name
    return f"{'scp' if name.endswith('.scp') else 'ark'}:{name}"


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


def _check_value(key: str, value: Any, kind: str) -> None:
    expected, fits = _VALUES[kind]
    with suppress(TypeError, ValueError, AttributeError):
        if fits(value):
            return
    found = type(value).__name__
    if isinstance(value, np.ndarray):
        found = f"an array of {value.dtype} and shape {value.shape}"
    raise NnetkitError(f"key {quoted(str(key))}: a {kind} table takes {expected}, not {found}")


class TableReader:
    """Iterate for (key, value) in the table's order, or index by key.

    Commands in the table's name or in its script lines run only with `allow_commands`.
    """

    def __init__(
        self,
        rspecifier: str | os.PathLike[str],
        kind: str = "matrix",
        *,
        allow_commands: bool = False,
    ) -> None:
        self._arguments = _specifier(rspecifier), _holder(kind)
        self._allow_commands = allow_commands
        self._unread: tables.TableReader[Any] | None = self._open()  # a bad name fails here
        self._lookup: tables.RandomAccessReader[Any] | None = None

    def _open(self) -> tables.TableReader[Any]:
        return tables.TableReader(*self._arguments, allow_commands=self._allow_commands)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        reader, self._unread = self._unread or self._open(), None
        with reader:
            yield from reader

    def _by_key(self) -> tables.RandomAccessReader[Any]:
        if self._lookup is None:
            self.close()
            self._lookup = tables.RandomAccessReader(
                *self._arguments, allow_commands=self._allow_commands
            )
        return self._lookup

    def __contains__(self, key: str) -> bool:
        return key in self._by_key()

    def __getitem__(self, key: str) -> Any:
        value = self._by_key().get(key)
        if value is None:
            raise KeyError(key)
        return value.copy() if isinstance(value, np.ndarray) else value

    def close(self) -> None:
        opened, self._unread, self._lookup = (self._unread, self._lookup), None, None
        for each in opened:
            if each is not None:
                each.close()

    def __enter__(self) -> TableReader:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()


class TableWriter:
    """Files take their names on `close`, or when a `with` block ends without an exception."""

    def __init__(
        self,
        wspecifier: str | os.PathLike[str],
        kind: str = "matrix",
        *,
        allow_commands: bool = False,
    ) -> None:
        self._kind, self._ended = kind, ""
        self._writer = tables.TableWriter(
            _specifier(wspecifier), _holder(kind), allow_commands=allow_commands
        )

    def write(self, key: str, value: Any) -> None:
        """A value of the wrong type is only refused. Any other failure discards the table."""
        if self._ended:
            raise NnetkitError(f"cannot write to {self._writer.name}: {self._ended}")
        value = to_host(value)
        _check_value(key, value, self._kind)
        try:
            self._writer.write(key, value)
        except BaseException:  # half an entry may have gone out, and would swallow the next
            self.__exit__(*sys.exc_info())
            self._ended = _DISCARDED
            raise

    __setitem__ = write

    def close(self) -> None:
        self.__exit__(None, None, None)

    def __enter__(self) -> TableWriter:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._ended == _DISCARDED and not failure[0]:
            raise NnetkitError(f"{self._writer.name} is not complete: {_DISCARDED}")
        self._ended = self._ended or "it is closed"
        self._writer.__exit__(*failure)
