"""One shell command with its log, in the form that Kaldi's scripts expect."""

from __future__ import annotations

import fcntl
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.jobs.supervision import supervised

POLL_SECONDS = 0.25
_TAIL_BYTES = 1 << 16
_ENDED = re.compile(r"# Ended \(code (\d+)(; signal \d+)?\)")

# Linux limits one argument to 128 kB, so a command reaches bash in pieces, which this joins.
_PIECE_BYTES = 100_000
_JOIN_AND_RUN = 'printf -v _command %s "$@"; set --; eval "$_command"'

# As with queue.pl, path.sh sets up the other machine. The caller's PATH stays in front, so that
# a name means the same program in both places.
_READ_PATH_SH = "if [ -f path.sh ]; then _path=$PATH; . ./path.sh; PATH=$_path:$PATH; fi\n"


class Job(NamedTuple):
    command: str
    log_path: str
    folder: str  # where it runs
    threads: int = 1


def run_job(
    job: Job,
    is_cancelled: Callable[[], bool],
    worker_environment: Mapping[str, str] | None = None,
) -> int | None:
    """Return the exit code. A job that is cancelled gives None, and its log has no end.

    `worker_environment` is given when the job has been sent here from another process.
    """
    path = os.path.join(job.folder, job.log_path)
    is_remote = worker_environment is not None
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab", buffering=0) as log_file:
            if os.path.isfile(path):  # and not /dev/null, which all jobs may share
                if not _wait_for_lock(log_file, job, is_cancelled):
                    return None
                log_file.truncate(0)
            host = f"# Running on {socket.gethostname()}\n" if is_remote else ""
            log_file.write(os.fsencode(f"# {job.command}\n{host}# Started at {_now()}\n#\n"))
            started = time.monotonic()
            code = _run_command(job, log_file, is_cancelled, worker_environment)
            if code is None:
                return None
            seconds = round(time.monotonic() - started)
            log_file.write(
                f"# Accounting: time={seconds} threads={job.threads}\n"
                f"# Ended (code {code}) at {_now()}, elapsed time {seconds} seconds\n".encode()
            )
            with suppress(OSError):  # or what the job left in the background would keep the lock
                fcntl.flock(log_file, fcntl.LOCK_UN)
            return code
    except OSError as error:
        raise NnetkitError(f"cannot run the job of {job.log_path}: {error.strerror}") from None


def _wait_for_lock(log_file: BinaryIO, job: Job, is_cancelled: Callable[[], bool]) -> bool:
    """Wait until no other copy of the job runs. False if this copy is cancelled meanwhile.

    Dask hands a job on as soon as it loses a worker, when the first copy may still be writing.
    The processes of a copy inherit the locked log, so the lock lasts until the last has ended.
    """
    has_warned = False
    while not is_cancelled():
        try:
            fcntl.flock(log_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not has_warned:
                log.warn(f"waiting for the end of another job that writes {job.log_path}")
                has_warned = True
            time.sleep(POLL_SECONDS)
            continue
        except OSError as error:  # a file system that is mounted without locks
            log.warn(f"cannot lock {job.log_path} against a second copy: {error.strerror}")
        return True
    return False


def _run_command(
    job: Job,
    log_file: BinaryIO,
    is_cancelled: Callable[[], bool],
    worker_environment: Mapping[str, str] | None,
) -> int | None:
    script = os.fsencode(job.command if worker_environment is None else _READ_PATH_SH + job.command)
    pieces = [
        os.fsdecode(script[at : at + _PIECE_BYTES]) for at in range(0, len(script), _PIECE_BYTES)
    ]
    with supervised(
        ["bash", "-c", _JOIN_AND_RUN, "bash", *pieces],
        keep_open=[log_file.fileno()],
        cwd=job.folder,
        env=worker_environment,
        stdout=log_file,
        stderr=log_file,
    ) as process:
        while process.returncode is None:
            if is_cancelled():
                return None
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
    # Python gives -N for signal N, and the shell 128 + N.
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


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
    """The exit code at the end of a log of ours or of run.pl, or None if its job has not ended."""
    lines = _last_lines(log_path)
    ended = _ENDED.match(lines[-1]) if lines else None  # an earlier one may be the job's output
    if not ended:
        return None
    code, signal = ended.groups()
    return 1 if signal and code == "0" else int(code)


def mentions_an_end(log_path: str) -> bool:
    return any(map(_ENDED.match, _last_lines(log_path)))


def logged_cause(log_path: str) -> str:
    """The line that most likely says why the job failed: the first error, or else the last."""
    lines = [line for line in _last_lines(log_path) if line.strip() and not line.startswith("#")]
    for line in lines:
        if line.startswith("ERROR"):
            return line.removeprefix("ERROR ")[:600]
    return lines[-1][:600] if lines else ""
