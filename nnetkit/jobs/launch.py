"""Starts our own tools as an array of jobs, through a `$cmd` such as nnet-jobs or queue.pl."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Sequence
from pathlib import Path

from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.jobs.supervision import supervised


class ShellOperator(str):
    """A word that the shell should interpret."""


PIPE = ShellOperator("|")


def _literal(word: str) -> str:
    """Quoted without spaces, since `$cmd` puts quotes of its own around words that have them."""
    if isinstance(word, ShellOperator) or re.fullmatch(r"[\w./,:=+-]+", word, re.ASCII):
        return word
    spelled = re.sub(rb"[^\w./,:=+-]", lambda byte: b"\\x%02x" % byte[0][0], os.fsencode(word))
    return f"$'{spelled.decode()}'"


def _search_path() -> str:
    """With the tools of this installation first, which need not be on PATH."""
    checkout = Path(__file__).parents[2] / "bin"
    folders = [checkout] if (checkout / "nnetkit").exists() else []
    folders += [Path(sysconfig.get_path("scripts")), Path(sys.executable).parent]
    return os.pathsep.join([*map(str, dict.fromkeys(folders)), os.environ.get("PATH", os.defpath)])


def threads_of_a_job(cmd: str, jobs: int, threads_here: int) -> int:
    """What `cmd` reserves for each job. Else jobs share this machine, or have one elsewhere."""
    if reserved := re.search(r"\s(?:--num[-_]threads[=\s]|-pe\s+smp\s)\s*([0-9]{1,3})\b", cmd):
        return max(1, int(reserved[1]))
    is_local = re.match(r"\s*(\S*/)?(nnet-jobs|run\.pl)\b", cmd)
    uses_dask = re.search(r"\s--(scheduler|cluster)\b", cmd)
    return max(1, threads_here // jobs) if is_local and not uses_dask else 1


def launch(cmd: str, count: int, describe: Callable[[str], tuple[Path, Sequence[str]]]) -> None:
    """Run jobs 1 to `count` through the runner `cmd`, and raise an error if any fails.

    `describe(number)` gives a job's log and command. It is called with a placeholder such as
    "JOB", which the runner replaces by each job's number.
    """
    name = "JOB"
    while name in repr(describe("")):  # the runner would replace it in a path too
        name += "X"
    log_path, words = describe(name)
    pipefail = ["set", "-o", "pipefail", ";"] if PIPE in words else []
    try:
        runner = shlex.split(cmd)
    except ValueError:
        runner = []
    if not runner:
        raise UsageError(f"bad value in {quoted('--cmd=' + cmd)}: expected a command")
    if runner[0].endswith(".pl") and re.search(r"[^\w./,:=+@%-]", str(log_path)):
        raise NnetkitError(
            f"{runner[0]} would hand the name {quoted(str(log_path), 200)} to a shell without "
            "quotes; use a folder with a plain name, or nnet-jobs"
        )
    line = [*runner, f"{name}=1:{count}", str(log_path), *pipefail, *map(_literal, words)]
    environment = {**os.environ, "PATH": _search_path()}
    if not shutil.which(runner[0], path=environment["PATH"]):
        raise NnetkitError(f"cannot run --cmd={quoted(cmd, 200)}: it is not on PATH")
    with supervised(line, env=environment, stderr=subprocess.PIPE) as process:
        said = process.communicate()[1].decode(errors="replace").strip()
    if process.returncode:
        cause = re.sub(r"^ERROR \(\S+\) ", "", said.rpartition("\n")[2])
        raise NnetkitError(cause or f"{runner[0]} failed; see {log_path}")
    if said:
        sys.stderr.write(said + "\n")
