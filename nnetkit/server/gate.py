"""Who gets in: the checks on a connection before it becomes a stream."""

from __future__ import annotations

import asyncio
from http import HTTPStatus
from typing import Any

from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from nnetkit.base import log
from nnetkit.base.errors import quoted
from nnetkit.server.options import ServerOptions
from nnetkit.server.page import page_responses

HANDSHAKE_SECONDS = 10
MAX_HANDSHAKES = 128  # connections that have yet to say what they want
_MAX_UNREAD_BYTES = 1 << 23


class Gate:
    def __init__(self, options: ServerOptions, model_rate: float) -> None:
        self._origins, self._max_streams = options.allowed_origins(), options.max_connections
        self._page = page_responses(model_rate)
        self._arriving: dict[ServerConnection, None] = {}  # the oldest first
        self._streams: set[ServerConnection] = set()

    def arrive(self, connection: ServerConnection) -> None:
        """The oldest gives way, so that silent connections cannot keep a real client out."""
        self._arriving[connection] = None
        if len(self._arriving) > MAX_HANDSHAKES:
            oldest = next(iter(self._arriving))
            del self._arriving[oldest]
            oldest.transport.abort()

    def leave(self, connection: ServerConnection) -> None:
        self._arriving.pop(connection, None)
        self._streams.discard(connection)

    def drop_arrivals(self) -> None:
        """Browsers open connections ahead of need, which would hold up the server's end."""
        for connection in list(self._arriving):
            connection.transport.abort()

    def drop_all(self) -> None:
        for connection in [*self._arriving, *self._streams]:
            connection.transport.abort()

    def respond(self, connection: ServerConnection, request: Request) -> Response | None:
        """A file of the page or a refusal, or None to open the WebSocket."""
        host = ",".join(request.headers.get_all("Host"))
        if "Upgrade" not in request.headers:
            return self._page_file(connection, request.path, host)
        for origin in request.headers.get_all("Origin"):  # only a browser must send one
            if not self._origins.allows(origin, host):
                reason = f"pages of {quoted(origin)} may not connect, unless --allow-origin has it"
                return _refusal(connection, HTTPStatus.FORBIDDEN, reason)
        if len(self._streams) >= self._max_streams:
            reason = f"the server is full, with --max-connections={self._max_streams}"
            return _refusal(connection, HTTPStatus.SERVICE_UNAVAILABLE, reason)
        if connection in self._arriving:  # or it has left already
            del self._arriving[connection]
            self._streams.add(connection)
        return None

    def _page_file(self, connection: ServerConnection, path: str, host: str) -> Response:
        if not self._origins.allows_page(host):
            reason = f"{quoted(host)} is not this server's name, unless --allow-origin has it"
            return _refusal(connection, HTTPStatus.FORBIDDEN, reason)
        if make_response := self._page.get(path.partition("?")[0]):
            return make_response()
        return connection.respond(HTTPStatus.NOT_FOUND, "there is no such page\n")


def _refusal(connection: ServerConnection, status: HTTPStatus, reason: str) -> Response:
    log.warn(f"Refused {address_of(connection)}: {reason}")
    return connection.respond(status, reason + "\n")


def address_of(connection: ServerConnection) -> str:
    host, port, *_ = connection.remote_address or ("?", "?")
    return f"{host} port {port}"


class GatedConnection(ServerConnection):
    """Tells the gate when it comes and goes."""

    def __init__(self, gate: Gate, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._gate = gate

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._gate.arrive(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._gate.leave(self)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        # The library answers each ping at once, even to a client that reads nothing.
        if self.transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
            self.transport.abort()
