"""Submits jobs to Dask, which gives the job of a worker that dies to another one."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.extras import import_extra
from nnetkit.jobs.environment import variables_to_send
from nnetkit.jobs.job import POLL_SECONDS, Job, mentions_an_end
from nnetkit.jobs.options import JobsOptions
from nnetkit.jobs.queues import queue_workers

_CHECK_WORKERS_SECONDS = 20
_FILE_SYSTEM_LAG_SECONDS = 60  # how long NFS caches a folder's listing, by default


def run_on_dask(
    jobs: Sequence[Job], options: JobsOptions
) -> Generator[tuple[Job, int], None, None]:
    """Yield each job with its exit code, as it ends."""
    distributed = import_extra("distributed", "cluster")
    at_a_time = min(len(jobs), options.max_jobs_run or len(jobs))
    task = _task()
    same_for_all = {
        "variables": variables_to_send(options.export_all),
        "gpus": options.gpu,
        "memory": options.memory_bytes(),
    }
    with ExitStack() as stack:
        workers = None
        if options.scheduler:
            client = stack.enter_context(_connect(distributed, options))
        else:
            workers = stack.enter_context(queue_workers(options, jobs[0].log_path))
            client = stack.enter_context(distributed.Client(workers.cluster))

        waiting, has_warned = iter(jobs), False
        running: dict[Any, Job] = {}  # by future
        while True:
            for job in islice(waiting, at_a_time - len(running)):
                request = json.dumps({"job": job._asdict(), **same_for_all})
                running[client.submit(task, request, key=f"job-{os.urandom(12).hex()}")] = job
            if not running:
                return
            if workers:
                workers.keep(at_a_time)
            with suppress(distributed.TimeoutError, CancelledError):
                distributed.wait(list(running), _CHECK_WORKERS_SECONDS, "FIRST_COMPLETED")
            ended = [future for future in running if future.done()]
            if (
                not ended
                and not has_warned
                and client.status == "running"
                and not client.nthreads()
            ):
                hint = f" (their logs will be in {workers.log_folder})" if workers else ""
                log.warn(f"Dask has no workers; the jobs will start when one joins{hint}")
                has_warned = True
            for future in ended:
                job = running.pop(future)
                yield job, _exit_code(distributed, future, job)


def _task() -> Callable[[str], int | str]:
    """The function that Dask runs.

    The scheduler unpickles it too, and may not have nnetkit. A nested function is pickled as
    code, and not as a name in our package; for the same reason its argument is plain text.
    """

    def run(request: str) -> int | str:
        from nnetkit.jobs.worker import run_request

        return run_request(request)

    return run


def _exit_code(distributed: Any, future: Any, job: Job) -> int:
    try:
        result = future.result()
    except distributed.KilledWorker:
        log.warn(
            f"every worker that took the job of {job.log_path} died; does it need more memory?"
        )
        return 1
    except ImportError as error:
        raise NnetkitError(
            f"the Dask workers need the same version of nnetkit as this machine: {error}"
        ) from None
    except (CancelledError, OSError):
        raise NnetkitError(
            "the Dask scheduler was lost; --pick=failed runs only the jobs that did not finish"
        ) from None
    if isinstance(result, str):
        raise NnetkitError(result)
    _wait_until_visible(job.log_path)
    return int(result)


def _wait_until_visible(log_path: str) -> None:
    """A network file system shows another machine's files late. The log's end is written last."""
    if os.path.exists(log_path) and not os.path.isfile(log_path):
        return
    deadline = time.monotonic() + _FILE_SYSTEM_LAG_SECONDS
    while not mentions_an_end(log_path):
        if time.monotonic() > deadline:
            log.warn(f"cannot see the end of {log_path}; do the workers share this file system?")
            return
        time.sleep(POLL_SECONDS)


def _connect(distributed: Any, options: JobsOptions) -> Any:
    where = options.scheduler
    is_file = os.path.isfile(where)
    if not is_file and ":" not in where:
        raise NnetkitError(
            f"the scheduler {quoted(where, 200)} is neither a file nor an address such as "
            "tcp://host:8786"
        )
    try:
        if is_file:
            return distributed.Client(scheduler_file=where, timeout=options.timeout)
        return distributed.Client(address=where, timeout=options.timeout)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise NnetkitError(
            f"cannot reach the Dask scheduler {quoted(where, 200)}: {error}; "
            "is `dask scheduler` running there?"
        ) from None
