"""The page that transcribes a microphone or a file. It loads nothing from anywhere else."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.resources import files

from websockets.datastructures import Headers
from websockets.http11 import Response

_FILES = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/audio.js": ("audio.js", "text/javascript"),
    "/capture.js": ("capture.js", "text/javascript"),
}
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"


def page_responses(model_rate: float) -> dict[str, Callable[[], Response]]:
    """By path. A request's path is only ever looked up here, and never opened."""
    responses: dict[str, Callable[[], Response]] = {}
    for path, (name, kind) in _FILES.items():
        text = (files(__name__) / name).read_text("utf-8")
        body = text.replace("MODEL_RATE", str(round(model_rate))).encode()
        responses[path] = partial(_response, body, kind)
    return responses


def _response(body: bytes, kind: str) -> Response:
    headers = {
        "Content-Type": f"{kind}; charset=utf-8",
        "Content-Length": str(len(body)),
        "Content-Security-Policy": _POLICY,
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",
        "Connection": "close",
    }
    return Response(200, "OK", Headers(headers), body)
