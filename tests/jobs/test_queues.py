"""nnet-jobs --cluster, with stand-ins for the queue's commands that start workers on loopback."""

import asyncio
import http.client
import os
import re
import shlex
import signal
import ssl
import sys

import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import FlagSet
from nnetkit.cli.train.nnet_jobs import _in_our_form
from nnetkit.jobs.directives import queue_directives
from nnetkit.jobs.options import JobsOptions
from tests.support.processes import ROOT, is_running, numbers_in, started, wait_until

_SUBMIT = """#!/bin/bash
cp "${@: -1}" submitted
sed 's/^\\([^#].* distributed.cli\\)/exec \\1/' submitted > worker.sh
bash worker.sh > worker.log 2>&1 &
echo $!
"""
_REFUSE = '#!/bin/bash\ncp "${@: -1}" submitted\necho no such partition >&2\nexit 1\n'
_CANCEL = '#!/bin/bash\nkill "$1" || true\n'
_CANCEL_LATER = "#!/bin/bash\n"  # the test sends the signal itself
_SLOW_TO_CLOSE = """import asyncio, pathlib

async def dask_teardown(worker):
    pathlib.Path("closing").touch()
    await asyncio.sleep(600)
"""

_KALDI_CONFIG = """command qsub -v PATH -l arch=*64*   # every job
option mem=* -l mem_free=$0,ram_free=$0
option mem=0
default gpu=0
option gpu=0 -q all.q
option gpu=* -l gpu=$0 -q g.q
default allow_k20=true
option allow_k20=true
option allow_k20=false -l 'hostname=!g01*'
"""


@pytest.fixture
def mock_queue(tmp_path):
    if sys.platform != "linux":
        pytest.skip("names the loopback interface")
    pytest.importorskip("dask_jobqueue")

    def install(submit):
        for name in ("sbatch", "qsub", "scancel", "qdel"):
            (tmp_path / name).write_text(submit if name in ("sbatch", "qsub") else _CANCEL)
            (tmp_path / name).chmod(0o755)

    return install


def directives(words):
    options = JobsOptions()
    flags = FlagSet(options)
    for flag in _in_our_form(shlex.split(words))[1:-1]:
        flags.set(flag)
    return [line for line in queue_directives(options, "q", []) if not line.startswith("-o ")]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", ["--mem=2G", "--time=24:00:00"]),
        ("--mem 32G --time 1:00", ["--mem=32G", "--time=1:00"]),
        ("--mem 1.5gb -t 5", ["--mem=1536M", "-t 5"]),
        ("--mem 4000 -t 5", ["--mem=4000M", "-t 5"]),
        ("--mem 0 -t 5 -pe smp 2", ["-t 5"]),
        ("--mem-per-cpu 3G -t 5", ["--mem-per-cpu=3G", "-t 5"]),
        ("--mem 0 -t 5 --gpu 2 --qos long", ["--gres=gpu:2", "--qos=long", "-t 5"]),
        ("--mem 0 -t 5 -q a -q b -C 'x y'", ["-p a,b", "-t 5", '-C "x y"']),
    ],
)
def test_what_slurm_is_asked(words, expected):
    assert directives(f"--cluster slurm {words}") == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--mem 32G --gpu 1", ["-l mem_free=32G,h_rt=24:00:00,gpu=1"]),
        ("-l a=1 -P x -l mem_free=8G", ["-l h_rt=24:00:00", "-l a=1,mem_free=8G", "-P x"]),
        ("--mem 0 --time 0 -pe threads 4-8 -sync y", ["-pe threads 4-8"]),
        ("--mem 0 --time 0 --num-threads 3", ["-pe smp 3"]),
    ],
)
def test_what_sge_is_asked(words, expected):
    def parts(lines):
        return [sorted(re.split("[ ,]", line)) for line in lines]

    assert parts(directives(f"--cluster sge {words}")) == parts(expected)


def test_kaldis_queue_config_is_obeyed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/queue.conf").write_text(_KALDI_CONFIG, "utf-8-sig", newline="\r\n")
    always = ["-v PATH", "-l arch=*64*"]
    assert directives("--cluster sge --time 0 --mem 0") == [*always, "-q all.q"]
    (tmp_path / "conf/queue.conf").rename("site.conf")
    words = "--cluster sge --config site.conf --time 0 --gpu 1 --mem 4G --allow-k20 false"
    asked = ["-l gpu=1", "-q g.q", "-l hostname=!g01*", "-l mem_free=4G,ram_free=4G"]
    assert directives(words) == always + asked
    with pytest.raises(NnetkitError, match="has no line for the option allow_k20=maybe"):
        directives(f"{words} --allow-k20 maybe")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--cluster sge --qos long", "qsub has no option --qos"),
        ("--cluster slurm -l gpu=1", "Slurm has no resource list"),
        ("--cluster slurm --mem lots", "expected one such as 500M"),
        ("--cluster sge -P 'a\nb'", "line break"),
        (f"--cluster sge --config {ROOT}/setup.py", "setup.py, line 1"),
    ],
)
def test_what_cannot_be_asked(words, message):
    with pytest.raises(NnetkitError, match=message):
        directives(words)


def test_workers_from_a_mock_queue(mock_queue, shell, tmp_path):
    mock_queue(_SUBMIT)
    done = shell(
        f"PATH=$PWD:$PATH PYTHONPATH='{ROOT}' nnet-jobs --cluster sge --interface lo -q short "
        "-tc 1 JOB=1:2 'a b; touch oops/JOB.log' echo JOB '>>' ran"
    )
    assert done.stderr == ""
    assert (tmp_path / "ran").read_text() == "1\n2\n"
    assert "#$ -q short\n" in (tmp_path / "submitted").read_text()
    assert not (tmp_path / "oops").exists()


def test_a_queue_that_refuses_was_sent_the_users_dask_settings(mock_queue, shell, tmp_path):
    mock_queue(_REFUSE)
    said = shell(
        """DASK_JOBQUEUE__SLURM__JOB_EXTRA_DIRECTIVES='["--time=9:00"]' PATH=$PWD:$PATH """
        "nnet-jobs --cluster slurm --interface lo --num-threads 2 --mem 32G x.log true",
        1,
    ).stderr
    assert "cannot submit workers to slurm" in said and "no such partition" in said
    assert "Traceback" not in said
    asked = re.findall(r"#SBATCH (--.*|-t .*)", (tmp_path / "submitted").read_text())
    assert asked == ["--cpus-per-task=2", "--time=9:00", "--mem=32G"]


async def _answers(address, security):
    """Whether the Dask server at `address` answers a client with these credentials."""
    from distributed.core import rpc

    arguments = security.get_connection_args("client")
    if arguments["ssl_context"]:  # it is the server's check that is tested, not the client's
        arguments["ssl_context"].verify_mode = ssl.CERT_NONE
    try:
        async with rpc(address, connection_args=arguments, timeout=1) as server:
            return bool(await server.identity())
    except OSError:
        return False


def test_only_holders_of_the_key_are_admitted_and_all_is_cleared_away(mock_queue, tmp_path):
    import psutil
    from distributed import Security

    from nnetkit.jobs.queues import _security

    mock_queue(_SUBMIT)
    line = 'PATH=$PWD:$PATH exec nnet-jobs --cluster slurm --interface lo x.log "$@"'
    job = ["echo", "$PPID", ">", "worker", ";", "sleep", "600"]
    with started(["bash", "-c", line, "bash", *job], tmp_path) as runner:
        (worker,) = numbers_in(tmp_path / "worker")
        (key,) = (tmp_path / "q").glob(".key-*")
        assert key.stat().st_mode & 0o077 == 0
        for pid in (runner.pid, worker):
            connections = psutil.Process(pid).net_connections()
            ports = [each.laddr.port for each in connections if each.status == "LISTEN"]
            ours = _security(str(key))
            (dask_port,) = [p for p in ports if asyncio.run(_answers(f"tls://127.0.0.1:{p}", ours))]
            assert not asyncio.run(_answers(f"tls://127.0.0.1:{dask_port}", Security.temporary()))
            assert not asyncio.run(_answers(f"tcp://127.0.0.1:{dask_port}", Security()))
            (http_port,) = set(ports) - {dask_port}
            for page in ("/health", "/json/identity.json"):
                web = http.client.HTTPConnection("127.0.0.1", http_port)
                web.request("GET", page)
                assert web.getresponse().status == 404
                web.close()
        runner.send_signal(signal.SIGTERM)
        runner.wait(120)
    wait_until(lambda: not is_running(worker))
    assert not key.exists()


def test_a_worker_ends_though_the_queues_signal_interrupts_its_closing(mock_queue, tmp_path):
    mock_queue(_SUBMIT)
    (tmp_path / "slow_to_close.py").write_text(_SLOW_TO_CLOSE)
    (tmp_path / "scancel").write_text(_CANCEL_LATER)
    line = (
        """DASK_JOBQUEUE__SLURM__WORKER_EXTRA_ARGS='["--preload", "slow_to_close.py"]' """
        "PATH=$PWD:$PATH exec nnet-jobs --cluster slurm --interface lo x.log "
        "echo '$PPID' '>' worker"
    )
    with started(["bash", "-c", line], tmp_path) as runner:
        (worker,) = numbers_in(tmp_path / "worker")
        wait_until((tmp_path / "closing").exists)
        os.kill(worker, signal.SIGTERM)
        assert runner.wait(120) == 0
    wait_until(lambda: not is_running(worker))
