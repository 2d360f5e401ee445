"""Kaldi's extended file names: a path, `-`, `command |`, `| command` or `path:offset`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, BinaryIO

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.disk_files import file_input, file_output

if TYPE_CHECKING:
    from pathlib import Path

_NAME_LIMIT = 400
_NO_COMMANDS = "NNETKIT_NO_COMMANDS"
_SPECIFIER = re.compile(r"(?:\w{1,3},)*(?:ark|scp)(?:,\w{1,3})*:")


def is_specifier(name: str) -> bool:
    """Whether `name` is a table, such as `ark:feats.ark`, rather than one file."""
    return _SPECIFIER.match(name) is not None


def is_command(name: str) -> bool:
    return name.rstrip().endswith("|") or name.lstrip().startswith("|")


def is_regular_file(rxfilename: str) -> bool:
    """Whether it can be read again, and at any offset."""
    is_descriptor = rxfilename.startswith(("/dev/stdin", "/dev/fd/", "/proc/"))
    return rxfilename != "-" and not is_descriptor and os.path.isfile(rxfilename)


def split_offset(rxfilename: str) -> tuple[str, int | None]:
    path, colon, digits = rxfilename.rpartition(":")
    if colon and digits.isascii() and digits.isdigit() and len(digits) <= 18:
        return path, int(digits)
    return rxfilename, None


def input_name(rxfilename: str) -> str:
    """What messages call an input."""
    return "standard input" if rxfilename in ("", "-") else _printable(rxfilename)


def output_name(wxfilename: str) -> str:
    return "standard output" if wxfilename in ("", "-") else _printable(wxfilename)


def _printable(name: str) -> str:
    plain = name.isprintable() and len(name) <= _NAME_LIMIT and not is_command(name)
    return name if plain and name == name.strip() else quoted(name, _NAME_LIMIT)


def _checked_name(name: str) -> str:
    if "\0" in name:
        raise NnetkitError(f"{_printable(name)} is not a file name: it holds a zero byte")
    if is_specifier(name):
        raise NnetkitError(
            f"{_printable(name)} names a table, but one file is expected here; "
            f"remove '{name.partition(':')[0]}:' or check the order of the arguments"
        )
    try:
        os.fsencode(name)
    except UnicodeEncodeError:  # it comes from a UTF-8 file, and the locale lacks its letters
        return os.fsdecode(name.encode("utf-8", "surrogateescape"))
    return name


@contextmanager
def commands_off() -> Iterator[None]:
    """Refuse pipes in the block. The variable reaches the jobs that it starts, too."""
    before = os.environ.get(_NO_COMMANDS)
    os.environ[_NO_COMMANDS] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ[_NO_COMMANDS]
        else:
            os.environ[_NO_COMMANDS] = before


def _check_command(name: str, allow_commands: bool) -> None:
    if os.environ.get(_NO_COMMANDS, "") not in ("", "0"):
        reason = f"--no-commands or {_NO_COMMANDS} turns commands off"
    elif not allow_commands:
        reason = "commands are turned off here; give a file, or in Python pass allow_commands=True"
    else:
        return
    raise NnetkitError(f"{_printable(name)} is a command, and {reason}")


def open_input(rxfilename: str, allow_commands: bool = True) -> AbstractContextManager[BinaryIO]:
    """A binary stream. A command that fails raises an error when the block ends."""
    rxfilename = _checked_name(rxfilename)
    if rxfilename in ("", "-"):
        return nullcontext(sys.stdin.buffer)
    if rxfilename.rstrip().endswith("|"):
        _check_command(rxfilename, allow_commands)
        from nnetkit.io.pipes import command_output

        return command_output(rxfilename.rstrip()[:-1].strip())
    if is_command(rxfilename):
        raise NnetkitError(f"cannot read {_printable(rxfilename)}: an input pipe ends with '|'")
    return _open_file(*split_offset(rxfilename))


def _open_file(path: str, offset: int | None) -> BinaryIO:
    try:
        stream = file_input(path)
    except OSError as error:
        hint = "; a command must end with '|'" if "|" in path or " -" in path else ""
        raise NnetkitError(f"cannot read {_printable(path)}: {error.strerror}{hint}") from None
    if offset:
        if not stream.seekable() or offset >= os.fstat(stream.fileno()).st_size:
            stream.close()
            raise NnetkitError(
                f"{_printable(path)} has no byte {offset}; it was cut or has been rewritten"
            )
        stream.seek(offset)
    return stream


def open_output(wxfilename: str, allow_commands: bool = True) -> AbstractContextManager[BinaryIO]:
    """A binary stream. A regular file gets its name only if the block ends without an error."""
    wxfilename = _checked_name(wxfilename)
    if wxfilename in ("", "-"):
        return _standard_output()
    name = _printable(wxfilename)
    if wxfilename.lstrip().startswith("|"):
        _check_command(wxfilename, allow_commands)
        from nnetkit.io.pipes import command_input

        return command_input(wxfilename.lstrip()[1:].strip())
    if "|" in wxfilename:
        raise NnetkitError(f"cannot write {name}: an output pipe starts with '|'")
    if split_offset(wxfilename)[1] is not None:
        raise NnetkitError(f"cannot write {name}: a name that ends in ':number' means an offset")
    return file_output(wxfilename, name)


def copy_file(source: Path, target: Path) -> None:
    """The copy appears whole or not at all. Its folder is made if need be."""
    import shutil

    with source.open("rb") as original:
        target.parent.mkdir(parents=True, exist_ok=True)
        with open_output(os.fspath(target), allow_commands=False) as stream:
            shutil.copyfileobj(original, stream)


@contextmanager
def _standard_output() -> Iterator[BinaryIO]:
    try:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    except OSError as error:
        if isinstance(error, BrokenPipeError) or error.filename is not None:
            raise  # the reader has had enough, or the error is about some other file
        raise NnetkitError(f"cannot write standard output: {error.strerror}") from None
