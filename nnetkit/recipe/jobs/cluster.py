"""Runs jobs on Dask, which gives the job of a worker that dies to another one."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from itertools import islice
from typing import Any

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.extras import import_extra
from nnetkit.recipe.jobs.arrays import JobsOptions, Outcomes
from nnetkit.recipe.jobs.job import Job, run_job

_PATIENCE_S = 10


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
        if options.scheduler:
            client = stack.enter_context(_connect(distributed, options))
        else:
            cluster = stack.enter_context(_queue_cluster(options, jobs[0].log_path))
            _start_workers(cluster, at_a_time, options.cluster)
            client = stack.enter_context(distributed.Client(cluster))
        _await_a_worker(client)
        waiting, running = iter(jobs), dict[Any, Job]()
        ending = distributed.as_completed(loop=client.loop)

        def submit(count: int) -> None:
            for job in islice(waiting, count):
                future = client.submit(_Task(job), key=f"job-{os.urandom(12).hex()}")
                running[future] = job
                ending.add(future)

        submit(at_a_time)
        for future in ending:
            job = running.pop(future)
            yield job, _exit_code(distributed, future, job)
            submit(1)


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


def _await_a_worker(client: Any) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while not client.nthreads():
        if time.monotonic() > deadline:
            return log.warn("Dask has no worker yet; the jobs will start when one joins")
        time.sleep(0.2)


def _queue_cluster(options: JobsOptions, log_path: str) -> Any:
    """Each worker is one job of the queue, and runs one of ours at a time."""
    jobqueue = import_extra("dask_jobqueue", "cluster")
    settings: dict[str, Any] = {
        "job_name": "nnet-jobs",
        "cores": options.num_threads,
        "processes": 1,
        "memory": options.mem,
        "queue": options.queue or None,
        "walltime": options.time,
        "interface": options.interface or None,
        "log_directory": os.path.join(os.path.dirname(os.path.abspath(log_path)), "q"),
        "worker_extra_args": ["--nthreads", "1", "--no-dashboard"],
        "scheduler_options": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    try:
        if options.cluster == "slurm":
            gpus = [f"--gres=gpu:{options.gpu}"] if options.gpu else []
            return jobqueue.SLURMCluster(**settings, job_extra_directives=gpus)
        resources = [f"mem_free={options.mem}", options.gpu and f"gpu={options.gpu}"]
        return jobqueue.SGECluster(
            **settings,
            resource_spec=",".join(map(str, filter(None, [*resources, options.resources]))),
            job_extra_directives=[f"-pe smp {options.num_threads}"] * (options.num_threads > 1),
        )
    except (ValueError, RuntimeError) as error:
        raise NnetkitError(f"cannot set up the {options.cluster} cluster: {error}") from None


def _start_workers(cluster: Any, count: int, kind: str) -> None:
    async def scale() -> None:
        cluster.scale(count)
        await cluster  # unlike scale() alone, this reports a submission that fails

    try:
        cluster.sync(scale)
    except (OSError, RuntimeError, ValueError) as error:
        raise NnetkitError(f"cannot submit workers to {kind}: {error}") from None
