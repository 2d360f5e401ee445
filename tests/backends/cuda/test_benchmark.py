"""The driver of `run.sh --gpu`, on narrow networks. The CPU back end plays the twins."""

import importlib
import os
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]

JOBS = ["tdnnf", "lstm", "xvector", "training"]
TOY = "--toy", "--rounds=1"


@pytest.fixture
def driver(cupy, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "recipes/benchmark")
    gpu = importlib.import_module("gpu")
    for name in JOBS[:3]:
        text = (gpu.workload.CONF / f"{name}.xconfig").read_text()
        narrow = re.sub(r"(?<=dim=)1?\d{3}\b", lambda dim: str(int(dim[0]) // 32), text)
        Path(f"{name}.xconfig").write_text(narrow)
    monkeypatch.setattr(gpu.workload, "CONF", tmp_path)
    monkeypatch.setitem(gpu.workload.LENGTHS, "check", [101, 152])
    monkeypatch.setattr(gpu, "python_with_torch", lambda named, device: sys.executable)
    return gpu


def test_each_job_is_timed_and_compared(driver, monkeypatch, capsys):
    def on_the_cpu(job, ours, setting, python):
        twin = driver.gpu_jobs.run(job, setting._replace(device="cpu"))
        return twin.output * (1.01 if job == "lstm" else 1), twin.seconds

    monkeypatch.setattr(driver, "run_twin", on_the_cpu)
    assert driver.main([*TOY, "--dir=work", *JOBS]) == 1
    out, err = capsys.readouterr()
    assert err == "ERROR (benchmark) lstm: the twin's output differs by 0.01\n"
    assert re.findall(r"^(\w+) .*\dx ", out, re.MULTILINE) == ["tdnnf", "xvector", "training"]
    assert "of cuBLAS's rate" in out and "natural gradient" in out


def test_without_a_device_it_stops_at_once(machine, driver, capsys):
    machine.devices = 0
    assert driver.main(["--dir=work"]) == 1
    assert "there is no CUDA device" in capsys.readouterr().err and not os.path.exists("work")


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("cases --shared=nowhere", "has no kaldi-cases"),
        ("training --precision=fp16", "has no fp16"),
        ("tests --device=cpu", "needs --device=cuda"),
        ("everything", "no such part"),
    ],
)
def test_a_part_that_is_asked_for_is_not_skipped(driver, capsys, words, reason):
    with pytest.raises(SystemExit):
        driver.main(words.split())
    assert reason in capsys.readouterr().err
