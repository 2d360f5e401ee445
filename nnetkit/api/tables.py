"""One reader and one writer for every kind of Kaldi table."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from nnetkit.api.table_kinds import check_value, holder_of
from nnetkit.base import log
from nnetkit.base.devices import to_host
from nnetkit.base.errors import NnetkitError
from nnetkit.base.forks import ForkSafeLock
from nnetkit.io import tables
from nnetkit.io.files import input_name, is_command, is_regular_file, is_specifier, split_offset
from nnetkit.io.specifiers import parse_rspecifier

_DISCARDED = "it was discarded when a write failed"
# Readers that a forked child may not use. It may not close them either, as a thread that it
# lacks may hold their files' locks.
_inherited: list[object] = []


def _specifier(given: str | os.PathLike[str]) -> str:
    """A plain path is a script if it ends in .scp, and otherwise an archive."""
    name = os.fspath(given)
    if isinstance(given, str) and is_specifier(name):
        return name
    return f"{'scp' if name.endswith('.scp') else 'ark'}:{name}"


class TableReader:
    """Iterate for (key, value) in the table's order, or index by key.

    Threads and forked processes may share a reader, and it can be pickled.
    Commands in the table's name or in its script lines run only with `allow_commands`.
    """

    _unread: tables.TableReader[Any] | None  # opened, for the first pass
    _lookup: tables.RandomAccessReader[Any] | None

    def __init__(
        self,
        rspecifier: str | os.PathLike[str],
        kind: str = "matrix",
        *,
        allow_commands: bool = False,
    ) -> None:
        self._configure(_specifier(rspecifier), kind, allow_commands)
        self._unread = self._open(tables.TableReader)  # a bad name fails here

    def _configure(self, rspecifier: str, kind: str, allow_commands: bool) -> None:
        self._rspecifier, self._kind, self._allow_commands = rspecifier, kind, allow_commands
        specifier = parse_rspecifier(rspecifier)
        self._name, self._is_script = input_name(specifier.filename), specifier.is_script
        self._is_file = is_regular_file(split_offset(specifier.filename)[0])
        self._can_reopen = self._is_file or is_command(specifier.filename)
        self._is_consumed = False
        self._unread = None
        self._lookup = None
        self._lock, self._process = ForkSafeLock(), os.getpid()

    def __getstate__(self) -> tuple[str, str, bool]:
        if not self._can_reopen:
            raise NnetkitError(f"cannot pickle a reader of {self._name}: it is no file or command")
        return self._rspecifier, self._kind, self._allow_commands

    def __setstate__(self, state: tuple[str, str, bool]) -> None:
        self._configure(*state)

    def _open(self, reader_class: Any) -> Any:
        if self._is_consumed and not self._can_reopen:
            raise NnetkitError(
                f"{self._name} can be read only once, and by one process; save it to a file"
            )
        holder = holder_of(self._kind)
        return reader_class(self._rspecifier, holder, allow_commands=self._allow_commands)

    def _notice_fork(self) -> None:
        """A child goes on with what is in files or in memory. A pipe stays its parent's."""
        if self._process == os.getpid():
            return
        self._process, self._is_consumed = os.getpid(), True
        _inherited.append(self._unread)
        self._unread = None
        if self._lock.was_held_at_fork or not (self._is_file or self._is_script):
            _inherited.append(self._lookup)
            self._lookup = None

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        with self._lock:
            self._notice_fork()
            reader, self._unread = self._unread or self._open(tables.TableReader), None
            self._is_consumed = True
        return _Entries(reader, self._is_file)

    def _by_key(self) -> tables.RandomAccessReader[Any]:
        self._notice_fork()
        if self._lookup is None:
            # Opened first, since the writer of a named pipe dies if it has no reader for a moment.
            self._lookup, self._is_consumed = self._open(tables.RandomAccessReader), True
            if self._unread is not None:
                self._unread.close()
                self._unread = None
        return self._lookup

    def __contains__(self, key: str) -> bool:
        with self._lock:
            return key in self._by_key()

    def __getitem__(self, key: str) -> Any:
        with self._lock:
            value = self._by_key().get(key)
        if value is None:
            raise KeyError(key)
        return copy.deepcopy(value)  # the reader may hand the same object out again

    def close(self) -> None:
        with self._lock:
            self._notice_fork()
            opened, self._unread, self._lookup = (self._unread, self._lookup), None, None
            for each in opened:
                if each is not None:
                    each.close()

    def __enter__(self) -> TableReader:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()


class _Entries:
    """One pass over a table. Threads that share it get each entry once between them."""

    def __init__(self, reader: tables.TableReader[Any], is_file: bool) -> None:
        self._name, self._is_file = reader.name, is_file
        self._entries = self._read(reader)
        self._lock, self._process = ForkSafeLock(), os.getpid()

    @staticmethod
    def _read(reader: tables.TableReader[Any]) -> Iterator[tuple[str, Any]]:
        with reader:  # also closes it when a loop is left early
            yield from reader

    def __iter__(self) -> _Entries:
        return self

    def __next__(self) -> tuple[str, Any]:
        with self._lock:
            if self._lock.was_held_at_fork or not (self._is_file or self._process == os.getpid()):
                raise NnetkitError(
                    f"this pass over {self._name} belongs to the parent process; "
                    "iterate over the reader anew"
                )
            return next(self._entries)


class TableWriter:
    """Files take their names on `close`, or when a `with` block ends without an exception.

    Threads may share a writer. Processes may not.
    """

    def __init__(
        self,
        wspecifier: str | os.PathLike[str],
        kind: str = "matrix",
        *,
        allow_commands: bool = False,
    ) -> None:
        self._kind = kind
        self._why_ended = ""
        self._writer = tables.TableWriter(
            _specifier(wspecifier), holder_of(kind), allow_commands=allow_commands
        )
        self._lock, self._process = ForkSafeLock(), os.getpid()

    def _refuse_other_process(self) -> NoReturn:
        raise NnetkitError(
            f"only the process that opened {self._writer.name} can write to it; "
            "send that process the values, or give each worker a table of its own"
        )

    __getstate__ = _refuse_other_process

    def write(self, key: str, value: Any) -> None:
        """A value of the wrong type is only refused. Any other failure discards the table."""
        if self._process != os.getpid():
            self._refuse_other_process()
        with self._lock:
            if self._why_ended:
                raise NnetkitError(f"cannot write to {self._writer.name}: {self._why_ended}")
            value = to_host(value)
            check_value(key, value, self._kind)
            try:
                self._writer.write(key, value)
            except BaseException:  # half an entry may have gone out, and would swallow the next
                self._why_ended = _DISCARDED
                self._writer.__exit__(*sys.exc_info())
                raise

    __setitem__ = write

    def close(self) -> None:
        self.__exit__(None, None, None)

    def __del__(self) -> None:
        if getattr(self, "_process", None) == os.getpid() and not self._why_ended:
            log.warn(f"{self._writer.name} is not complete: its TableWriter was never closed")

    def __enter__(self) -> TableWriter:
        return self

    def __exit__(self, *failure: object) -> None:
        if self._process != os.getpid():
            return
        with self._lock:
            if self._why_ended == _DISCARDED and not failure[0]:
                raise NnetkitError(f"{self._writer.name} is not complete: {_DISCARDED}")
            self._why_ended = self._why_ended or "it is closed"
            self._writer.__exit__(*failure)
