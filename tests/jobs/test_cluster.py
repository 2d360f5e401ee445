"""nnet-jobs on a real Dask scheduler and real workers, all on loopback."""

import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.processes import is_running, numbers_in, started, wait_until
from tests.support.tones import write_task

pytest.importorskip("distributed")

_LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0".split()  # noqa: SIM905


@contextmanager
def dask_cluster(folder, workers):
    """The scheduler's file, and the workers by process id. The scheduler has no nnetkit.

    `workers` holds, for each, its variables and its options.
    """
    file = folder / "scheduler.json"
    (folder / "without.py").write_text('import sys; sys.modules["nnetkit"] = None')
    with ExitStack() as stack:

        def dask(variables, words):
            line = ["env", *variables.split(), sys.executable, "-m", "dask", *words.split()]
            line += [*_LOOPBACK, "--scheduler-file", file]
            return stack.enter_context(started(line, folder, stderr=subprocess.DEVNULL))

        dask("", "scheduler --port 0 --preload without.py")
        processes = [dask(variables, f"worker {words}") for variables, words in workers]
        wait_until(file.exists)
        yield file, {process.pid: process for process in processes}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    workers = [("", "--no-nanny --nthreads 1")] * 3
    with dask_cluster(tmp_path_factory.mktemp("dask"), workers) as running:
        yield running


@pytest.fixture(scope="module")
def gpu_node(tmp_path_factory):
    """The scheduler's file, for one worker with a nanny, four threads and two GPUs."""
    variables = "-u OMP_NUM_THREADS -u PYTHONHASHSEED CUDA_VISIBLE_DEVICES=3,5"
    worker = (variables, "--nthreads 4 --memory-limit 8GiB")
    with dask_cluster(tmp_path_factory.mktemp("dask"), [worker]) as (file, _):
        yield file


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


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_the_job_of_a_lost_worker_ends_before_it_runs_on_another(cluster, tmp_path, how):
    file, workers = cluster
    (tmp_path / "job.sh").write_text(
        "mkdir first || { echo second >> order; exit; }\n"
        "trap 'sleep 1; echo first >> order; exit 1' TERM\n"
        "echo $1 > worker; sleep 600"
    )
    words = ["nnet-jobs", "--scheduler", file, "x.log", "bash", "job.sh", "$PPID"]
    with started(words, tmp_path) as runner:
        (worker,) = numbers_in(tmp_path / "worker")
        workers[worker].send_signal(how)
        assert runner.wait(120) == 0
    assert (tmp_path / "order").read_text() == "first\nsecond\n"
    assert "# Ended (code 0)" in (tmp_path / "x.log").read_text()


def test_a_job_has_the_workers_gpus_and_none_of_the_nannys_settings(gpu_node, shell, tmp_path):
    (tmp_path / "path.sh").write_text("export FROM_PATH_SH=1")
    caller = "env -u OMP_NUM_THREADS -u PYTHONHASHSEED CUDA_VISIBLE_DEVICES=0 SLURM_JOB_ID=7 MINE=1"
    shell(f"{caller} nnet-jobs --scheduler {gpu_node} -V x.log env")
    lines = (tmp_path / "x.log").read_text().splitlines()
    assert {"CUDA_VISIBLE_DEVICES=3,5", "MINE=1", "FROM_PATH_SH=1"} <= set(lines)
    unwanted = ("OMP_NUM_THREADS=", "MALLOC_TRIM", "PYTHONHASHSEED=", "SLURM_JOB_ID=7", "DASK_")
    assert not [line for line in lines if line.startswith(unwanted)]


def test_jobs_that_share_a_worker_get_a_gpu_each(gpu_node, tool, tmp_path):
    job = "gpu=$CUDA_VISIBLE_DEVICES ; mkdir $gpu && sleep 0.4 && rmdir $gpu && echo $gpu >> used"
    tool("nnet-jobs", "--scheduler", gpu_node, "--gpu", 1, "JOB=1:4", "JOB.log", *job.split())
    assert set((tmp_path / "used").read_text().split()) == {"3", "5"}


@pytest.mark.parametrize("need", ["--num-threads=3", "--num-threads=99", "--mem=5G"])
def test_a_worker_takes_only_the_jobs_that_it_has_room_for(gpu_node, tool, need):
    alone = ["mkdir", "busy", "&&", "sleep", "0.2", "&&", "rmdir", "busy"]
    tool("nnet-jobs", "--scheduler", gpu_node, need, "JOB=1:2", "JOB.log", *alone)


def test_a_log_that_the_worker_cannot_write(gpu_node, error_of):
    line = error_of("nnet-jobs", "--scheduler", gpu_node, "/dev/null/x.log", "true")
    assert "cannot run the job of /dev/null/x.log" in line


def test_a_scheduler_that_is_not_there(error_of):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        line = error_of("nnet-jobs", "--timeout=0.3", f"--scheduler={address}", "x.log", "true")
    assert f"cannot reach the Dask scheduler '{address}'" in line
