"""Who is let in, and that no client is a burden on another."""

import asyncio
import http.client
import json
import socket
import threading
from contextlib import ExitStack, closing, suppress

import numpy as np
import pytest

import nnetkit
from nnetkit.asr import recognizer as recognizer_module
from nnetkit.server import batching
from nnetkit.server.origins import AllowedOrigins
from tests.support.processes import wait_until
from tests.support.serving import EOF, PATIENCE, ask, client, heard, served
from tests.support.speech_folders import tones

websockets = pytest.importorskip("websockets")


@pytest.mark.parametrize(
    ("origin", "host", "is_allowed"),
    [
        ("http://localhost:2700", "localhost:2700", True),
        ("http://127.0.0.1:2700", "127.0.0.1:2700", True),
        ("http://[::1]:2700", "[::1]:2700", True),
        ("http://192.0.2.7", "192.0.2.7:80", True),
        ("http://speech.test:2700", "Speech.test:2700", True),  # the name that it listens on
        ("https://listed.test", "localhost:2700", True),
        ("http://listed.test", "localhost:2700", False),
        ("https://listed.test.other.test", "localhost:2700", False),
        ("http://localhost:8080", "localhost:2700", False),
        ("http://192.0.2.8:2700", "localhost:2700", False),
        ("http://rebound.test:2700", "rebound.test:2700", False),
        ("http://localhost.rebound.test:2700", "localhost.rebound.test:2700", False),
        ("http://localhost:2700", "", False),
        ("http://[", "[", False),
        ("null", "localhost:2700", False),
        ("", "localhost:2700", False),
    ],
)
def test_origins(origin, host, is_allowed):
    listed = AllowedOrigins(["HTTPS://Listed.test:443/"], "speech.test")
    assert listed.allows(origin, host) == is_allowed
    assert AllowedOrigins(["*"], "").allows(origin, host)


def get(port, path="/", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request(
            "GET", path, headers={k.replace("_", "-"): v for k, v in headers.items()}
        )
        response = connection.getresponse()
        return response.status, response.read().decode()


def status_of_refusal(port, **options):
    with pytest.raises(websockets.InvalidStatus) as refused, client(port, **options):
        pass
    return refused.value.response.status_code


def test_only_its_own_page_and_listed_ones_connect(model):
    with served(model, allow_origin="https://a.test, null") as port:
        for origin in (f"http://127.0.0.1:{port}", "https://a.test", "null"):
            assert heard(port, tones("low"), origin=origin) == "low"
        assert status_of_refusal(port, origin="https://b.test") == 403


def test_a_name_that_was_pointed_at_the_server_gets_neither_page_nor_stream(port):
    name = f"rebound.test:{port}"
    assert get(port, Host=name)[0] == 403
    status, reason = get(port, Host=name, Origin=f"http://{name}", Upgrade="websocket")
    assert status == 403 and "--allow-origin" in reason


def test_only_the_pages_files_are_served(port):
    assert get(port, "/?x=1")[0] == get(port, "/page.js")[0] == 200
    assert get(port, "/__init__.py")[0] == get(port, "/../gate.py")[0] == 404


def is_let_in(port):
    with suppress(websockets.InvalidStatus):
        return heard(port, tones("high")) == "high"


def test_a_full_server_refuses_until_a_client_vanishes(model):
    with served(model, max_connections=2) as port, client(port) as first, client(port) as second:
        assert status_of_refusal(port) == 503
        assert get(port)[0] == 200
        second.send(bytes(tones("low " * 50)))
        second.socket.shutdown(socket.SHUT_RDWR)  # without a word of the protocol
        wait_until(lambda: is_let_in(port))
        ask(first, bytes(tones("low")))
        assert ask(first, EOF)["text"] == "low"


def test_an_idle_client_is_told_why_it_is_closed(model):
    with served(model, idle_timeout=0.1) as port, client(port) as idle:
        assert "for 0.1 seconds" in json.loads(idle.recv(PATIENCE))["error"]


def test_a_client_that_never_reads_is_dropped(model, monkeypatch):
    monkeypatch.setattr("nnetkit.server.session.as_json", lambda _: " " * (1 << 20))
    monkeypatch.setattr("nnetkit.server.serving._CLOSE_SECONDS", 0.1)

    async def send_without_reading(port):
        async with websockets.connect(f"ws://127.0.0.1:{port}", proxy=None) as deaf:
            deaf.transport.pause_reading()
            with pytest.raises(websockets.ConnectionClosed):
                for _ in range(PATIENCE * 100):  # it is never idle
                    await deaf.send(b"")
                    await asyncio.sleep(0.01)

    with served(model, idle_timeout=0.3) as port:
        asyncio.run(send_without_reading(port))


def test_silent_and_broken_connections_keep_nobody_out(model, monkeypatch, capsys):
    monkeypatch.setattr("nnetkit.server.gate.MAX_HANDSHAKES", 3)
    monkeypatch.setattr("nnetkit.server.serving.HANDSHAKE_SECONDS", 10 * PATIENCE)
    with ExitStack() as stack, served(model, max_connections=1) as port:
        address = ("127.0.0.1", port)
        silent = [stack.enter_context(socket.create_connection(address, PATIENCE)) for _ in "1234"]
        with suppress(ConnectionResetError):
            assert silent[0].recv(1) == b""
        silent[3].sendall(b"not HTTP\r\n\r\n")
        assert heard(port, tones("low")) == "low"
    assert "Traceback" not in capsys.readouterr().err


def test_a_long_message_takes_turns_with_a_live_stream(model, monkeypatch):
    order, has_started, run_turns = [], threading.Event(), batching.run_turns

    def noted(turns):
        order.extend(turn.recognizer.sample_rate for turn in turns)
        has_started.set()
        run_turns(turns)

    monkeypatch.setattr(batching, "run_turns", noted)
    with served(model, threads=1) as port, client(port) as live, client(port) as long:
        long.send('{"config": {"sample_rate": 4000}}')
        long.send(bytes(1 << 20))
        assert has_started.wait(PATIENCE)
        ask(live, bytes(800))
        long.socket.shutdown(socket.SHUT_RDWR)  # and the rest of its turns are saved
    all_turns = (1 << 19) // 1000
    assert order.index(8000) <= order.count(4000) < all_turns


def test_waiting_streams_share_a_step_and_not_their_failures(model, monkeypatch):
    sizes, step_streams = [], recognizer_module.step_streams

    def counted(streams, ended):
        sizes.append(len(streams))
        return step_streams(streams, ended)

    def fail(scores):
        raise MemoryError

    monkeypatch.setattr(recognizer_module, "step_streams", counted)
    samples = tones("low").astype(np.float32)
    turns = [batching.Turn(nnetkit.Recognizer(model), samples) for _ in range(4)]
    monkeypatch.setattr(turns[1].recognizer.segmenter, "extend", fail)

    async def run_together():
        with closing(batching.Batcher(threads=0, max_batch=3)) as batcher:
            waiting = asyncio.gather(*map(batcher.run, turns), return_exceptions=True)
            await asyncio.sleep(0)
            assert batcher._run_next_batch() and batcher._run_next_batch()
            return await waiting

    errors = asyncio.run(run_together())
    assert [type(each) for each in errors] == [type(None), MemoryError, type(None), type(None)]
    assert list(dict.fromkeys(sizes)) == [3, 1]
    assert [turns[n].guess[0].text for n in (0, 2, 3)] == ["low"] * 3


def test_after_the_warm_up_no_batch_waits_for_the_compiler(folder, monkeypatch):
    model = nnetkit.load_speech_model(folder)
    batching.warm_up(model, 7)
    monkeypatch.setattr(
        model.stream_network.stepper.plans, "plan", lambda *_: pytest.fail("compiled")
    )
    for size in range(1, 8):
        samples = tones("low high").astype(np.float32)
        turns = [batching.Turn(nnetkit.Recognizer(model), samples) for _ in range(size)]
        batching.run_turns(turns)
        assert [turn.error for turn in turns] == [None] * size
