"""Dask workers that Slurm or SGE starts, through dask-jobqueue."""

from __future__ import annotations

import os
from typing import Any

from nnetkit.base.errors import NnetkitError
from nnetkit.base.extras import import_extra
from nnetkit.jobs.arrays import JobsOptions


class QueueWorkers:
    """Each worker is one job of the queue, and runs one of ours at a time."""

    def __init__(self, options: JobsOptions, log_path: str) -> None:
        jobqueue = import_extra("dask_jobqueue", "cluster")
        self._queue, self._refusals = options.cluster, list[str]()
        kind = jobqueue.SLURMCluster if options.cluster == "slurm" else jobqueue.SGECluster
        try:
            self.cluster = kind(
                job_cls=self._noting_refusals(kind.job_cls),
                job_name="nnet-jobs",
                cores=options.num_threads,
                processes=1,
                memory=options.mem,
                queue=options.queue or None,
                walltime=options.time,
                interface=options.interface or None,
                log_directory=os.path.join(os.path.dirname(os.path.abspath(log_path)), "q"),
                worker_extra_args=["--nthreads", "1", "--no-dashboard"],
                scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                **_resources(options),
            )
        except (ValueError, RuntimeError) as error:
            raise NnetkitError(f"cannot set up the {self._queue} cluster: {error}") from None

    def _noting_refusals(self, job_class: Any) -> Any:
        """Dask only logs a submission that fails, and then waits for its worker for ever."""

        async def start(job: Any) -> None:
            try:
                await job_class.start(job)
            except (OSError, RuntimeError, ValueError) as error:
                self._refusals.append(str(error))
                job.status = type(job.status).running  # or the cluster could not be closed

        return type(job_class.__name__, (job_class,), {"start": start})

    def keep(self, count: int) -> None:
        """Submit workers until there are `count`, in the place of lost ones too."""

        async def scale() -> None:
            self.cluster.scale(count)
            await self.cluster

        self.cluster.sync(scale)
        if self._refusals:
            raise NnetkitError(f"cannot submit workers to {self._queue}: {self._refusals[0]}")


def _resources(options: JobsOptions) -> dict[str, Any]:
    gpus, threads = options.gpu, options.num_threads
    if options.cluster == "slurm":
        return {"job_extra_directives": [f"--gres=gpu:{gpus}"] if gpus else []}
    resources = [f"mem_free={options.mem}", f"gpu={gpus}" if gpus else "", options.resources]
    return {
        "resource_spec": ",".join(filter(None, resources)),
        "job_extra_directives": [f"-pe smp {threads}"] if threads > 1 else [],
    }
