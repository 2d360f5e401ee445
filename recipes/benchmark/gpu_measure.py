"""Times one job on a GPU beside its PyTorch twin, in the same precision. gpu.py runs this file.

gpu_measure.py JOB DEVICE PRECISION ROUNDS [toy]
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gpu_jobs
import numpy as np
import workload
from gpu_jobs import Result, Setting

from nnetkit.backends.interface import GPU_BATCH_FRAMES
from nnetkit.base.errors import NnetkitError

# Of the RMS of the output.
_TOLERANCES = {"fp32": 1e-3, "tf32": 1e-2, "fp16": 3e-2, "bf16": 0.15}
_LEAST_SHARE_OF_CUBLAS = 0.6


def run_twin(job: str, ours: Result, setting: Setting) -> dict[str, Any]:
    """Its `output`, and its seconds as `eager` and, for inference on a GPU, as `graph`."""
    np.savez("twin-in.npz", **ours.for_twin)
    python, script = os.environ["TORCH_PYTHON"], Path(__file__).with_name("gpu_twins.py")
    words = job, "twin-in.npz", "twin-out.npz", *map(str, setting[:3])
    if subprocess.run([python, script, *words]).returncode:
        raise NnetkitError(f"its twin failed in {python}; TORCH_PYTHON names another Python")
    with np.load("twin-out.npz") as results:
        return dict(results)


def measure(job: str, setting: Setting) -> Iterator[str]:
    """Print the times, ours first in case the twin fails. Yields the missed targets."""
    ours = gpu_jobs.run(job, setting)
    about = f"{job} in {setting.precision} on {setting.device}, best of {setting.rounds}"
    print(f"{about}: {1000 * ours.seconds:.2f} ms")
    if job == "tdnnf" and setting.device == "cuda":
        yield from _against_cublas(ours.seconds, setting)

    twin = run_twin(job, ours, setting)
    difference = np.linalg.norm(twin.pop("output") - ours.output) / np.linalg.norm(ours.output)
    for kind, seconds in twin.items():
        print(f"PyTorch, {kind}: {1000 * seconds:.2f} ms, {seconds / ours.seconds:.2f}x ours")
        if ours.seconds > seconds:
            yield f"it is slower than its {kind} twin"
    if not difference <= _TOLERANCES[setting.precision]:
        raise NnetkitError(f"the twin's output differs by {difference:.2g}")
    print(f"The outputs agree to {difference:.1e}")
    if job == "training":
        natural = gpu_jobs.training(setting, "sgd").seconds
        print(f"With natural gradient, which has no twin: {1000 * natural:.2f} ms")


def _against_cublas(seconds: float, setting: Setting) -> Iterator[str]:
    rate = workload.needed_gflop("tdnnf", setting.data, 3) / seconds
    frames = min(GPU_BATCH_FRAMES, sum(workload.LENGTHS[setting.data])) // 3 * 3
    on_shapes = gpu_jobs.cublas_gflops(setting, frames)
    at_best = gpu_jobs.square_gflops(setting, frames // 2)
    print(f"{rate:.0f} GFLOP/s: {rate / on_shapes:.0%} of cuBLAS's rate on the same shapes,")
    print(f"and {rate / at_best:.0%} of its {at_best:.0f} GFLOP/s on large squares in fp32")
    if rate / on_shapes < _LEAST_SHARE_OF_CUBLAS:
        yield f"it is below {_LEAST_SHARE_OF_CUBLAS:.0%} of cuBLAS's rate"


def main(job: str, device: str, precision: str, rounds: str, toy: str = "") -> int:
    setting = Setting(device, precision, int(rounds), *(("check", 2) if toy else ("speech", 64)))
    try:
        faults = [each for each in measure(job, setting) if device == "cuda" and not toy]
    except (NnetkitError, OSError) as error:
        faults = [str(error)]
    for each in faults:
        print(f"ERROR (benchmark) {job}: {each}", file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
