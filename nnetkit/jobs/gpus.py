"""Which GPUs the jobs of this process may use."""

from __future__ import annotations

import os
import subprocess

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"
NO_DEVICE_FILES = "NoDevFiles"  # what Slurm puts there when it does not manage the node's GPUs


def assigned_gpus() -> list[str] | None:
    """The GPUs that a queue or the user has given to this process; None if nobody has."""
    names = os.environ.get(VISIBLE_DEVICES, NO_DEVICE_FILES)
    if names == NO_DEVICE_FILES:
        return None
    return [name for name in names.split(",") if name and name != "-1"]


def count_gpus() -> int:
    assigned = assigned_gpus()
    if assigned is not None:
        return len(assigned)
    return sum(
        line.startswith("GPU ") for line in subprocess.getoutput("nvidia-smi -L").split("\n")
    )
