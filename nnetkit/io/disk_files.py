"""Files on disk: inputs that survive a fork, and outputs that appear whole or not at all."""

from __future__ import annotations

import errno
import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from nnetkit.base.errors import NnetkitError
from nnetkit.base.forks import keep_from_children
from nnetkit.io.publishing import publish

_BUFFER_BYTES = 1 << 16
_DESCRIPTOR_PATHS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


class _FileWithOwnPosition(io.RawIOBase):
    """The system's position in a file is shared with forked processes, so it is not used."""

    def __init__(self, file: io.FileIO) -> None:
        self._file, self._position = file, 0

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._file.fileno(), [buffer], self._position)
        self._position += count
        return count

    def readall(self) -> bytes:
        parts = []
        while part := os.pread(self._file.fileno(), 1 << 24, self._position):
            self._position += len(part)
            parts.append(part)
        return b"".join(parts)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset += os.fstat(self._file.fileno()).st_size
        self._position = offset + self._position if whence == os.SEEK_CUR else offset
        return self._position

    def fileno(self) -> int:
        return self._file.fileno()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()


def file_input(path: str) -> BinaryIO:
    file = io.FileIO(path)
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        return io.BufferedReader(_FileWithOwnPosition(file), _BUFFER_BYTES)
    return io.BufferedReader(file, _BUFFER_BYTES)


@contextmanager
def _failures_named(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise NnetkitError(f"cannot write {name}: {error.strerror}") from None


class _NamedOutput(io.FileIO):
    """Says which output a failed write belongs to, since several may be open."""

    shown_name = ""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            with _failures_named(self.shown_name):
                raise


@contextmanager
def _buffered_output(path: str, mode: str, name: str) -> Iterator[BinaryIO]:
    with _failures_named(name):
        raw = _NamedOutput(path, mode)
    raw.shown_name = name
    keep_from_children(raw)
    stream = io.BufferedWriter(raw, _BUFFER_BYTES)
    try:
        yield stream
        with _failures_named(name):
            stream.close()
    finally:
        with suppress(OSError, NnetkitError):
            stream.close()


@contextmanager
def file_output(path: str, name: str) -> Iterator[BinaryIO]:
    """A regular file is written under a hidden name first. `name` is for messages."""
    old_mode = None
    with _failures_named(name), suppress(FileNotFoundError):
        old_mode = os.stat(path).st_mode
        if not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    is_special = old_mode is not None and not stat.S_ISREG(old_mode)  # a device or a named pipe
    if is_special or path.startswith(_DESCRIPTOR_PATHS) or path.endswith("/"):
        with _buffered_output(path, "a", name) as stream:
            yield stream
        return
    target = os.path.realpath(path)  # recipes link archives into storage folders
    folder, base_name = os.path.split(target)
    temporary = os.path.join(folder, f".{base_name[:50]}.{os.urandom(4).hex()}.tmp")
    owner = os.getpid()  # a forked child that leaves this block must leave the file alone
    try:
        with _buffered_output(temporary, "x", name) as stream:
            yield stream
        if os.getpid() == owner:
            with _failures_named(name):
                if old_mode is not None:
                    os.chmod(temporary, stat.S_IMODE(old_mode))
                publish(temporary, target)
    except BaseException:
        if os.getpid() == owner:
            with suppress(OSError):
                os.unlink(temporary)
        raise
