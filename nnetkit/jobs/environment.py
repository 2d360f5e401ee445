"""The environment of a job on Dask: the worker's, with some of the caller's laid over it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from nnetkit.jobs.gpus import NO_DEVICE_FILES, VISIBLE_DEVICES

_SENT_BY_DEFAULT = re.compile(
    r"(|LD_LIBRARY_|PYTHON)PATH|LANG|(LC|NNETKIT|KALDI)_\w+|(OMP|MKL|OPENBLAS)_NUM_THREADS"
)

# These say what a machine is, or what a queue has granted on it. The caller's values would send
# the job to another user's GPU or to a scratch folder that is not there.
_NEVER_SENT = re.compile(
    r"\w+_VISIBLE_DEVICES|CUDA_DEVICE_ORDER|GPU_DEVICE_ORDINAL|TMPDIR|TMP|HOSTNAME|HOST"
    r"|(SLURM|SLURMD|SGE_O|SGE_TASK|SGE_HGR|PBS)_\w+|JOB_ID|JOB_NAME|NSLOTS|NHOSTS|PE_HOSTFILE|QUEUE"
)


def variables_to_send(export_all: bool) -> dict[str, str]:
    """The part of the caller's environment that goes with a job."""
    return {
        name: value
        for name, value in os.environ.items()
        if (export_all or _SENT_BY_DEFAULT.fullmatch(name)) and not _NEVER_SENT.fullmatch(name)
    }


def job_environment(sent: Mapping[str, str], set_by_dask: Mapping[str, str]) -> dict[str, str]:
    """On the worker. `set_by_dask` tunes the worker's own process, and is not meant for jobs."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if set_by_dask.get(name) != value and not name.startswith("DASK_")
    }
    if inherited.get(VISIBLE_DEVICES) == NO_DEVICE_FILES:  # it would hide every GPU
        del inherited[VISIBLE_DEVICES]
    return {**inherited, **sent}
