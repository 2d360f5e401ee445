"""What the table and feature tools share: the loop over entries, and counting what is skipped."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, located, quoted
from nnetkit.base.options import option
from nnetkit.io.files import input_name, is_specifier, open_output
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.scripts import read_value
from nnetkit.io.tables import RandomAccessReader, TableReader, TableWriter
from nnetkit.io.tokens import Writer

T = TypeVar("T")


@dataclass
class FileOptions:
    binary: bool = option(True, "Write a single file in binary; for tables, 'ark,t:' means text")


class Skip(NnetkitError):
    """Leaves one entry out, for the reason given."""


class Tally:
    """Counts the entries of one input, and names each that is skipped.

    The work on an entry goes in `with tally.entry(key):`, and `tally.finish()` logs the counts.
    """

    def __init__(self, source: str | TableReader[Any]) -> None:
        """What a reader skips by itself is counted too."""
        self._reader = None if isinstance(source, str) else source
        self.source = source if isinstance(source, str) else source.name
        self.done = self.skipped = 0
        self._key = ""

    def skip(self, key: str, reason: str) -> None:
        self.skipped += 1
        log.warn(f"skipping {quoted(key, 200)}: {reason}")

    def entry(self, key: str) -> Tally:
        """Counts a `with` block as done, or as skipped if it raises Skip. Errors get the key."""
        self._key = key
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if error is None:
            self.done += 1
        elif isinstance(error, Skip):
            self.skip(self._key, str(error))
            return True
        elif isinstance(error, NnetkitError) and not self._names_the_source(str(error)):
            raise NnetkitError(f"{self.source}, key {quoted(self._key, 200)}: {error}") from None
        return False

    def _names_the_source(self, message: str) -> bool:
        """True of an error from reading the entry, which needs no second key and table."""
        return re.match(rf"(key '.*?' in )?{re.escape(self.source)}[,:] ", message) is not None

    def finish(self, may_be_empty: bool = False) -> None:
        self.skipped += self._reader.skipped if self._reader else 0
        if not self.done and not may_be_empty:
            cause = f"all {self.skipped} entries were skipped" if self.skipped else "it is empty"
            raise NnetkitError(f"nothing to write from {self.source}: {cause}")
        log.info(f"Done {self.done} entries, skipped {self.skipped}.")


def map_table(
    rspecifier: str,
    wspecifier: str,
    holder: ObjectHolder[T],
    function: Callable[[str, T], Any],
    *,
    output: ObjectHolder[Any] | None = None,
    may_be_empty: bool = False,
) -> None:
    """Write `function(key, value)` for each entry, with the input's holder unless `output`."""
    with (
        TableReader(rspecifier, holder) as reader,
        TableWriter(wspecifier, output or holder) as writer,
    ):
        tally = Tally(reader)
        for key, value in log.progress(reader):
            try:  # entering the tally for every entry would slow a table of tiny ones
                writer.write(key, function(key, value))
                tally.done += 1
            except NnetkitError:
                with tally.entry(key):
                    raise
        tally.finish(may_be_empty)


def are_tables(*names: str) -> bool:
    """Whether the arguments are tables. They must all be, or all be single files."""
    tables = [name for name in names if is_specifier(name)]
    for name in names:
        if tables and name not in tables:
            raise UsageError(
                f"{quoted(tables[0], 200)} is a table but {quoted(name, 200)} is a single file; "
                "put 'ark:' or 'scp:' in front of it"
            )
    return bool(tables)


def write_value(wxfilename: str, holder: ObjectHolder[Any], value: Any, binary: bool) -> None:
    with open_output(wxfilename) as stream:
        writer = Writer(stream, binary)
        if holder.marked:
            writer.header()
        holder.write(writer, value)


def map_table_or_file(
    arguments: list[str],
    holder: ObjectHolder[T],
    function: Callable[[str, T], Any],
    binary: bool,
    output: ObjectHolder[Any] | None = None,
) -> None:
    source, target = arguments
    if are_tables(source, target):
        return map_table(source, target, holder, function, output=output)
    value = read_value(source, holder)
    with located(input_name(source)):
        result = function("", value)
    write_value(target, output or holder, result, binary)


def optional_lookup(
    rspecifier: str, holder: ObjectHolder[T], utt2spk: str = ""
) -> AbstractContextManager[RandomAccessReader[T] | None]:
    return RandomAccessReader(rspecifier, holder, utt2spk) if rspecifier else nullcontext()


def optional_writer(
    wspecifier: str, holder: ObjectHolder[T]
) -> AbstractContextManager[TableWriter[T] | None]:
    return TableWriter(wspecifier, holder) if wspecifier else nullcontext()


def found_in(table: RandomAccessReader[T], key: str) -> T:
    """The key's value; an entry that has none is skipped."""
    value = table.get(key)
    if value is None:
        raise Skip(f"{table.name} has no entry for it")
    return value
