"""Tests the GPU back end on a device, and times it beside PyTorch twins in the same precision."""

from __future__ import annotations

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

import gpu_jobs
import numpy as np
import workload
from gpu_jobs import Result, Setting

from nnetkit.backends.cuda.device import NoGpu, existing_device
from nnetkit.backends.interface import GPU_BATCH_FRAMES

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

# Of the RMS of the output.
_TOLERANCES = {"fp32": 1e-3, "tf32": 1e-2, "fp16": 3e-2, "bf16": 0.15}
_LEAST_SHARE_OF_CUBLAS = 0.6
_TOOLS = "compute xvector-compute train chain-train compute-prob chain-compute-prob"
_CASES = ("core", "training", "chain")


def fail(message: str) -> None:
    sys.exit(f"ERROR (benchmark) {message}")


def run_suite() -> None:
    command = [sys.executable, "-m", "pytest", "-q", "tests/backends", "-k", "cuda"]
    if subprocess.run(command, cwd=ROOT, env={**os.environ, "NNETKIT_TEST_GPU": "1"}).returncode:
        fail("the back-end tests failed on the GPU")


def run_cases(shared: Path) -> None:
    """Kaldi's recorded cases, through launchers that add --use-gpu=yes."""
    if not (shared / "kaldi-cases").is_dir():
        return print(f"Skipping Kaldi's cases, which are not in {shared}; see --shared")
    launchers = Path("gpu-bin").absolute()
    launchers.mkdir(exist_ok=True)
    for name in _TOOLS.split():
        path, tool = launchers / f"nnet-{name}", shlex.quote(str(ROOT / "bin" / f"nnet-{name}"))
        path.write_text(f'#!/bin/sh\nexec {tool} --use-gpu=yes "$@"\n')
        path.chmod(0o755)
    command = [shared / "tools/conformance", *(shared / "kaldi-cases" / each for each in _CASES)]
    environment = {**os.environ, "PATH": f"{launchers}{os.pathsep}{os.environ['PATH']}"}
    if subprocess.run([sys.executable, *command], env=environment).returncode:
        fail("some of Kaldi's cases failed on the GPU")


def beside_twin(job: str, ours: Result, setting: Setting, python: str) -> bool:
    """Check that both compute the same, print their times, and say whether ours is as fast."""
    np.savez("twin-in.npz", **ours.for_twin)
    words = job, "twin-in.npz", "twin-out.npz", *map(str, setting[:3])
    if subprocess.run([python, HERE / "gpu_twins.py", *words]).returncode:
        fail(f"the twin of {job} failed")
    twin = np.load("twin-out.npz")
    difference = np.linalg.norm(twin["output"] - ours.output) / np.linalg.norm(ours.output)
    if not difference <= _TOLERANCES[setting.precision]:
        fail(f"{job}: the twin's output differs by {difference:.2g}")
    seconds = float(twin["seconds"])
    times = f"{1000 * ours.seconds:10.2f} {1000 * seconds:10.2f} {seconds / ours.seconds:7.2f}x"
    print(f"{job:<10}{times} {difference:11.1e}", flush=True)
    return ours.seconds <= seconds


def measure(setting: Setting, python: str) -> list[str]:
    """Returns the targets that were missed."""
    print(f"{setting.precision} on {setting.device}, best of {setting.rounds}")
    print(f"{'':<10}{'ours, ms':>10} {'twin, ms':>10} {'vs ours':>8} {'difference':>11}")
    results = {job: gpu_jobs.inference(job, setting) for job in ("tdnnf", "lstm", "xvector")}
    trains = setting.precision in ("fp32", "tf32")
    if trains:
        results["training"] = gpu_jobs.training(setting, "adam")
    slower = [job for job, ours in results.items() if not beside_twin(job, ours, setting, python)]
    missed = [f"{job} is slower than its twin" for job in slower]
    if trains:
        natural = gpu_jobs.training(setting, "sgd").seconds
        print(f"A step with natural gradient, which has no twin, takes {1000 * natural:.2f} ms")
    if setting.device == "cuda":
        ours = workload.needed_gflop("tdnnf", setting.data, 3) / results["tdnnf"].seconds
        frames = min(GPU_BATCH_FRAMES, sum(workload.LENGTHS[setting.data])) // 3 * 3
        share = ours / gpu_jobs.cublas_gflops(setting, frames)
        print(f"The TDNN-F runs at {ours:.0f} GFLOP/s, {share:.0%} of cuBLAS's rate on its shapes")
        if share < _LEAST_SHARE_OF_CUBLAS:
            missed.append(f"the TDNN-F is below {_LEAST_SHARE_OF_CUBLAS:.0%} of cuBLAS's rate")
    return missed


def main() -> None:
    parser = argparse.ArgumentParser("run.sh --gpu", description=__doc__)
    add = parser.add_argument
    add("--precision", choices=_TOLERANCES, default="fp32", help="training has the first two")
    add("--rounds", type=int, default=10, help="the best of so many counts")
    add("--skip-tests", action="store_true", help="only time")
    add("--toy", action="store_true", help="small inputs, to check the twins; sets no target")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu needs no GPU")
    add("--torch-python", default=sys.executable, help="a Python that has PyTorch")
    add("--shared", type=Path, default=ROOT.parent / "shared", help="holds kaldi-cases and tools")
    add("--dir", type=Path, default=HERE / "exp", help="work folder")
    options = parser.parse_args()
    on_gpu, shared = options.device == "cuda", options.shared.absolute()
    if options.rounds < 1 or not (on_gpu or options.precision == "fp32"):
        parser.error("--rounds must be positive, and the CPU takes only fp32")
    try:
        if on_gpu:
            existing_device(None)
    except NoGpu as error:
        fail(str(error))
    options.dir.mkdir(parents=True, exist_ok=True)
    os.chdir(options.dir)
    os.environ.setdefault("NNETKIT_CACHE", os.path.abspath("plans"))
    if on_gpu and not options.skip_tests:
        subprocess.run(["sh", "-c", "nvidia-smi --query-gpu=name,driver_version --format=csv"])
        run_suite()
        run_cases(shared)
    sizes = ("check", 2) if options.toy else ("speech", 64)
    setting = Setting(options.device, options.precision, options.rounds, *sizes)
    missed = measure(setting, options.torch_python)
    if missed and on_gpu and not options.toy:
        fail("; ".join(missed))


if __name__ == "__main__":
    main()
