"""Listens, carries messages between each client and its session, and stops on a signal."""

from __future__ import annotations

import asyncio
import errno
import ipaddress
import json
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.protocol import State

from nnetkit.asr.model import SpeechModel
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.server.batching import Batcher
from nnetkit.server.gate import HANDSHAKE_SECONDS, Gate, GatedConnection, address_of
from nnetkit.server.options import ServerOptions
from nnetkit.server.phrase_lists import PhraseLists
from nnetkit.server.protocol import MAX_MESSAGE_BYTES
from nnetkit.server.session import Session, Shared

_CLOSE_SECONDS = 2  # for a client to take its last message and to close
_MESSAGES_READ_AHEAD = 4  # then a fast sender has to wait
_MAX_REASON_BYTES = 123  # of a close frame

# The library would log a traceback for every broken handshake.
_SILENT = logging.Logger("websockets", logging.CRITICAL)


def serve_until_signal(model: SpeechModel, options: ServerOptions, threads: int) -> None:
    async def run() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # nohup's choice stands
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with listening(model, options, threads) as server:
            _announce(server)
            await stop.wait()
        log.info("Stopped")

    asyncio.run(run())


@asynccontextmanager
async def listening(
    model: SpeechModel, options: ServerOptions, threads: int
) -> AsyncIterator[Server]:
    gate = Gate(options, model.pipeline.rate)
    with (
        closing(Batcher(threads, options.max_batch)) as batcher,
        closing(PhraseLists(model)) as phrase_lists,
    ):
        server = await _bind(options, gate, Shared(model, batcher, phrase_lists))
        try:
            yield server
        finally:
            server.close()
            gate.drop_arrivals()
            await asyncio.wait([asyncio.create_task(server.wait_closed())], timeout=_CLOSE_SECONDS)
            gate.drop_all()
            await server.wait_closed()


async def _bind(options: ServerOptions, gate: Gate, shared: Shared) -> Server:
    try:
        return await serve(
            partial(_serve_client, shared, options),
            options.host,
            options.port,
            create_connection=partial(GatedConnection, gate),  # type: ignore[arg-type]
            process_request=gate.respond,
            open_timeout=HANDSHAKE_SECONDS,
            close_timeout=_CLOSE_SECONDS,
            ping_interval=None,  # its answer would queue behind the audio of a fast sender
            compression=None,  # audio hardly shrinks
            max_size=MAX_MESSAGE_BYTES,
            max_queue=_MESSAGES_READ_AHEAD,
            server_header=None,
            logger=_SILENT,
        )
    except (socket.gaierror, UnicodeError):
        cause = "there is no such address"
    except OSError as error:
        # Without a number, none of the host's addresses was one of this machine's.
        cause = os.strerror(error.errno or errno.EADDRNOTAVAIL)
        if error.errno == errno.EADDRINUSE:
            cause = "another program uses that port; stop it, or choose another with --port"
    raise NnetkitError(f"cannot listen on {options.host} port {options.port}: {cause}")


def _announce(server: Server) -> None:
    for host, port, *_ in (each.getsockname() for each in server.sockets):
        address = ipaddress.ip_address(host)
        if not address.is_loopback:
            log.warn(f"anyone who can reach {host} can use the server; nothing is encrypted")
        place = f"[{host}]:{port}" if address.version == 6 else f"{host}:{port}"
        log.info(f"Listening on ws://{place}; the page is at http://{place}/")


async def _serve_client(shared: Shared, options: ServerOptions, client: ServerConnection) -> None:
    name = address_of(client)
    session = Session(shared, options.first_config(), lambda: client.state is State.OPEN)
    log.detail(1, f"{name} has connected")
    try:
        await _converse(client, session, options.idle_timeout)
    except ConnectionClosed as closed:
        if closed.sent and not closed.rcvd_then_sent and closed.sent.reason:
            log.warn(f"Closed {name}: {closed.sent.reason}")  # the library did, as for the size
    except asyncio.TimeoutError:
        reason = f"the client has neither sent nor read for {options.idle_timeout:g} seconds"
        await _dismiss(client, CloseCode.POLICY_VIOLATION, reason)
    except NnetkitError as error:
        await _dismiss(client, CloseCode.POLICY_VIOLATION, str(error))
    except Exception as error:
        log.error(f"internal error with {name}: {error!r}")
        await _dismiss(client, CloseCode.INTERNAL_ERROR, "internal error; see the server's log")
    log.detail(1, f"{name} has left after {session.seconds:.1f} s of audio")


async def _converse(client: ServerConnection, session: Session, idle_seconds: float) -> None:
    while not session.is_over:
        message = await asyncio.wait_for(client.recv(), idle_seconds)
        if answer := await session.answer(message):
            await asyncio.wait_for(client.send(answer), idle_seconds)


async def _dismiss(client: ServerConnection, code: CloseCode, reason: str) -> None:
    """The reason goes in a message too, as many clients show nothing of a close frame."""
    log.warn(f"Closed {address_of(client)}: {reason}")
    short = reason.encode(errors="replace")[:_MAX_REASON_BYTES].decode(errors="ignore")

    async def take_leave() -> None:
        await client.send(json.dumps({"error": reason}))
        await client.close(code, short)

    with suppress(ConnectionClosed, asyncio.TimeoutError):
        await asyncio.wait_for(take_leave(), _CLOSE_SECONDS)
    client.transport.abort()
