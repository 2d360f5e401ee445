"""How a tool's process starts and ends."""

import signal
import subprocess
import sys

import pytest

from tests.support.processes import started, wait_until

ARCHIVE = "a  [\n  1 2 ]\n"


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_an_unused_standard_stream_may_be_closed(shell, tmp_path, closed):
    (tmp_path / "in").write_text(ARCHIVE)
    shell(f"copy-feats ark:in ark,t:out {closed}")
    assert (tmp_path / "out").read_text() == ARCHIVE


@pytest.mark.parametrize("words", ["ark:- ark:out <&-", "ark:in ark:- >&-"])
def test_using_a_closed_stream_is_one_error(shell, tmp_path, words):
    (tmp_path / "in").write_text(ARCHIVE)
    (line,) = shell(f"copy-feats --print-args=false {words}", code=1).stderr.splitlines()
    assert line.startswith("ERROR") and "Bad file descriptor" in line


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_unfinished_file(tmp_path, how):
    def listening():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup

    words = ["copy-feats", "ark:-", "ark:out"]
    with started(words, tmp_path, stdin=subprocess.PIPE, preexec_fn=listening) as process:
        process.stdin.write(ARCHIVE.encode() * 100_000)  # more than a pipe holds
        wait_until(lambda: any(tmp_path.iterdir()))
        process.send_signal(how)
        assert process.wait() == 128 + how
    assert not any(tmp_path.iterdir())


def test_the_quick_exit_follows_threads_and_exit_handlers(tmp_path):
    code = """
import atexit, threading
from nnetkit.cli import main
def run(*_):
    atexit.register(print, "handler")
    threading.Timer(0.1, print, ["thread"]).start()
    return 0
main.run = run
main.main()
"""
    with started([sys.executable, "-c", code], tmp_path, stdout=subprocess.PIPE) as process:
        assert process.communicate()[0] == b"thread\nhandler\n"
        assert process.returncode == 0
