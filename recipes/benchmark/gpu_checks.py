"""The steps of gpu.py that time nothing.

gpu_checks.py machine DEVICE       what the machine has, and whether a kernel and cuBLAS run
gpu_checks.py tests JOBS           the back ends' tests, on a GPU
gpu_checks.py cases JOBS SHARED    Kaldi's recorded cases, on a GPU
"""

from __future__ import annotations

import os
import platform
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from shutil import which

import timing

ROOT = Path(__file__).resolve().parents[2]

_TOOLS = "compute xvector-compute train chain-train compute-prob chain-compute-prob"
_GROUPS = ("core", "training", "chain")
_PACKAGES = ("numpy", "cupy", "torch", "cython", "pytest", "nvidia-cublas", "nvidia-cuda-nvrtc")


def machine(device: str) -> int:
    """It also leaves the compiled kernels in CuPy's cache, for the steps that run side by side."""
    print(f"{timing.cpu_name()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    versions = {str(each.name).lower(): each.version for each in metadata.distributions()}
    print(", ".join(f"{k} {v}" for k, v in sorted(versions.items()) if k.startswith(_PACKAGES)))
    if device == "cpu":
        return 0
    if which("nvidia-smi"):
        facts = "--query-gpu=name,driver_version,memory.total,memory.used,compute_mode"
        subprocess.run(["nvidia-smi", facts, "--format=csv,noheader"])

    from nnetkit.base.errors import NnetkitError
    from nnetkit.nnet.network import Nnet
    from nnetkit.runtime.backends import make_backend

    try:
        make_backend(Nnet(), "cuda", "fp32")
    except NnetkitError as error:
        sys.exit(f"ERROR (benchmark) {error}")
    print("The kernels compile, and cuBLAS loads")
    return 0


def tests(jobs: str) -> int:
    """Without the plug-ins that a machine may have, which are slow to load."""
    os.environ |= {"NNETKIT_TEST_GPU": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    words = ["-v", "--tb=short", "-rfE", "--continue-on-collection-errors", "-k", "cuda"]
    if int(jobs) > 1 and find_spec("xdist"):
        words += ["-p", "xdist.plugin", "-n", jobs]
    os.chdir(ROOT)
    os.execv(sys.executable, [sys.executable, "-m", "pytest", *words, "tests/backends"])


def cases(jobs: str, shared: str) -> int:
    """Through launchers that add --use-gpu. Each start of CUDA takes seconds, hence `jobs`."""
    launchers = Path("gpu-bin").absolute()
    launchers.mkdir(exist_ok=True)
    for name in _TOOLS.split():
        path, tool = launchers / f"nnet-{name}", shlex.quote(str(ROOT / "bin" / f"nnet-{name}"))
        path.write_text(f'#!/bin/sh\nexec {tool} --use-gpu=wait "$@"\n')
        path.chmod(0o755)
    os.environ["PATH"] = f"{launchers}{os.pathsep}{os.environ['PATH']}"
    groups = (Path(shared, "kaldi-cases", group) for group in _GROUPS)
    folders = sorted(path.parent for group in groups for path in group.rglob("case.json"))
    passed: list[bool] = []

    def run(folder: Path) -> None:
        command = [sys.executable, Path(shared, "tools/conformance"), folder]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        if done.returncode:
            print(done.stdout.partition("\n")[0])
        passed.append(not done.returncode)

    try:
        list(ThreadPoolExecutor(int(jobs)).map(run, folders))
    finally:  # also at the time limit
        print(f"{sum(passed)} of {len(folders)} cases pass, and {passed.count(False)} fail")
    return int(not (folders and all(passed)))


if __name__ == "__main__":
    sys.exit({"machine": machine, "tests": tests, "cases": cases}[sys.argv[1]](*sys.argv[2:]))
