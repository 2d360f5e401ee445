"""Runs one job inside a Dask worker. Only workers import this module."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from nnetkit.base.errors import NnetkitError
from nnetkit.base.extras import import_extra
from nnetkit.jobs.environment import job_environment
from nnetkit.jobs.gpus import VISIBLE_DEVICES, assigned_gpus, count_gpus
from nnetkit.jobs.job import POLL_SECONDS, Job, run_job

_NANNY_HASH_SEED = {"PYTHONHASHSEED": "6640"}  # set in Dask's code, and not in its configuration


class Resources(NamedTuple):
    """What a job needs, or a worker has."""

    threads: int
    gpus: int
    memory: int  # bytes


class Grant(NamedTuple):
    resources: Resources
    gpu_names: list[str]


class ResourcePool:
    """Shares a worker out among its jobs. Dask itself would start one on each of its threads."""

    def __init__(self, total: Resources, gpu_names: list[str]) -> None:
        self._total = self._free = total
        self._free_gpu_names = gpu_names
        self._lock = threading.Lock()

    def take(self, wanted: Resources, is_cancelled: Callable[[], bool]) -> Grant | None:
        """Wait for room. A job that wants more than there is gets all that there is."""
        needed = Resources(*map(min, wanted, self._total))
        while not is_cancelled():
            with self._lock:
                left = Resources(
                    *(have - need for have, need in zip(self._free, needed, strict=True))
                )
                if min(left) >= 0:
                    self._free = left
                    names = self._free_gpu_names[: needed.gpus]
                    del self._free_gpu_names[: needed.gpus]
                    return Grant(needed, names)
            time.sleep(POLL_SECONDS)
        return None

    def give_back(self, grant: Grant) -> None:
        with self._lock:
            self._free = Resources(*map(sum, zip(self._free, grant.resources, strict=True)))
            self._free_gpu_names += grant.gpu_names


_pools: dict[str, ResourcePool] = {}  # by worker, as one process may hold several
_pools_lock = threading.Lock()


def _pool_of(worker: Any) -> ResourcePool:
    with _pools_lock:
        if worker.id not in _pools:
            threads = worker.state.nthreads
            total = Resources(threads, count_gpus(), worker.memory_manager.memory_limit or 0)
            # The job of a worker with one thread is alone, and keeps all the worker's GPUs.
            to_share_out = (assigned_gpus() or []) if threads > 1 else []
            _pools[worker.id] = ResourcePool(total, to_share_out)
        return _pools[worker.id]


def _set_by_nanny(worker: Any) -> dict[str, str]:
    """The nanny, which restarts a worker, also holds its libraries to one thread each."""
    if not worker.nanny:
        return {}
    settings = import_extra("dask", "cluster").config.get("distributed.nanny.pre-spawn-environ")
    return {name: str(value) for name, value in settings.items()} | _NANNY_HASH_SEED


def run_request(request_json: str) -> int | str:
    """Run what `cluster` has sent. Return the exit code, or why the job could not be started."""
    distributed = import_extra("distributed", "cluster")
    request = json.loads(request_json)
    job = Job(**request["job"])
    worker = distributed.get_worker()
    key = worker.get_current_task()

    def is_cancelled() -> bool:
        task = worker.state.tasks.get(key)
        worker_is_ending = worker.status.name in ("closing", "closed", "failed")
        return worker_is_ending or task is None or task.state == "cancelled"

    pool, code = _pool_of(worker), None
    grant = pool.take(Resources(job.threads, request["gpus"], request["memory"]), is_cancelled)
    if grant:
        environment = job_environment(request["variables"], _set_by_nanny(worker))
        if grant.gpu_names:
            environment[VISIBLE_DEVICES] = ",".join(grant.gpu_names)
        try:
            code = run_job(job, is_cancelled, environment)
        except NnetkitError as error:
            return str(error)
        finally:
            pool.give_back(grant)
    # A queue signals the job together with its worker. That is no failure of the job.
    if code is None or (code != 0 and is_cancelled()):
        raise distributed.Reschedule()
    return code
