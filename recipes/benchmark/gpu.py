"""Builds nnetkit, tests its GPU back end, and times that beside PyTorch twins and cuBLAS.

Each step is a process with a time limit. One that fails does not stop the others.
"""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from shutil import which

from gpu_steps import Step, run_steps

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

_JOBS = ("tdnnf", "training", "lstm", "xvector")
_PARTS = ("tests", "cases", *_JOBS)
_PRECISIONS = ("fp32", "tf32", "fp16", "bf16")
_BUILD = 'cd "$0" && "$1" setup.py --quiet build_ext --inplace && "$1" -m compileall -q nnetkit'


def parsed(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("run.sh --gpu", description=__doc__, allow_abbrev=False)
    add, cores = parser.add_argument, len(os.sched_getaffinity(0))
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join(_PARTS)}; by default all")
    add("--precision", choices=_PRECISIONS, default="fp32", help="training has the first two")
    add("--rounds", type=int, default=10, help="the best of so many counts")
    add("--jobs", type=int, default=min(cores, 12), help="tests or cases that run at a time")
    add("--minutes", type=float, default=9, help="the time limit of all steps together")
    add("--toy", action="store_true", help="small inputs, to check the twins; sets no target")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu needs no GPU")
    add("--shared", type=Path, default=ROOT.parent / "shared", help="holds kaldi-cases and tools")
    add("--dir", type=Path, default=HERE / "exp", help="work folder")
    add("--out", type=Path, help="for the logs and the summary; by default DIR/gpu-results")
    options = parser.parse_intermixed_args(words)
    options.out = (options.out or options.dir / "gpu-results").absolute()
    options.shared, on_cpu = options.shared.absolute(), options.device == "cpu"
    if not min(options.rounds, options.jobs, options.minutes) > 0:
        parser.error("--rounds, --jobs and --minutes must be positive")
    if on_cpu and options.precision != "fp32":
        parser.error("the CPU takes only fp32")
    obstacles = dict.fromkeys(("tests", "cases") if on_cpu else (), "it needs --device=cuda")
    if not (options.shared / "kaldi-cases").is_dir():
        obstacles.setdefault("cases", f"{options.shared} has no kaldi-cases; see --shared")
    if options.precision not in ("fp32", "tf32"):
        obstacles["training"] = f"it has no {options.precision}"
    for part in options.parts:
        if part not in _PARTS or part in obstacles:
            parser.error(f"{part} cannot run: {obstacles.get(part, 'there is no such part')}")
    options.skipped = {} if options.parts else obstacles
    options.parts = [p for p in _PARTS if p in (options.parts or _PARTS) and p not in obstacles]
    return options


def steps_for(options: argparse.Namespace) -> list[Step]:
    """The build has far more time than it should need, since all the others rest on it."""
    python, checks = sys.executable, (sys.executable, HERE / "gpu_checks.py")
    steps = []
    if find_spec("Cython"):  # or else pip has built the checkout
        steps.append(Step("build", ["sh", "-c", _BUILD, ROOT, python], 300, "setup.log"))
    steps.append(Step("machine", [*checks, "machine", options.device], 30, "setup.log"))
    if "tests" in options.parts:
        steps.append(Step("tests", [*checks, "tests", str(options.jobs)], 110, "tests.log"))
    if "cases" in options.parts:
        command = [*checks, "cases", str(options.jobs), options.shared]
        steps.append(Step("cases", command, 110, "cases.log"))
    setting = options.device, options.precision, str(options.rounds), *["toy"] * options.toy
    for job in (job for job in _JOBS if job in options.parts):
        command = [python, HERE / "gpu_measure.py", job, *setting]
        steps.append(Step(job, command, 40, "benchmark.log"))
    return steps


def _prepare_environment() -> None:
    """The steps use this checkout, and its tools start whichever python3 is on PATH."""
    twins_python = os.environ.get("TORCH_PYTHON") or sys.executable
    os.environ["TORCH_PYTHON"] = os.path.abspath(which(twins_python) or twins_python)
    os.environ["PYTHONUNBUFFERED"] = "1"  # a step that is stopped keeps what it has printed
    for name, first in (
        ("PATH", [ROOT / "bin", Path(sys.executable).parent]),
        ("PYTHONPATH", [ROOT]),
    ):
        folders = [*first, *filter(None, os.environ.get(name, "").split(os.pathsep))]
        os.environ[name] = os.pathsep.join(map(os.path.abspath, folders))


def main(words: Sequence[str] | None = None) -> int:
    options = parsed(words)
    _prepare_environment()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the step under way ends too
    try:
        options.dir.mkdir(parents=True, exist_ok=True)
        os.chdir(options.dir)
        os.environ.setdefault("NNETKIT_CACHE", os.path.abspath("plans"))
        failed = run_steps(steps_for(options), options.skipped, options.out, 60 * options.minutes)
    except OSError as error:
        sys.exit(f"ERROR (benchmark) {error}")
    print(f"The logs and this summary are in {options.out}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
