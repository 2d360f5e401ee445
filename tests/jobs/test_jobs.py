import os
import re
import signal

import pytest

from tests.support.processes import is_running, numbers_in, started, wait_until


def test_each_job_gets_its_number_and_a_log_in_kaldis_form(tool, tmp_path):
    done = tool("nnet-jobs", "N=2:4", "log/a/x.N.log", "echo", "job N", "|", "tr", "j", "J")
    assert done.stdout == done.stderr == ""
    assert sorted(p.name for p in (tmp_path / "log/a").iterdir()) == [f"x.{n}.log" for n in "234"]
    assert re.fullmatch(
        r'# echo "job 3" \| tr j J\n# Started at .*\n#\nJob 3\n# Accounting: time=\d+ threads=1\n'
        r"# Ended \(code 0\) at .*, elapsed time \d+ seconds\n",
        (tmp_path / "log/a/x.3.log").read_text(),
    )


def test_words_are_quoted_as_run_pl_does(tool, tmp_path):
    words = ["a  b", 'say "x" $HOME', "", "$((1+1))"]
    tool("nnet-jobs", "one.log", "printf", "[%s]", *words, ">", "out")
    assert (tmp_path / "out").read_text() == '[a  b][say "x" $HOME][][2]'


def test_queue_options_are_accepted_on_either_side_of_the_range(tool, tmp_path):
    before = ["--mem", "4G", "-V", "--config", "conf/queue.conf", "-sync", "y"]
    tool("nnet-jobs", *before, "JOB=5", "-pe", "smp", "3", "-l", "arch=*64", "x.JOB.log", "true")
    assert "threads=3" in (tmp_path / "x.5.log").read_text()


@pytest.mark.parametrize("limit", ["-tc 1", "--max-jobs-run=1"])
def test_the_lowest_limit_on_running_jobs_holds(tool, limit):
    alone = ["mkdir", "busy", "&&", "sleep", "0.1", "&&", "rmdir", "busy"]
    tool("nnet-jobs", *limit.split(), "--max-jobs-run", "4", "JOB=1:4", "JOB.log", *alone)


def test_jobs_run_side_by_side(tool):
    meet = "touch here.JOB ; timeout 60 bash -c".split()  # noqa: SIM905
    both = "until [ -e here.1 -a -e here.2 ]; do sleep 0.02; done"
    tool("nnet-jobs", "--max-jobs-run=2", "JOB=1:2", "JOB.log", *meet, both)


def test_failures_are_counted_and_can_be_picked(tool, error_of, tmp_path):
    failing = "echo JOB >> ran ; [ JOB = 1 ] || { echo ERROR no JOB ; echo more ; exit 7 ; }"
    line = error_of("nnet-jobs", "JOB=1:3", "JOB.log", *failing.split())
    assert line.endswith("2 of 3 jobs failed; 2.log ends with exit code 7: no 2")
    (tmp_path / "3.log").write_text("# cut short\n")
    again = ["JOB=1:3", "JOB.log", "echo", "JOB", ">>", "again"]
    assert "1 of 3 jobs" in error_of("nnet-jobs", "--pick", "incomplete", *again)
    tool("nnet-jobs", "--pick", "failed", *again)
    assert (tmp_path / "again").read_text() == "3\n2\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("JOB=0:2 JOB.log true", "bad job range 'JOB=0:2'"),
        ("JOB=3:2 JOB.log true", "bad job range 'JOB=3:2'"),
        ("JOB=1: JOB.log true", "bad job range 'JOB=1:'"),
        ("JOB=1:2 one.log true", "all jobs would share the log 'one.log'"),
        ("JOB=1:2 JOB.log", "a command must follow"),
        ("--max-jobs-run many x.log true", "expected an integer"),
        ("--max-job-run=2 x.log true", "did you mean '--max-jobs-run'"),
        ("--mem", "needs a value"),
        ("/dev/null/x.log true", "cannot run the job of /dev/null/x.log"),
    ],
)
def test_mistakes(error_of, words, message):
    assert message in error_of("nnet-jobs", *words.split())


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_jobs_end_with_their_runner(tmp_path, how):
    job = "sleep 600 & echo $! > pid ; wait"
    with started(["nnet-jobs", "x.log", *job.split()], tmp_path) as runner:
        (pid,) = numbers_in(tmp_path / "pid")
        assert is_running(pid)
        runner.send_signal(how)
        wait_until(lambda: not is_running(pid))
    assert "# Ended" not in (tmp_path / "x.log").read_text()


def test_a_second_copy_waits_for_the_last_process_of_the_first(tool, tmp_path):
    slow_to_end = "trap 'sleep 0.7; echo first >> order; exit' TERM; echo $$ > pid; sleep 600"
    (tmp_path / "job.sh").write_text(slow_to_end)
    first = ["nnet-jobs", "x.log", "bash", "job.sh", "&>", "/dev/null", "&", "wait"]
    with started(first, tmp_path):
        numbers_in(tmp_path / "pid")
    tool("nnet-jobs", "x.log", "echo", "second", ">>", "order")
    assert (tmp_path / "order").read_text() == "first\nsecond\n"


def test_the_children_of_a_killed_job_end_too(error_of, tmp_path):
    job = "sleep 600 & echo $! > pid ; kill -KILL $$"
    assert "exit code 137" in error_of("nnet-jobs", "x.log", *job.split())
    assert not is_running(*numbers_in(tmp_path / "pid"))


def test_what_a_finished_job_left_running_does_not_block_the_next(tool, tmp_path):
    tool("nnet-jobs", "x.log", "sleep", "600", "&", "echo", "$!", ">", "pid")
    (pid,) = numbers_in(tmp_path / "pid")
    try:
        assert tool("nnet-jobs", "x.log", "kill", "-0", pid).stderr == ""
    finally:
        os.kill(pid, signal.SIGKILL)


def test_a_command_longer_than_one_argument_may_be(tool, tmp_path):
    words = ["\u00e9" * 999] * 150
    tool("nnet-jobs", "/dev/null", "echo", *words, "$#", ">", "out")
    assert (tmp_path / "out").read_text().split() == [*words, "0"]


def test_no_more_gpu_jobs_run_than_there_are_visible_gpus(shell):
    job = "mkdir busy '&&' sleep 0.1 '&&' rmdir busy"
    assert shell(f"CUDA_VISIBLE_DEVICES=2 nnet-jobs --gpu 1 JOB=1:3 JOB.log {job}").stderr == ""
