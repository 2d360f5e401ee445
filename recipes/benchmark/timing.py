"""Runs whole commands, and reads what the machine is."""

from __future__ import annotations

import os
import platform
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process does the measuring.
_MEASURE = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def run(command: str) -> Cost:
    """The command may start with VARIABLE=value words."""
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # so that peers run at their best
        environment.pop(variable, None)
    words = shlex.split(command)
    while "=" in words[0]:
        variable, value = words.pop(0).split("=", 1)
        environment[variable] = value
    done = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURE, *words],
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        sys.exit(f"ERROR (benchmark) this failed: {command}\n{done.stderr[-2000:]}")
    return Cost(*map(float, done.stdout.split()[-3:]))


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    if "model name" not in facts:
        return platform.processor() or platform.machine()
    return f"{facts['model name']} (family {facts.get('cpu family')}, model {facts.get('model')})"


def peak_gflops(avx2: bool = False) -> float:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("peak.c"), f"{folder}/peak"
        flags = ["-O2", "-march=haswell" if avx2 else "-march=native", "-ffp-contract=fast"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", program], check=True)
        return float(subprocess.check_output([program]))
