"""The steps of `run.sh --gpu`, on narrow networks. The CPU back end plays the twins."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]

JOBS = ["tdnnf", "lstm", "xvector", "training"]


@pytest.fixture
def script(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "recipes/benchmark")
    return importlib.import_module


@pytest.fixture
def measuring(cupy, script, monkeypatch, tmp_path):
    module = script("gpu_measure")
    for name in JOBS[:3]:
        text = (module.workload.CONF / f"{name}.xconfig").read_text()
        narrow = re.sub(r"(?<=dim=)1?\d{3}\b", lambda dim: str(int(dim[0]) // 32), text)
        Path(f"{name}.xconfig").write_text(narrow)
    monkeypatch.setattr(module.workload, "CONF", tmp_path)
    monkeypatch.setitem(module.workload.LENGTHS, "check", [101, 152])
    return module


def test_each_job_is_timed_and_compared(measuring, monkeypatch, capsys):
    def on_the_cpu(job, ours, setting):
        twin = measuring.gpu_jobs.run(job, setting._replace(device="cpu"))
        return {"output": twin.output * (1.01 if job == "lstm" else 1), "eager": twin.seconds}

    monkeypatch.setattr(measuring, "run_twin", on_the_cpu)
    assert [measuring.main(job, "cuda", "fp32", "1", "toy") for job in JOBS] == [0, 1, 0, 0]
    out, err = capsys.readouterr()
    assert err == "ERROR (benchmark) lstm: the twin's output differs by 0.01\n"
    assert (out.count("PyTorch, eager"), out.count("The outputs agree")) == (4, 3)
    assert "of cuBLAS's rate" in out and "natural gradient" in out


def test_a_missing_device_is_named(machine, script):
    machine.devices = 0
    with pytest.raises(SystemExit, match="there is no CUDA device"):
        script("gpu_checks").machine("cuda")


def test_a_step_that_fails_or_hangs_does_not_stop_the_others(script, tmp_path):
    steps = script("gpu_steps")
    # The first step gets one second of the ten minutes, and never ends by itself.
    commands = {"hangs": "exec sleep 1000", "fails": "echo why >&2; exit 3", "works": "echo fine"}
    listed = [
        steps.Step(name, ["sh", "-c", line], float(name != "hangs"), "all.log")
        for name, line in commands.items()
    ]
    assert steps.run_steps(listed, {"cases": "none here"}, tmp_path, 600) == ["hangs", "fails"]
    summary = re.sub(r", \d+ s \(all.log\)", "", (tmp_path / "summary.txt").read_text())
    assert summary.splitlines() == [
        "== cases: SKIPPED, none here",
        "== hangs: STOPPED at its time limit",
        "== fails: FAILED with status 3",
        "   why",
        "== works: ok",
        "   fine",
        "Failed: hangs, fails",
    ]
    assert (tmp_path / "all.log").read_text() == "why\nfine\n"


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("cases --shared=nowhere", "has no kaldi-cases"),
        ("training --precision=fp16", "has no fp16"),
        ("tests --device=cpu", "needs --device=cuda"),
        ("everything", "no such part"),
    ],
)
def test_a_part_that_is_asked_for_is_not_skipped(script, capsys, words, reason):
    with pytest.raises(SystemExit):
        script("gpu").parsed(words.split())
    assert reason in capsys.readouterr().err
