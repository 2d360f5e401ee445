"""A server of the test's own on a free loopback port, and clients for it."""

import asyncio
import json
import threading
from concurrent.futures import Future
from contextlib import contextmanager

import pytest

from nnetkit.server.options import ServerOptions

connect = pytest.importorskip("websockets.sync.client").connect

EOF = '{"eof" : 1}'
PATIENCE = 60  # seconds; only a failing test waits that long


@contextmanager
def served(model, threads=2, **options):
    """Gives the port."""
    from nnetkit.server.serving import listening

    port, stop = Future(), Future()

    async def run():
        async with listening(model, ServerOptions(port=0, **options), threads) as server:
            port.set_result(server.sockets[0].getsockname()[1])
            await asyncio.wrap_future(stop)

    thread = threading.Thread(target=asyncio.run, args=[run()], daemon=True)
    thread.start()
    try:
        yield port.result(PATIENCE)
    finally:
        stop.set_result(None)
        thread.join(PATIENCE)
    assert not thread.is_alive(), "the server did not stop"


@contextmanager
def client(port, origin=None, **config):
    with connect(f"ws://127.0.0.1:{port}", origin=origin, proxy=None, close_timeout=1) as socket:
        if config:
            socket.send(json.dumps({"config": config}))
        yield socket


def ask(socket, message):
    socket.send(message)
    return json.loads(socket.recv(PATIENCE))


def answers_to(socket, samples, size=3200, last=EOF):
    """As vosk-server's clients do: an answer for each `size` bytes, and one at the end."""
    data = bytes(samples)
    return [ask(socket, data[at : at + size]) for at in range(0, len(data), size)] + [
        ask(socket, last)
    ]


def text_in(answers):
    return " ".join(filter(None, (each.get("text") for each in answers)))


def words_in(answers):
    return [word for each in answers for word in each.get("result", ())]


def heard(port, samples, **config):
    with client(port, **config) as socket:
        return text_in(answers_to(socket, samples))
