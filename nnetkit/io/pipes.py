"""Shell commands as streams. One that fails raises an error when its block ends."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.forks import keep_from_children

_BUFFER_BYTES = 1 << 16
_WIDE_PIPE_BYTES = 1 << 18
_SHOWN_LENGTH = 400
_BROKEN_PIPE_STATUSES = (-signal.SIGPIPE, 128 + signal.SIGPIPE)

# The dispatcher's way to start some commands without a shell. It gives None for the others, or else
# an object with Popen's `stdout`, `terminate` and `wait`.
start_without_shell: Callable[[str], Any] | None = None


def _in_shell(command: str, piped: str, buffer_bytes: int = -1) -> Any:
    """`piped` is stdin or stdout."""
    import subprocess

    streams: dict[str, Any] = {piped: subprocess.PIPE}
    return subprocess.Popen(command, buffer_bytes, shell=True, **streams)


def widen_pipe(stream: BinaryIO) -> None:
    """Lets the command at its other end work on while we compute a batch. It leaves files alone.

    Few pipes get this, since Linux gives those of one user only 64 MB in all.
    """
    if sys.platform == "linux" and not stream.seekable():
        import fcntl

        with suppress(OSError, ValueError):
            if fcntl.fcntl(stream, fcntl.F_GETPIPE_SZ) < _WIDE_PIPE_BYTES:
                fcntl.fcntl(stream, fcntl.F_SETPIPE_SZ, _WIDE_PIPE_BYTES)


def _failure(command: str, status: int) -> NnetkitError:
    how = f"was killed by signal {-status}" if status < 0 else f"failed with exit status {status}"
    hint = " (the shell did not find the program)" if status == 127 else ""
    return NnetkitError(f"the command {quoted(command, _SHOWN_LENGTH)} {how}{hint}")


def _has_no_writer(pipe: BinaryIO) -> bool:
    import select

    poller = select.poll()
    poller.register(pipe, select.POLLIN)
    return any(events & select.POLLHUP for _, events in poller.poll(0))


@contextmanager
def command_output(command: str) -> Iterator[BinaryIO]:
    process = (start_without_shell and start_without_shell(command)) or _in_shell(command, "stdout")
    pipe = process.stdout
    keep_from_children(pipe)
    # A command that we stop listening to fails through no fault of its own.
    ran_to_end = False
    try:
        yield pipe
        # A little may be left, such as a last newline. If there is more, we stopped early.
        pipe.read1(_BUFFER_BYTES)
        ran_to_end = not pipe.read1(_BUFFER_BYTES)
    except NnetkitError:
        ran_to_end = _has_no_writer(pipe)  # its failure would explain the bad data
        raise
    finally:
        pipe.close()
        if not ran_to_end and sys.exc_info()[0] not in (None, GeneratorExit):
            process.terminate()
        status = process.wait()
        if ran_to_end and status and status not in _BROKEN_PIPE_STATUSES:
            raise _failure(command, status) from None


@contextmanager
def command_input(command: str) -> Iterator[BinaryIO]:
    sys.stdout.flush()
    process = _in_shell(command, "stdin", _BUFFER_BYTES)
    keep_from_children(process.stdin)
    try:
        yield process.stdin
        process.stdin.close()
    finally:
        with suppress(BrokenPipeError):
            process.stdin.close()
        status = process.wait()
        if status in _BROKEN_PIPE_STATUSES and sys.exc_info()[0] is None:
            raise BrokenPipeError
        if status and status not in _BROKEN_PIPE_STATUSES:
            raise _failure(command, status) from None
