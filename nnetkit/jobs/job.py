"""One shell command with its log, in the form that Kaldi's scripts expect."""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from nnetkit.base.errors import NnetkitError

_POLL_S = 0.25
_TAIL_BYTES = 1 << 16
_ENDED = re.compile(r"# Ended \(code (\d+)(; signal \d+)?\).*")

# Its input closes when the process that started it dies, however that happens.
_WATCHDOG = """read -r group && ! read -r _ || exit
kill -TERM -- "-$group"
for _ in {1..50}; do kill -0 -- "-$group" || exit; sleep 0.1; done
kill -KILL -- "-$group"
"""
# The process names itself to the watchdog, so that there is no moment at which it runs unwatched.
_REPORT_AND_RUN = 'echo $$ >&0 && exec "$@" </dev/null'


class Job(NamedTuple):
    command: str
    log_path: str
    folder: str  # where it runs
    environment: Mapping[str, str]  # added to that of the process that runs it
    threads: int = 1


@contextmanager
def supervised(words: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process that, with all its children, outlives neither the block nor this process.

    Otherwise a job whose runner was killed would race with the attempt that replaces it.
    """
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    watchdog = subprocess.Popen(
        ["bash", "-c", _WATCHDOG], bufsize=0, stdin=subprocess.PIPE, start_new_session=True, **quiet
    )
    assert watchdog.stdin
    with watchdog:
        line = ["bash", "-c", _REPORT_AND_RUN, "bash", *words]
        process = subprocess.Popen(line, stdin=watchdog.stdin, start_new_session=True, **options)
        try:
            yield process
        finally:
            with suppress(BrokenPipeError), watchdog.stdin:
                if process.poll() is not None:
                    watchdog.stdin.write(b"\n")
            process.wait()


def run_job(job: Job, is_cancelled: Callable[[], bool]) -> int:
    """Returns the exit code. A job that is cancelled leaves its log without an end."""
    path = os.path.join(job.folder, job.log_path)
    started = time.monotonic()
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as stream:
            stream.write(os.fsencode(f"# {job.command}\n# Started at {_now()}\n#\n"))
        with open(path, "ab", buffering=0) as stream:
            environment = {**os.environ, **job.environment}
            options = {"cwd": job.folder, "env": environment, "stdout": stream, "stderr": stream}
            with supervised(["bash", "-c", job.command], **options) as process:
                while process.returncode is None:
                    if is_cancelled():
                        return 1
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_S)
            code = process.returncode if process.returncode >= 0 else 128 - process.returncode
            seconds = round(time.monotonic() - started)
            stream.write(
                f"# Accounting: time={seconds} threads={job.threads}\n"
                f"# Ended (code {code}) at {_now()}, elapsed time {seconds} seconds\n".encode()
            )
    except OSError as error:
        raise NnetkitError(f"cannot run the job of {job.log_path}: {error.strerror}") from None
    return code


def _now() -> str:
    return time.strftime("%a %b %e %H:%M:%S %Z %Y")


def _last_lines(path: str) -> list[str]:
    try:
        with open(path, "rb") as stream:
            stream.seek(max(0, os.fstat(stream.fileno()).st_size - _TAIL_BYTES))
            return stream.read().decode(errors="replace").splitlines()
    except OSError:
        return []


def logged_code(log_path: str) -> int | None:
    """How the job of this log ended, or None if it has not."""
    ended = _ENDED.fullmatch("".join(_last_lines(log_path)[-1:]))
    return int(ended[1]) or int(bool(ended[2])) if ended else None


def logged_cause(log_path: str) -> str:
    """The line that most likely says why the job failed."""
    lines = [line for line in _last_lines(log_path) if line.strip() and not line.startswith("#")]
    errors = [line.removeprefix("ERROR ") for line in lines if line.startswith("ERROR")]
    return "".join(errors[:1] or lines[-1:])[:600]
