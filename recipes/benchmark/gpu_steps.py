"""Runs commands one after another within a time limit, and keeps their logs and a summary."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_LINES_IN_SUMMARY = 12
_SECONDS_TO_STOP = 5  # pytest needs a moment to list its failures


class Step(NamedTuple):
    name: str
    command: Sequence[str | Path]
    share: float  # of the time, relative to the other steps
    log: str  # the name of a file, which steps can share


def run_steps(
    steps: Sequence[Step], skipped: Mapping[str, str], folder: Path, seconds: float
) -> list[str]:
    """The names of those that failed. Time that a step does not use goes to those after it.

    `skipped` has the reason for each step that is left out.
    """
    folder.mkdir(parents=True, exist_ok=True)
    summary, failed = folder / "summary.txt", []
    for path in (summary, *(folder / step.log for step in steps)):
        path.write_text("")

    def report(text: str) -> None:
        print(text, flush=True)
        with summary.open("a") as file:  # at once, in case the whole run is ended
            print(text, file=file)

    for name, reason in skipped.items():
        report(f"== {name}: SKIPPED, {reason}")
    deadline = time.monotonic() + seconds
    for number, step in enumerate(steps):
        start, log = time.monotonic(), folder / step.log
        limit = (deadline - start) * step.share / sum(each.share for each in steps[number:])
        earlier_bytes = log.stat().st_size
        fault = _run(step.command, log, max(limit, 1))
        lines = log.read_bytes()[earlier_bytes:].decode(errors="replace").splitlines()
        report(f"== {step.name}: {fault or 'ok'}, {time.monotonic() - start:.0f} s ({step.log})")
        for line in lines[-_LINES_IN_SUMMARY:]:
            report(f"   {line[:200]}")
        if fault:
            failed.append(step.name)
    report(f"Failed: {', '.join(failed)}" if failed else "All steps passed")
    return failed


def _run(command: Sequence[str | Path], log: Path, seconds: float) -> str | None:
    """What went wrong, if anything."""
    with log.open("ab") as file:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    try:
        status = process.wait(seconds)
        return f"FAILED with status {status}" if status else None
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_STOP)
        return "STOPPED at its time limit"
    finally:
        _end_session(process.pid)
        process.wait()


def _end_session(session: int) -> None:
    """All that a step has started, since it would slow the next. Some have groups of their own."""
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == session:
                os.kill(pid, signal.SIGKILL)
