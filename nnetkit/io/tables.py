"""Tables, which map keys to values: read in order, looked up by key, or written.

With `allow_commands=False`, a pipe in a table's name or in a script line is an error.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, TypeVar

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io._small_values import key_as_bytes
from nnetkit.io.archives import archive_entries, encode_key
from nnetkit.io.files import input_name, is_regular_file, open_input, open_output, output_name
from nnetkit.io.holders import TOKEN, ObjectHolder
from nnetkit.io.pipes import widen_pipe
from nnetkit.io.publishing import publish_withheld
from nnetkit.io.scripts import ScriptLine, ValueLoader, script_index, script_lines
from nnetkit.io.specifiers import parse_rspecifier, parse_wspecifier
from nnetkit.io.text import encode_text
from nnetkit.io.tokens import BINARY_HEADER, Writer

if TYPE_CHECKING:
    from nnetkit.io.lookup import ArchiveLookup

T = TypeVar("T")
Self = TypeVar("Self", bound="_Table")


class _Table:
    name: str  # what messages call it
    _resources: ExitStack

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._resources.__exit__(*failure)

    def close(self) -> None:
        self.__exit__(None, None, None)


class TableReader(_Table, Generic[T]):
    """Yields (key, value) in the table's order, holding one entry at a time."""

    def __init__(
        self, rspecifier: str, holder: ObjectHolder[T], *, allow_commands: bool = True
    ) -> None:
        self.specifier = parse_rspecifier(rspecifier)
        self.name = input_name(self.specifier.filename)
        self.offset: int | None = None  # of the last value from an archive
        self.skipped = 0  # under the option 'p'; the rest of a damaged archive counts as one
        self._resources = ExitStack()
        stream = self._resources.enter_context(open_input(self.specifier.filename, allow_commands))
        self._stream = stream
        if self.specifier.is_script:
            self._entries = self._from_script(
                stream, ValueLoader(holder, self.name, allow_commands)
            )
        else:
            self._entries = self._from_archive(stream, holder)

    def __iter__(self) -> Iterator[tuple[str, T]]:
        return self._entries

    def __next__(self) -> tuple[str, T]:
        return next(self._entries)

    def expect_bursts(self) -> None:
        """Entries will be taken many at a time, with pauses between."""
        widen_pipe(self._stream)

    def stalls(self, seconds: float) -> bool:
        """Whether the input is a pipe that sends nothing for this long."""
        try:
            if self._stream.seekable():
                return False
            import select

            return not select.select([self._stream], [], [], seconds)[0]
        except (OSError, ValueError):  # it is closed, or has no descriptor
            return False

    # Both close the input at its end, so that a failed pipe is known before any output is kept.

    def _from_archive(self, stream: BinaryIO, holder: ObjectHolder[T]) -> Iterator[tuple[str, T]]:
        try:
            with self._resources:
                for key, value, offset in archive_entries(stream, self.name, holder):
                    self.offset = offset
                    yield key, value
        except NnetkitError as error:
            if not self.specifier.permissive:
                raise
            self.skipped += 1
            log.warn(f"{error}; the rest is skipped because of the option 'p'")

    def _from_script(self, stream: BinaryIO, loader: ValueLoader[T]) -> Iterator[tuple[str, T]]:
        self._resources.callback(loader.close)
        with self._resources:
            for line in script_lines(stream, self.name):
                value = _load(loader, line, self.specifier.permissive)
                if value is None:
                    self.skipped += 1
                else:
                    yield line.key, value


def _load(loader: ValueLoader[T], line: ScriptLine, permissive: bool) -> T | None:
    """The line's value, or None if it is unreadable and that is permitted."""
    try:
        return loader.load(line)
    except NnetkitError as error:
        if not permissive:
            raise
        log.warn(f"{error}; skipped because of the option 'p'")
        return None


class RandomAccessReader(_Table, Generic[T]):
    """Looks values up by key, or by the key's speaker if `utt2spk` names a table.

    Asking for one key twice in a row gives the same object, so copy it before changing it.
    """

    def __init__(
        self,
        rspecifier: str,
        holder: ObjectHolder[T],
        utt2spk: str = "",
        *,
        allow_commands: bool = True,
    ) -> None:
        from nnetkit.io.lookup import ArchiveLookup

        self._specifier = specifier = parse_rspecifier(rspecifier)
        self.name = input_name(specifier.filename)
        self._loader = ValueLoader(holder, self.name, allow_commands)
        self._lines: dict[str, ScriptLine] = {}
        self._archive: ArchiveLookup[T] | None = None
        self._speakers: RandomAccessReader[str] | None = None
        self._last_key: str | None = None
        self._last_value: T | None = None
        with ExitStack() as resources:
            resources.callback(self._loader.close)
            if utt2spk:
                speakers = RandomAccessReader(utt2spk, TOKEN, allow_commands=allow_commands)
                self._speakers = resources.enter_context(speakers)
            if specifier.is_script:
                self._lines = script_index(specifier.filename, allow_commands)
            else:
                reader = TableReader(rspecifier, holder, allow_commands=allow_commands)
                resources.enter_context(reader)
                # A word takes no more memory than its offset would.
                rereadable = holder is not TOKEN and is_regular_file(specifier.filename)
                self._archive = ArchiveLookup(reader, self._loader if rereadable else None)
            self._resources = resources.pop_all()

    def _find(self, key: str) -> T | None:
        if self._speakers is not None:
            key = self._speakers[key]
        if key != self._last_key:
            if self._archive is not None:
                self._last_value = self._archive.find(key)
            elif line := self._lines.get(key):
                self._last_value = _load(self._loader, line, self._specifier.permissive)
            else:
                self._last_value = None
            self._last_key = key
        return self._last_value

    def __contains__(self, key: str) -> bool:
        return self._find(key) is not None

    def get(self, key: str) -> T | None:
        value = self._find(key)
        if self._specifier.once and self._archive and self._last_key is not None:
            self._archive.forget(self._last_key)
        return value

    def __getitem__(self, key: str) -> T:
        value = self.get(key)
        if value is None:
            whose = f"{quoted(self._speakers[key])}, the speaker of " if self._speakers else ""
            raise NnetkitError(f"{self.name} has no entry for {whose}{quoted(key)}")
        return value


def _is_stream(wxfilename: str, output: BinaryIO) -> bool:
    """Whether it may be read while it is written."""
    return wxfilename in ("", "-", "/dev/stdout") or not output.seekable()


class TableWriter(_Table, Generic[T]):
    """Writes entries. Files get their names when the table is closed without an error.

    It writes an archive, an archive and a script that points into it, or, given only a script,
    each value into the file that the script names for its key.
    """

    def __init__(
        self, wspecifier: str, holder: ObjectHolder[T], *, allow_commands: bool = True
    ) -> None:
        self._specifier = specifier = parse_wspecifier(wspecifier)
        self._holder, self._allow_commands = holder, allow_commands
        self._archive: BinaryIO | None = None
        self._script: BinaryIO | None = None
        self._held_lines: list[bytes] | None = None  # of a script that goes into a pipe
        self._parts: list[Any] = []  # the bytes of the value that is being written
        self._writer = Writer.into_list(self._parts, specifier.binary)
        self._mark = BINARY_HEADER if holder.marked and specifier.binary else b""
        self._resources = ExitStack()
        archive, script = specifier.archive, specifier.script
        if archive is None:
            self.name = input_name(script or "")
            self._targets = script_index(script or "", allow_commands)
            return
        self.name = output_name(archive)
        with ExitStack() as resources:  # closed in reverse: the archive before its script
            if script is not None:
                self._script = resources.enter_context(open_output(script, allow_commands))
                if _is_stream(script, self._script):  # no line may be seen before the archive is
                    self._held_lines = []
                    resources.push(self._release_lines)
            self._archive = resources.enter_context(open_output(archive, allow_commands))
            is_stream = _is_stream(archive, self._archive)
            if script is not None and is_stream:
                raise NnetkitError(f"a script cannot point into {self.name}: it is not a file")
            is_awaited = is_stream and holder.awaited
            self._flush = is_awaited if specifier.flush is None else specifier.flush
            resources.push(self._flush_script)
            self._resources = resources.pop_all()

    def expect_bursts(self) -> None:
        """Entries will be written many at a time, with pauses between."""
        if self._archive:
            widen_pipe(self._archive)

    def _flush_script(self, failure: Any, *_: Any) -> None:
        """A full disk must show before the archive takes its name."""
        if self._script and not failure:
            self._script.flush()

    def _release_lines(self, failure: Any, *_: Any) -> None:
        if self._script and self._held_lines and not failure:
            publish_withheld()
            self._script.writelines(self._held_lines)

    def write(self, key: str, value: Any) -> None:
        """A value that is refused leaves nothing of itself in the table."""
        word = key_as_bytes(key) or encode_key(key) + b" "  # the first is a shortcut for ASCII
        archive = self._archive
        self._parts.clear()
        try:
            self._holder.write(self._writer, value)
        except NnetkitError as error:
            raise NnetkitError(f"key {quoted(key)}: {error}") from None
        if archive is None:
            return self._write_own_file(key)
        if self._script:
            path, offset = encode_text(self._specifier.archive or ""), archive.tell() + len(word)
            line = b"%s%s:%d\n" % (word, path, offset)
            if self._held_lines is None:
                self._script.write(line)
            else:
                self._held_lines.append(line)
        archive.write(word + self._mark)
        for part in self._parts:
            archive.write(part)
        if self._flush:
            archive.flush()

    def _write_own_file(self, key: str) -> None:
        line = self._targets.get(key)
        if line is not None:
            with open_output(line.location, self._allow_commands) as stream:
                stream.writelines([self._mark, *self._parts])
        elif self._specifier.permissive:
            log.warn(f"{self.name} names no file for {quoted(key)}; skipped because of 'p'")
        else:
            raise NnetkitError(
                f"{self.name} names no file for {quoted(key)}; to write a new script, "
                "use 'ark,scp:NAME.ark,NAME.scp'"
            )
