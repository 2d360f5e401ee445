"""The options of nnet-jobs."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from nnetkit.base.errors import UsageError, quoted
from nnetkit.base.options import option

_MEMORY = re.compile(r"([0-9]{1,15}(?:\.[0-9]*)?) ?(?:([KMGT])I?)?(B?)", re.ASCII | re.IGNORECASE)
_UNITS = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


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
    mem: str = option("", "Memory of one job on Dask, as 500M or 4G; --cluster asks 2G if unset")
    scheduler: str = option("", "Run on this Dask scheduler: its address, or its scheduler file")
    cluster: str = option(
        "none", "Start Dask workers through this queue", choices=("none", "slurm", "sge")
    )
    queue: str = option("", "Partition or queue, for --cluster (also -q)")
    time: str = option("", "Time limit of a worker, for --cluster; 24:00:00 if unset")
    resources: str = option("", "Resource list, for --cluster=sge (also -l)")
    queue_options: str = option("", "More options for sbatch or qsub, for --cluster")
    queue_config: str = option(
        "", "File in the form of Kaldi's conf/queue.conf, for --cluster (also --config FILE)"
    )
    interface: str = option("", "Network interface that workers reach us by, for --cluster")
    export_all: bool = option(
        False, "Send Dask jobs the whole environment (also -V), not just paths and locale"
    )
    timeout: float = option(30.0, "Seconds to wait for the Dask scheduler to answer")

    @property
    def uses_dask(self) -> bool:
        return bool(self.scheduler) or self.cluster != "none"

    def memory_bytes(self) -> int:
        """What --mem asks for, or 0. As the queues read it, G is 1024 M."""
        if not self.mem:
            return 0
        found = _MEMORY.fullmatch(self.mem)
        if not found:
            raise UsageError(
                f"bad value in {quoted('--mem=' + self.mem)}: expected one such as 500M or 4G"
            )
        number, unit, says_bytes = found.groups()
        if not unit and not says_bytes and self.cluster == "slurm":
            unit = "M"  # Slurm's reading of a bare number; SGE's is bytes
        return math.ceil(float(number) * (_UNITS[unit.upper()] if unit else 1))

    def validate(self) -> None:
        if self.max_jobs_run < 0 or self.gpu < 0 or self.num_threads < 1 or self.timeout <= 0:
            raise UsageError(
                "--max-jobs-run and --gpu cannot be negative, and --num-threads and --timeout "
                "must be positive"
            )
        if self.scheduler and self.cluster != "none":
            raise UsageError("--cluster starts a scheduler of its own; leave out --scheduler")
