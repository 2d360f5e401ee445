"""Fixtures for running our tools, and for the oracles that may be absent."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pytest

from nnetkit.base import log
from nnetkit.cli.main import run

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session", autouse=True)
def private_plan_cache(tmp_path_factory):
    os.environ["NNETKIT_CACHE"] = str(tmp_path_factory.mktemp("plans"))


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "kaldi-cases").is_dir():
        pytest.skip("needs the ../shared folder")
    return folder


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Run one tool in this process, in tmp_path: tool("nnet-info", "a.raw").stdout."""
    monkeypatch.chdir(tmp_path)

    def call(name, *words, code=0):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in "12")
        with redirect_stdout(out), redirect_stderr(err):
            got = run(name, [str(word) for word in words])
        log.configure("nnetkit", -1)
        stdout, stderr = (each.buffer.getvalue().decode(errors="replace") for each in (out, err))
        assert got == code, stderr
        assert "internal error" not in stderr, stderr
        return SimpleNamespace(stdout=stdout, stderr=stderr)

    return call


@pytest.fixture
def error_of(tool):
    """Run a tool that must fail, and return its one ERROR line."""

    def call(name, *words):
        stderr = tool(name, *words, code=1).stderr
        (line,) = [line for line in stderr.splitlines() if line.startswith("ERROR")]
        return line

    return call


def _bash(folders, cwd):
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])

    def call(line, code=0):
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", line],
            cwd=cwd,
            env={**os.environ, "PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert done.returncode == code, done.stderr
        return done

    return call


@pytest.fixture
def model_file(tmp_path):
    """Save one of tests.support.networks in tmp_path, and return its path."""
    from nnetkit.nnet.loading import save_model
    from tests.support.networks import small_model

    def save(name):
        save_model(small_model(name), str(tmp_path / f"{name}.raw"), True)
        return tmp_path / f"{name}.raw"

    return save


@pytest.fixture
def cupy(monkeypatch):
    """CuPy with a GPU, or else a stand-in that runs the kernels' source on the CPU."""
    from tests.support.gpu import use_cupy

    return use_cupy(monkeypatch)


@pytest.fixture
def shell(tmp_path):
    """Run a bash line in tmp_path with our tools on PATH."""
    return _bash([ROOT / "bin", Path(sys.executable).parent], tmp_path)


@pytest.fixture
def kaldi(tmp_path):
    """Run a bash line in tmp_path with real Kaldi on PATH."""
    folder = os.environ.get("KALDI_BIN")
    if not folder:
        pytest.skip("needs Kaldi: set KALDI_BIN to the folder of its programs")
    return _bash([folder], tmp_path)
