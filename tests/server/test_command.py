"""nnet-serve as its owner sees it."""

import re
import signal
import socket
import subprocess
import sys

import pytest

from tests.support.processes import started
from tests.support.serving import PATIENCE, ask, client
from tests.support.speech_folders import tones

ConnectionClosed = pytest.importorskip("websockets").ConnectionClosed


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_it_serves_on_loopback_and_stops_cleanly(folder, number):
    words = ["nnet-serve", "--port=0", "--sample-rate=16000", folder]
    as_on_a_terminal = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with started(words, folder, stderr=subprocess.PIPE, text=True, **as_on_a_terminal) as server:
        line = next(line for line in server.stderr if "Listening" in line)
        port = int(re.search(r"ws://127\.0\.0\.1:(\d+)", line)[1])
        with socket.create_connection(("127.0.0.1", port)), client(port) as caller:
            assert ask(caller, bytes(tones("high", 16000))) == {"partial": "high"}
            server.send_signal(number)
            with pytest.raises(ConnectionClosed, match="1001"):
                caller.recv(PATIENCE)
            assert server.wait(PATIENCE) == 0
        assert server.stderr.read() == "LOG (nnet-serve) Stopped\n"


def test_a_port_in_use_is_named(error_of, folder):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        error = error_of("nnet-serve", f"--port={port}", folder)
    assert f"127.0.0.1 port {port}: another program uses that port" in error


@pytest.mark.parametrize(
    "flag",
    [
        *("--port=65536", "--host=", "--max-connections=0", "--idle-timeout=0", "--max-batch=65"),
        *("--sample-rate=100", "--max-alternatives=101", "--num-threads=-1"),
        *("--allow-origin=example.org", "--allow-origin=https://*.example.org"),
    ],
)
def test_a_bad_option_is_named(error_of, folder, flag):
    assert flag.partition("=")[0] in error_of("nnet-serve", "--check", flag, folder)


def test_the_missing_extra_is_named(error_of, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "websockets.asyncio.server", None)
    assert "pip install 'nnetkit[server]'" in error_of("nnet-serve", "--check", folder)
