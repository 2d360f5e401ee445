"""Tests the GPU back end on a device, and times it beside PyTorch twins in the same precision."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from shutil import which

import gpu_checks
import gpu_jobs
import numpy as np
import workload
from gpu_jobs import Result, Setting

from nnetkit.backends.cuda.device import existing_device
from nnetkit.backends.interface import GPU_BATCH_FRAMES
from nnetkit.base.errors import NnetkitError

HERE = Path(__file__).resolve().parent

_JOBS = ("tdnnf", "lstm", "xvector", "training")
_PARTS = ("tests", "cases", *_JOBS)
# Of the RMS of the output.
_TOLERANCES = {"fp32": 1e-3, "tf32": 1e-2, "fp16": 3e-2, "bf16": 0.15}
_LEAST_SHARE_OF_CUBLAS = 0.6


def python_with_torch(named: str | None, device: str) -> str:
    """PyTorch pins its own CUDA libraries, so it is installed in an environment of its own."""
    python = named or (sys.executable if find_spec("torch") else "torch/bin/python")
    if python == "torch/bin/python" and not Path("torch/installed").exists():
        print(f"Installing PyTorch into {Path('torch').absolute()}", file=sys.stderr)
        install = [python, "-m", "pip", "install", "--quiet", "numpy", "torch"]
        for command in ([sys.executable, "-m", "venv", "torch"], install):
            if subprocess.run(command).returncode:
                raise NnetkitError("PyTorch cannot be installed; set TORCH_PYTHON to one with it")
        Path("torch/installed").touch()
    trial = [python, "-c", f"import numpy, torch; torch.ones(1, device='{device}')"]
    if not which(python) or subprocess.run(trial, capture_output=True).returncode:
        raise NnetkitError(f"{python} has no PyTorch that works on {device}; set TORCH_PYTHON")
    return python


def run_twin(job: str, ours: Result, setting: Setting, python: str) -> tuple[np.ndarray, float]:
    np.savez("twin-in.npz", **ours.for_twin)
    words = job, "twin-in.npz", "twin-out.npz", *map(str, setting[:3])
    if subprocess.run([python, HERE / "gpu_twins.py", *words]).returncode:
        raise NnetkitError("its twin failed")
    with np.load("twin-out.npz") as results:
        return results["output"], float(results["seconds"])


def measure(job: str, setting: Setting, python: str) -> Iterator[str]:
    """Check that both sides compute the same, and print their times. Yields the missed targets."""
    ours = gpu_jobs.run(job, setting)
    output, seconds = run_twin(job, ours, setting, python)
    difference = np.linalg.norm(output - ours.output) / np.linalg.norm(ours.output)
    if not difference <= _TOLERANCES[setting.precision]:
        raise NnetkitError(f"the twin's output differs by {difference:.2g}")
    times = f"{1000 * ours.seconds:10.2f} {1000 * seconds:10.2f} {seconds / ours.seconds:7.2f}x"
    print(f"{job:<10}{times} {difference:11.1e}")
    if ours.seconds > seconds:
        yield "it is slower than its twin"
    if job == "training":
        natural = gpu_jobs.training(setting, "sgd").seconds
        print(f"  with natural gradient, which has no twin: {1000 * natural:.2f} ms")
    if job == "tdnnf" and setting.device == "cuda":
        rate = workload.needed_gflop(job, setting.data, 3) / ours.seconds
        frames = min(GPU_BATCH_FRAMES, sum(workload.LENGTHS[setting.data])) // 3 * 3
        share = rate / gpu_jobs.cublas_gflops(setting, frames)
        print(f"  {rate:.0f} GFLOP/s, {share:.0%} of cuBLAS's rate on its shapes")
        if share < _LEAST_SHARE_OF_CUBLAS:
            yield f"it is below {_LEAST_SHARE_OF_CUBLAS:.0%} of cuBLAS's rate"


def parsed(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("run.sh --gpu", description=__doc__, allow_abbrev=False)
    add, shared = parser.add_argument, gpu_checks.ROOT.parent / "shared"
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(_PARTS)}; by default all")
    add("--precision", choices=_TOLERANCES, default="fp32", help="training has the first two")
    add("--rounds", type=int, default=10, help="the best of so many counts")
    add("--jobs", type=int, default=min(os.cpu_count() or 1, 8), help="cases that run at a time")
    add("--toy", action="store_true", help="small inputs, to check the twins; sets no target")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu needs no GPU")
    add("--shared", type=Path, default=shared, help="holds kaldi-cases and tools")
    add("--dir", type=Path, default=HERE / "exp", help="work folder")
    options = parser.parse_intermixed_args(words)
    options.shared, on_cpu = options.shared.absolute(), options.device == "cpu"
    if min(options.rounds, options.jobs) < 1 or (on_cpu and options.precision != "fp32"):
        parser.error("--rounds and --jobs must be positive, and the CPU takes only fp32")
    obstacles = dict.fromkeys(("tests", "cases") if on_cpu else (), "it needs --device=cuda")
    if not (options.shared / "kaldi-cases").is_dir():
        obstacles.setdefault("cases", f"{options.shared} has no kaldi-cases; see --shared")
    if options.precision not in ("fp32", "tf32"):
        obstacles["training"] = f"it has no {options.precision}"
    for part in options.parts:
        if part not in _PARTS or part in obstacles:
            parser.error(f"{part} cannot run: {obstacles.get(part, 'there is no such part')}")
    for part, reason in () if options.parts else obstacles.items():
        print(f"Skipping {part}: {reason}")
    options.parts = [p for p in _PARTS if p in (options.parts or _PARTS) and p not in obstacles]
    return options


def failures(options: argparse.Namespace) -> Iterator[str]:
    """A part that fails does not stop the others, so one run shows all that is wrong."""
    on_gpu, named = options.device == "cuda", os.environ.get("TORCH_PYTHON")
    named = named and os.path.abspath(which(named) or named)
    if on_gpu:
        existing_device(None)
        if which("nvidia-smi"):
            subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv"])
    options.dir.mkdir(parents=True, exist_ok=True)
    os.chdir(options.dir)
    os.environ.setdefault("NNETKIT_CACHE", os.path.abspath("plans"))
    if "tests" in options.parts and not gpu_checks.suite_passes():
        yield "tests: some failed"
    if "cases" in options.parts and not gpu_checks.cases_pass(options.shared, options.jobs):
        yield "cases: some failed"
    if not (jobs := [job for job in _JOBS if job in options.parts]):
        return
    python = python_with_torch(named, options.device)
    sizes = ("check", 2) if options.toy else ("speech", 64)
    setting = Setting(options.device, options.precision, options.rounds, *sizes)
    print(f"{setting.precision} on {setting.device}, best of {setting.rounds}")
    print(f"{'':<10}{'ours, ms':>10} {'twin, ms':>10} {'vs ours':>8} {'difference':>11}")
    for job in jobs:
        try:
            missed = list(measure(job, setting, python))
            yield from (f"{job}: {each}" for each in missed if on_gpu and not options.toy)
        except NnetkitError as error:
            yield f"{job}: {error}"


def main(words: Sequence[str] | None = None) -> int:
    found: list[str] = []
    try:
        found += failures(parsed(words))
    except (NnetkitError, OSError) as error:
        found.append(str(error))
    for each in found:
        print(f"ERROR (benchmark) {each}", file=sys.stderr)
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
