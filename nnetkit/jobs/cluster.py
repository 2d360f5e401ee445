"""Runs jobs on Dask, which gives the job of a worker that dies to another one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.extras import import_extra
from nnetkit.jobs.arrays import JobsOptions, Outcomes
from nnetkit.jobs.job import Job, run_job
from nnetkit.jobs.queues import QueueWorkers

_PATIENCE_S = 20


def _on_worker(job: Job) -> int:
    worker = import_extra("distributed", "cluster").get_worker()
    key = worker.get_current_task()

    def is_cancelled() -> bool:
        task = worker.state.tasks.get(key)
        return task is None or task.state == "cancelled"

    return run_job(job, is_cancelled)


class _Task:
    """Dask looks for tasks inside the tuples among its arguments, so the job is not one."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __call__(self) -> int:
        return _on_worker(self.job)


def run_on_dask(jobs: Sequence[Job], options: JobsOptions) -> Outcomes:
    distributed = import_extra("distributed", "cluster")
    at_a_time = min(len(jobs), options.max_jobs_run or len(jobs))
    with ExitStack() as stack:
        workers = None
        if options.scheduler:
            client = stack.enter_context(_connect(distributed, options))
        else:
            workers = QueueWorkers(options, jobs[0].log_path)
            client = stack.enter_context(distributed.Client(stack.enter_context(workers.cluster)))
        waiting, running, warned = iter(jobs), dict[Any, Job](), False
        while True:
            for job in islice(waiting, at_a_time - len(running)):
                running[client.submit(_Task(job), key=f"job-{os.urandom(12).hex()}")] = job
            if not running:
                return
            if workers:
                workers.keep(at_a_time)
            with suppress(distributed.TimeoutError, CancelledError):
                distributed.wait(list(running), _PATIENCE_S, "FIRST_COMPLETED")
            ended = [future for future in running if future.done()]
            if not (ended or warned or client.status != "running" or client.nthreads()):
                log.warn("Dask has no worker; the jobs will start when one joins")
                warned = True
            for future in ended:
                job = running.pop(future)
                yield job, _exit_code(distributed, future, job)


def _exit_code(distributed: Any, future: Any, job: Job) -> int:
    try:
        return int(future.result())
    except distributed.KilledWorker:
        log.warn(
            f"every worker that took the job of {job.log_path} died; does it need more memory?"
        )
        return 1
    except (CancelledError, OSError):
        raise NnetkitError(
            "the Dask scheduler was lost; --pick=failed runs only the jobs that did not finish"
        ) from None


def _connect(distributed: Any, options: JobsOptions) -> Any:
    where = options.scheduler
    is_file = os.path.isfile(where)
    if not is_file and ":" not in where:
        raise NnetkitError(
            f"the scheduler {quoted(where, 200)} is neither a file nor an address such as "
            "tcp://host:8786"
        )
    try:
        place = {"scheduler_file" if is_file else "address": where}
        return distributed.Client(**place, timeout=options.timeout)
    except (OSError, ValueError, KeyError) as error:
        raise NnetkitError(
            f"cannot reach the Dask scheduler {quoted(where, 200)}: {error}; "
            "is `dask scheduler` running there?"
        ) from None
