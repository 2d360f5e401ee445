"""nnet-jobs on a real Dask scheduler and real workers, all on loopback."""

import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.processes import ROOT, is_running, numbers_in, started, wait_until
from tests.support.tones import write_task

pytest.importorskip("distributed")

_LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The scheduler's file, and the workers by process id."""
    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    with ExitStack() as stack:

        def dask(*words):
            line = [sys.executable, "-m", "dask", *words, *_LOOPBACK, "--scheduler-file", file]
            return stack.enter_context(started(line, folder, stderr=subprocess.DEVNULL))

        dask("scheduler", "--port", "0")
        workers = [dask("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        wait_until(file.exists)
        yield file, {worker.pid: worker for worker in workers}


def test_a_failure_is_reported_and_not_retried(cluster, error_of, tmp_path):
    job = "echo JOB >> ran ; [ JOB != 2 ]"
    line = error_of("nnet-jobs", "--scheduler", cluster[0], "JOB=1:3", "JOB.log", *job.split())
    assert "1 of 3 jobs failed; 2.log ends with exit code 1" in line
    assert sorted((tmp_path / "ran").read_text().split()) == ["1", "2", "3"]


def test_jobs_end_when_their_client_is_killed(cluster, tmp_path):
    job = "sleep 600 & echo $! > pid ; wait"
    with started(["nnet-jobs", "--scheduler", cluster[0], "x.log", *job.split()], tmp_path):
        (pid,) = numbers_in(tmp_path / "pid")
    wait_until(lambda: not is_running(pid))


def test_training_on_dask_gives_the_model_of_local_jobs(cluster, tool, tmp_path):
    write_task(tmp_path)
    options = ["--nj=1", "--train.jobs=2", "--train.epochs=1", "--train.iteration-minibatches=99"]
    options += ["task.yaml", "data"]
    tool("nnet-train-recipe", f"--cmd=nnet-jobs --scheduler {cluster[0]}", *options, "dask")
    tool("nnet-train-recipe", *options, "local")
    assert (tmp_path / "dask/final.raw").read_bytes() == (tmp_path / "local/final.raw").read_bytes()


def test_the_job_of_a_killed_worker_runs_again_on_the_other(cluster, tmp_path):
    file, workers = cluster
    job = (
        "if [ JOB = 2 ] && mkdir first ; then sleep 600 & echo $PPID $! > victim ; wait ; fi ; "
        "echo $PPID >> done.JOB"
    )
    words = ["nnet-jobs", "--scheduler", file, "JOB=1:4", "log/JOB.log", *job.split()]
    with started(words, tmp_path) as runner:
        worker, sleeper = numbers_in(tmp_path / "victim")
        workers[worker].kill()
        assert runner.wait(120) == 0
    wait_until(lambda: not is_running(sleeper))
    (survivor,) = set(workers) - {worker}
    assert numbers_in(tmp_path / "done.2") == [survivor]
    for number in range(1, 5):
        assert "# Ended (code 0)" in (tmp_path / f"log/{number}.log").read_text()


def test_a_scheduler_that_is_not_there(error_of):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        line = error_of("nnet-jobs", "--timeout=0.3", f"--scheduler={address}", "x.log", "true")
    assert f"cannot reach the Dask scheduler '{address}'" in line


_SUBMIT = """#!/bin/bash
script=${@: -1}
cp "$script" submitted
sed 's/^\\([^#].* distributed.cli\\)/exec \\1/' "$script" > worker.sh
bash worker.sh > worker.log 2>&1 &
echo $!
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
@pytest.mark.parametrize(
    ("kind", "submit", "cancel", "expected"),
    [
        ("slurm", "sbatch", "scancel", ["-p short", "--cpus-per-task=2", "--gres=gpu:1"]),
        ("sge", "qsub", "qdel", ["-q short", "-pe smp 2", "-l mem_free=2G,gpu=1"]),
    ],
)
def test_workers_from_a_mock_queue(shell, tmp_path, kind, submit, cancel, expected):
    pytest.importorskip("dask_jobqueue")
    for name, text in ((submit, _SUBMIT), (cancel, '#!/bin/bash\nkill "$1" || true\n')):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    shell(
        f"PATH=$PWD:$PATH PYTHONPATH='{ROOT}' nnet-jobs --cluster {kind} --interface lo -q short "
        "--num-threads 2 --gpu 1 -tc 1 JOB=1:2 log/JOB.log echo JOB '>>' ran"
    )
    assert (tmp_path / "ran").read_text() == "1\n2\n"
    assert all(each in (tmp_path / "submitted").read_text() for each in expected)


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_a_queue_that_refuses(shell, tmp_path):
    pytest.importorskip("dask_jobqueue")
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho no such partition >&2\nexit 1\n")
    (tmp_path / "sbatch").chmod(0o755)
    said = shell("PATH=$PWD:$PATH nnet-jobs --cluster slurm --interface lo x.log true", 1).stderr
    assert "cannot submit workers to slurm" in said and "no such partition" in said
    assert "Traceback" not in said
