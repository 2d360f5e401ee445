"""Turns `JOB=1:N log command...` into jobs, and runs them."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

from nnetkit.base import log
from nnetkit.base.cores import usable_cores
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.jobs.cluster import run_on_dask
from nnetkit.jobs.gpus import count_gpus
from nnetkit.jobs.job import Job, logged_cause, logged_code, run_job
from nnetkit.jobs.options import JobsOptions

MAX_JOBS = 1_000_000
RANGE = re.compile(r"(\w+)=([0-9]{1,9})(?::([0-9]{1,9}))?", re.ASCII)
_MISTYPED_RANGE = re.compile(r"\w+=([^/]*:[^/]*|[0-9]+(-|,|\.\.)[0-9]+)")


def shell_line(words: Sequence[str]) -> str:
    """As in run.pl, only words with spaces are quoted, so that `|` and `>` keep their meaning."""

    def spelled(word: str) -> str:
        if re.fullmatch(r"\S+", word, re.ASCII):
            return word
        return f"'{word}'" if '"' in word else f'"{word}"'

    return " ".join(map(spelled, words))


def expand(arguments: Sequence[str], options: JobsOptions) -> list[Job]:
    """`arguments` are an optional JOB=1:N, the log file, and the command."""
    job_range = RANGE.fullmatch(arguments[0])
    if not job_range and _MISTYPED_RANGE.fullmatch(arguments[0]):
        raise UsageError(f"bad job range {quoted(arguments[0])}: expected one such as JOB=1:8")
    log_path, *words = arguments[1:] if job_range else arguments
    if not words:
        raise UsageError(f"a command must follow the log file {quoted(log_path, 200)}")
    command, folder = shell_line(words), os.getcwd()
    if not job_range:
        return [Job(command, log_path, folder, options.num_threads)]

    name, first, last = job_range[1], int(job_range[2]), int(job_range[3] or job_range[2])
    if not 1 <= first <= last < first + MAX_JOBS:
        raise UsageError(
            f"bad job range {quoted(arguments[0])}: it must rise from 1 or more, "
            f"over at most {MAX_JOBS} jobs"
        )
    if last > first and name not in log_path:
        raise UsageError(f"all jobs would share the log {quoted(log_path, 200)}; put {name} in it")
    return [
        Job(command.replace(name, n), log_path.replace(name, n), folder, options.num_threads)
        for n in map(str, range(first, last + 1))
    ]


def run_array(jobs: Sequence[Job], options: JobsOptions) -> None:
    """Run every job that --pick selects, and then raise an error if any has failed."""
    exit_codes = _codes_of_earlier_run(jobs, options.pick)
    to_run = [job for job in jobs if job.log_path not in exit_codes]
    if to_run:
        run = run_on_dask if options.uses_dask else _run_here
        with closing(run(to_run, options)) as outcomes:
            for job, code in log.progress(outcomes, "job", len(to_run)):
                exit_codes[job.log_path] = code

    failed = [job.log_path for job in jobs if exit_codes[job.log_path]]
    if failed:
        first = failed[0]
        message = (
            f"{len(failed)} of {len(jobs)} jobs failed; "
            f"{first} ends with exit code {exit_codes[first]}"
        )
        cause = logged_cause(first)
        raise NnetkitError(f"{message}: {cause}" if cause else message)


def _codes_of_earlier_run(jobs: Sequence[Job], pick: str) -> dict[str, int]:
    """The exit codes, by log, of the jobs that are not to run again."""
    if pick == "all":
        return {}
    codes = {}
    for job in jobs:
        code = logged_code(job.log_path)
        if code == 0 or (code is not None and pick == "incomplete"):
            codes[job.log_path] = code
    return codes


def _run_here(jobs: Sequence[Job], options: JobsOptions) -> Generator[tuple[Job, int], None, None]:
    """Yield each job with its exit code, as it ends."""
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(options.max_jobs_run or _jobs_that_fit(options))
    try:
        running = {pool.submit(run_job, job, cancelled.is_set): job for job in jobs}
        for future in as_completed(running):
            code = future.result()
            assert code is not None, "jobs are cancelled only after this loop"
            yield running[future], code
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def _jobs_that_fit(options: JobsOptions) -> int:
    if not options.gpu:
        return max(1, usable_cores() // options.num_threads)
    gpus = count_gpus()
    if not gpus:
        log.warn("found no GPU, so one job runs at a time")
    return max(1, gpus // options.gpu)
