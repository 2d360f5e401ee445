"""Reads the arguments of Kaldi's run.pl, and runs the jobs that they describe."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.jobs.job import Job, logged_cause, logged_code, run_job

MAX_JOBS = 1_000_000
RANGE = re.compile(r"(\w+)=([0-9]{1,9})(?::([0-9]{1,9}))?", re.ASCII)

_EXPORTED = re.compile(r"(|LD_LIBRARY_|PYTHON)PATH|LANG|(LC|NNETKIT|KALDI)_\w+")

Outcomes = Generator[tuple[Job, int], None, None]  # with their exit codes, as they end


@dataclass
class JobsOptions:
    max_jobs_run: int = option(
        0, "Most jobs at a time (also -tc); 0 is what the cores, GPUs or workers can take"
    )
    pick: str = option(
        "all",
        "Which jobs to run, by their old logs; failed includes the incomplete ones",
        choices=("all", "failed", "incomplete"),
    )
    num_threads: int = option(1, "Cores that one job uses (also -pe smp N)")
    gpu: int = option(0, "GPUs that one job uses")
    scheduler: str = option("", "Run on this Dask scheduler: its address, or its scheduler file")
    cluster: str = option(
        "none", "Start Dask workers through this queue", choices=("none", "slurm", "sge")
    )
    mem: str = option("2G", "Memory of one job, for --cluster")
    queue: str = option("", "Partition or queue, for --cluster (also -q)")
    time: str = option("24:00:00", "Time limit of a worker, for --cluster")
    resources: str = option("", "Resource list, for --cluster=sge (also -l)")
    interface: str = option("", "Network interface that workers reach us by, for --cluster")
    export_all: bool = option(
        False, "Send Dask jobs the whole environment (also -V), not just paths and locale"
    )
    timeout: float = option(30.0, "Seconds to wait for the Dask scheduler to answer")

    @property
    def uses_dask(self) -> bool:
        return bool(self.scheduler) or self.cluster != "none"

    def validate(self) -> None:
        if self.max_jobs_run < 0 or self.gpu < 0 or self.num_threads < 1 or self.timeout <= 0:
            raise UsageError(
                "--max-jobs-run and --gpu cannot be negative, and --num-threads and --timeout "
                "must be positive"
            )
        if self.scheduler and self.cluster != "none":
            raise UsageError("--cluster starts a scheduler of its own; leave out --scheduler")


def shell_line(words: Sequence[str]) -> str:
    """As in run.pl, only words with spaces are quoted, so that `|` and `>` keep their meaning."""

    def spelled(word: str) -> str:
        if re.fullmatch(r"\S+", word, re.ASCII):
            return word
        return f"'{word}'" if '"' in word else f'"{word}"'

    return " ".join(map(spelled, words))


def expand(arguments: Sequence[str], options: JobsOptions) -> list[Job]:
    """`arguments` are an optional JOB=1:N, the log file, and the command."""
    found = RANGE.fullmatch(arguments[0])
    if not found and re.fullmatch(r"\w+=([^/]*:[^/]*|[0-9]+(-|,|\.\.)[0-9]+)", arguments[0]):
        raise UsageError(f"bad job range {quoted(arguments[0])}: expected one such as JOB=1:8")
    log_path, *words = arguments[1:] if found else arguments
    if not words:
        raise UsageError(f"a command must follow the log file {quoted(log_path, 200)}")
    exported = {
        name: value
        for name, value in os.environ.items()
        if options.export_all or _EXPORTED.fullmatch(name)
    }
    job = Job(shell_line(words), log_path, os.getcwd(), exported, options.num_threads)
    if not found:
        return [job]
    name, first, last = found[1], int(found[2]), int(found[3] or found[2])
    if not 1 <= first <= last < first + MAX_JOBS:
        raise UsageError(
            f"bad job range {quoted(arguments[0])}: it must rise from 1 or more, "
            f"over at most {MAX_JOBS} jobs"
        )
    if last > first and name not in log_path:
        raise UsageError(f"all jobs would share the log {quoted(log_path, 200)}; put {name} in it")
    return [
        job._replace(command=job.command.replace(name, n), log_path=log_path.replace(name, n))
        for n in map(str, range(first, last + 1))
    ]


def run_array(jobs: Sequence[Job], options: JobsOptions) -> None:
    """Runs every job that is picked, and then raises an error if any has failed."""
    codes = dict(_settled(jobs, options.pick))
    waiting = [job for job in jobs if job.log_path not in codes]
    if waiting:
        with closing(_outcomes(waiting, options)) as outcomes:
            for job, code in log.progress(outcomes, "job", len(waiting)):
                codes[job.log_path] = code
    failed = [job.log_path for job in jobs if codes[job.log_path]]
    if failed:
        cause = logged_cause(failed[0])
        raise NnetkitError(
            f"{len(failed)} of {len(jobs)} jobs failed; {failed[0]} ends with exit code "
            f"{codes[failed[0]]}{cause and ': '}{cause}"
        )


def _settled(jobs: Sequence[Job], pick: str) -> Iterator[tuple[str, int]]:
    for job in jobs if pick != "all" else ():
        code = logged_code(job.log_path)
        if code == 0 or (code and pick == "incomplete"):
            yield job.log_path, code


def _outcomes(jobs: Sequence[Job], options: JobsOptions) -> Outcomes:
    if options.uses_dask:
        from nnetkit.jobs.cluster import run_on_dask

        return run_on_dask(jobs, options)
    return _run_here(jobs, options.max_jobs_run or _capacity(options))


def _run_here(jobs: Sequence[Job], at_a_time: int) -> Outcomes:
    cancelled, pool = threading.Event(), ThreadPoolExecutor(at_a_time)
    try:
        running = {pool.submit(run_job, job, cancelled.is_set): job for job in jobs}
        for future in as_completed(running):
            yield running[future], future.result()
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def _capacity(options: JobsOptions) -> int:
    if not options.gpu:
        return max(1, usable_cores() // options.num_threads)
    import subprocess

    listed = subprocess.getoutput("nvidia-smi -L").splitlines()
    gpus = sum(line.startswith("GPU ") for line in listed)
    if not gpus:
        log.warn("nvidia-smi lists no GPU, so one job runs at a time")
    return max(1, gpus // options.gpu)
