"""Checks that all sides of each job agree, times them in turn, and prints the results."""

from __future__ import annotations

import argparse
import compileall
import os
import subprocess
import sys
from pathlib import Path
from statistics import median_low

import deployed_jobs
import numpy as np
import timing
import training_jobs  # noqa: F401 (it adds to JOBS)
import workload
from jobs import JOBS, Job

import nnetkit

_BAR_WIDTH = 30


def filled(command: str, job: Job, data: str, out: str) -> str:
    ivectors = workload.online_ivectors(data, job.dims[1]) if "{ivectors}" in command else ""
    features, check = workload.features(data, job.dims[0]), ".check" * (data == "check")
    return command.format(features=features, ivectors=ivectors, check=check, out=out)


def output_of(command: str, job: Job) -> list[tuple[str, np.ndarray]]:
    if job.kind != "model":
        timing.run(filled(command, job, "check", "ark:check.out"))
        return list(nnetkit.TableReader("check.out", job.kind))
    timing.run(filled(command, job, "check", "check.out"))
    before, after = (nnetkit.load(each).get_weights() for each in (job.untrained, "check.out"))
    free = [name for name in before if ".affine." in name or ".W_all." in name]  # unconstrained
    return [("the update", np.concatenate([(after[k] - before[k]).ravel() for k in free]))]


def check_outputs(name: str, job: Job) -> None:
    """The difference is the RMS of the error over the RMS of our output."""
    (_, command), *peers = job.sides.items()
    ours = output_of(command, job)
    for label, command in peers:
        if label in job.unlike:
            continue
        for (key, a), (other_key, b) in zip(ours, output_of(command, job), strict=True):
            same = key == other_key and a.shape == b.shape and np.any(a)
            if not (same and np.linalg.norm(a - b) <= job.tolerance * np.linalg.norm(a)):
                sys.exit(f"ERROR (benchmark) {name}: {label} gives another output for {key}")
    os.unlink("check.out")


def measure(job: Job, rounds: int, clock: str) -> dict[str, timing.Cost]:
    costs: dict[str, list[timing.Cost]] = {label: [] for label in job.sides}
    nowhere = "/dev/null" if job.kind == "model" else "ark:/dev/null"
    for _ in range(rounds):
        for label, command in job.sides.items():
            cost = timing.run(filled(command, job, job.data, nowhere))
            costs[label].append(cost._replace(seconds=cost.cpu_seconds) if clock == "cpu" else cost)
    return {label: median_low(each) for label, each in costs.items()}


def report(job: Job, costs: dict[str, timing.Cost], peak: float) -> None:
    ours, slowest = next(iter(costs.values())).seconds, max(costs.values()).seconds
    for label, (seconds, _, megabytes) in costs.items():
        share = f"{job.gflop / seconds / peak:.0%}" if job.gflop else ""
        bar = "#" * max(round(_BAR_WIDTH * seconds / slowest), 1)
        figures = f"{seconds:8.3f} {seconds / ours:7.2f}x {megabytes:6.0f} {share:>7}"
        print(f"  {label:<26}{figures}  {bar}", flush=True)


def main() -> None:
    listed = "\n".join(f"  {name:<22}{make.__doc__}" for name, make in JOBS.items())
    parser = argparse.ArgumentParser(
        "run.sh", epilog=f"jobs:\n{listed}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", metavar="JOB", help="by default all but intel")
    parser.add_argument("--rounds", type=int, default=3, help="the median of so many counts")
    parser.add_argument(
        "--clock", choices=["wall", "cpu"], default="wall", help="cpu on a busy machine"
    )
    parser.add_argument(
        "--dir", type=Path, default=Path(__file__).parent / "exp", help="work folder"
    )
    parser.add_argument(
        "--model", type=Path, metavar="FOLDER", help="a chain model with i-vectors, for deployed*"
    )
    options = parser.parse_args()
    deployed_jobs.folder = options.model and options.model.resolve()
    if options.rounds < 1 or not JOBS.keys() >= set(options.jobs):
        parser.error(f"--rounds must be positive, and the jobs are {', '.join(JOBS)}")
    options.dir.mkdir(parents=True, exist_ok=True)
    os.chdir(options.dir)
    os.environ.setdefault("NNETKIT_CACHE", os.path.abspath("plans"))
    compileall.compile_dir(Path(nnetkit.__file__).parent, quiet=2)  # as pip does for a wheel
    peak = timing.peak_gflops()
    print(f"{timing.cpu_name()}, {peak} GFLOP/s on one core; median of {options.rounds}")
    print(f"{'':<28}{'seconds':>8} {'vs ours':>8} {'MB':>6} {'of peak':>7}")
    # Intel's libraries are a large download, and are for x86 only.
    for name in options.jobs or [name for name in JOBS if name != "intel"]:
        print(f"{name}: {JOBS[name].__doc__}", flush=True)
        job = JOBS[name]()
        check_outputs(name, job)
        costs = measure(job, options.rounds, options.clock)
        if job.gflop and (again := timing.peak_gflops()) > peak:  # a low peak would flatter us
            peak = again
            print(f"  the core has now reached {peak} GFLOP/s")
        if job.avx2:
            avx2_peak = max(timing.peak_gflops(avx2=True) for _ in range(3))
            print(f"  with AVX2 the core reaches {avx2_peak} GFLOP/s")
        report(job, costs, avx2_peak if job.avx2 else peak)
        if job.afterwards:
            subprocess.run(job.afterwards, shell=True, check=True)


if __name__ == "__main__":
    main()
