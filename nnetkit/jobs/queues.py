"""A Dask scheduler of our own, with workers that Slurm or SGE starts through dask-jobqueue.

Whoever can talk to a scheduler or a worker can run commands as its owner. So both speak only
TLS, to peers that hold a key which is made for this one call and which only the user can read.
"""

from __future__ import annotations

import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nnetkit.base.errors import NnetkitError
from nnetkit.base.extras import import_extra
from nnetkit.jobs.directives import queue_directives
from nnetkit.jobs.options import JobsOptions

# Dask always opens an HTTP port, with no password. Ours are on loopback, and serve no page.
_HTTP_ADDRESS = "127.0.0.1:0"
_NO_SCHEDULER_PAGES = {"distributed.scheduler.http.routes": list[str]()}
_NO_WORKER_PAGES = "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"

# A Dask worker hangs for ever if the queue's signal reaches it while it is already closing. Each
# worker runs this first, so that an alarm ends it. Its job ends as soon as the closing begins.
_END_SOON_AFTER_CLOSING_BEGINS = """
import signal, threading, time

def dask_setup(worker):
    def watch():
        while worker.status.name not in ("closing", "closed"):
            time.sleep(0.25)
        signal.alarm(10)

    threading.Thread(target=watch, daemon=True).start()
"""

# dask-jobqueue's own lines for these would round the memory, and leave a folder's name unquoted.
_WRITTEN_BY_US = ["#SBATCH --mem=", "#SBATCH -t ", "#SBATCH -e ", "#SBATCH -o "]
_WRITTEN_BY_US += ["#$ -l ", "#$ -e ", "#$ -o "]


class QueueWorkers:
    """Each worker is one job of the queue, and runs one of ours at a time."""

    def __init__(self, options: JobsOptions, log_folder: str, key_path: str) -> None:
        jobqueue = import_extra("dask_jobqueue", "cluster")
        dask_config = import_extra("dask", "cluster").config
        self.log_folder = log_folder
        self._queue = options.cluster
        self._refusals: list[str] = []

        def from_user(name: str, default: Any) -> Any:
            """A setting of the user's jobqueue.yaml. We add to those, and do not replace them."""
            return dask_config.get(f"jobqueue.{self._queue}.{name}", None) or default

        directives = list(from_user("job-extra-directives", []))
        if self._queue == "slurm" and (memory := from_user("job-mem", "")):
            directives.append(f"--mem={memory}")
        if self._queue == "sge" and (resources := from_user("resource-spec", "")):
            directives.append(f"-l {resources}")
        directives += queue_directives(options, log_folder, directives)
        worker_arguments = ["--nthreads", "1", "--memory-limit", "0"]
        worker_arguments += ["--no-dashboard", "--dashboard-address", _HTTP_ADDRESS]
        worker_arguments += ["--preload", shlex.quote(_END_SOON_AFTER_CLOSING_BEGINS)]
        for flag in ("--tls-ca-file", "--tls-cert", "--tls-key"):
            worker_arguments += [flag, shlex.quote(key_path)]
        no_dashboard = {"dashboard": False, "dashboard_address": _HTTP_ADDRESS}
        kind = jobqueue.SLURMCluster if self._queue == "slurm" else jobqueue.SGECluster
        try:
            with dask_config.set(_NO_SCHEDULER_PAGES):
                self.cluster = kind(
                    job_cls=self._job_class(kind.job_cls),
                    job_name="nnet-jobs",
                    cores=options.num_threads,
                    processes=1,
                    nanny=False,
                    memory="1GB",  # required, but overridden in both places where it is used
                    python=from_user("python", shlex.quote(sys.executable)),
                    interface=options.interface or None,
                    protocol="tls://",
                    security=_security(key_path),
                    scheduler_options=from_user("scheduler-options", {}) | no_dashboard,
                    job_directives_skip=[*from_user("job-directives-skip", []), *_WRITTEN_BY_US],
                    job_extra_directives=directives,
                    job_script_prologue=[*from_user("job-script-prologue", []), _NO_WORKER_PAGES],
                    worker_extra_args=[*from_user("worker-extra-args", []), *worker_arguments],
                )
        except (ValueError, RuntimeError, OSError) as error:
            raise NnetkitError(f"cannot set up the {self._queue} cluster: {error}") from None

    def _job_class(self, base: Any) -> Any:
        refusals = self._refusals

        class WorkerJob(base):
            def __init__(self, *arguments: Any, security: Any = None, **options: Any) -> None:
                # Dask would put the key's path into the script unquoted, so we pass it ourselves.
                super().__init__(*arguments, **options)

            async def start(self) -> None:
                # Dask only logs a submission that fails, and then waits for its worker for ever.
                try:
                    await super().start()
                except (OSError, RuntimeError, ValueError) as error:
                    refusals.append(str(error))
                    # Dask cannot close a cluster with a job that has not started.
                    self.status: Any = type(self.status).running

        return WorkerJob

    def keep(self, count: int) -> None:
        """Submit workers until there are `count`, in the place of lost ones too."""

        async def scale() -> None:
            self.cluster.scale(count)
            await self.cluster

        self.cluster.sync(scale)
        if self._refusals:
            raise NnetkitError(f"cannot submit workers to {self._queue}: {self._refusals[0]}")


def _security(key_path: str) -> Any:
    """Every party shows the one certificate in `key_path`, and accepts no other."""
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_{part}": key_path for role in roles for part in ("cert", "key")}
    security_class = import_extra("distributed", "cluster").Security
    return security_class(require_encryption=True, tls_ca_file=key_path, **files)


@contextmanager
def queue_workers(options: JobsOptions, log_path: str) -> Iterator[QueueWorkers]:
    """The workers are cancelled, and their key is deleted, when the block ends."""
    import_extra("cryptography", "cluster")
    secret = import_extra("distributed", "cluster").Security.temporary()
    log_folder = os.path.join(os.path.dirname(os.path.abspath(log_path)), "q")
    os.makedirs(log_folder, exist_ok=True)
    # The workers see the folder of the logs. A temporary file is readable by its owner alone.
    with tempfile.NamedTemporaryFile("w", dir=log_folder, prefix=".key-") as key_file:
        key_file.write(secret.tls_worker_cert + secret.tls_worker_key)
        key_file.flush()
        workers = QueueWorkers(options, log_folder, key_file.name)
        with workers.cluster:
            yield workers
