"""One reader and one writer for every kind of Kaldi table."""

from __future__ import annotations

import os
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np

from nnetkit.base.errors import NnetkitError, quoted, suggestion
from nnetkit.io import tables
from nnetkit.io.files import is_specifier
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
        self._kind = kind
        self._writer = tables.TableWriter(
            _specifier(wspecifier), _holder(kind), allow_commands=allow_commands
        )

    def write(self, key: str, value: Any) -> None:
        dimensions = {"matrix": 2, "vector": 1, "int-vector": 1}.get(self._kind)
        if dimensions:
            value = np.asarray(value)
            kinds = "iu" if self._kind == "int-vector" and value.size else "fiub"
            if value.ndim != dimensions or value.dtype.kind not in kinds:
                raise NnetkitError(
                    f"key {quoted(key)}: an array of {value.dtype} and shape {value.shape} "
                    f"does not belong in a table of the kind {quoted(self._kind)}"
                )
        self._writer.write(key, value)

    __setitem__ = write

    def close(self) -> None:
        self._writer.close()

    def __enter__(self) -> TableWriter:
        return self

    def __exit__(self, *failure: object) -> None:
        self._writer.__exit__(*failure)
