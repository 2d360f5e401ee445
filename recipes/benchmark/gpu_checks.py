"""The back ends' tests and Kaldi's recorded cases, on a GPU."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

_TOOLS = "compute xvector-compute train chain-train compute-prob chain-compute-prob"
_GROUPS = ("core", "training", "chain")


def _environment(*first: Path) -> dict[str, str]:
    """The tools start whichever python3 is on PATH, which must be this one."""
    folders = *first, ROOT / "bin", Path(sys.executable).parent, os.environ["PATH"]
    return {**os.environ, "PATH": os.pathsep.join(map(str, folders)), "NNETKIT_TEST_GPU": "1"}


def suite_passes() -> bool:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/backends", "-k", "cuda"]
    return not subprocess.run(command, cwd=ROOT, env=_environment()).returncode


def cases_pass(shared: Path, jobs: int) -> bool:
    """Through launchers that add --use-gpu. Each start of CUDA takes seconds, hence `jobs`."""
    launchers = Path("gpu-bin").absolute()
    launchers.mkdir(exist_ok=True)
    for name in _TOOLS.split():
        path, tool = launchers / f"nnet-{name}", shlex.quote(str(ROOT / "bin" / f"nnet-{name}"))
        path.write_text(f'#!/bin/sh\nexec {tool} --use-gpu=wait "$@"\n')
        path.chmod(0o755)
    groups = (shared / "kaldi-cases" / group for group in _GROUPS)
    cases = sorted(path.parent for group in groups for path in group.rglob("case.json"))
    command, environment = [sys.executable, shared / "tools/conformance"], _environment(launchers)
    shares = (cases[first::jobs] for first in range(min(jobs, len(cases))))
    running = [subprocess.Popen([*command, *share], env=environment) for share in shares]
    return {each.wait() for each in running} == {0}
