"""The server's options. They need no WebSocket library, so that `--help` works without one."""

from __future__ import annotations

import math
from dataclasses import dataclass

from nnetkit.base.errors import UsageError, located
from nnetkit.base.options import option
from nnetkit.runtime.streaming.step_plans import MAX_BATCH
from nnetkit.server.origins import AllowedOrigins
from nnetkit.server.protocol import StreamConfig, checked_alternatives, checked_sample_rate


@dataclass
class ServerOptions:
    host: str = option("127.0.0.1", "The address to listen on; 0.0.0.0 lets other machines in")
    port: int = option(2700, "The port to listen on; 0 takes a free one")
    allow_origin: str = option(
        "", "Other sites whose pages may connect, with commas between: https://example.org"
    )
    max_connections: int = option(100, "Streams at one time; more are refused")
    idle_timeout: float = option(60.0, "Seconds that a client may neither send nor read")
    max_batch: int = option(8, "Most streams in one step of the network")
    sample_rate: int = option(8000, "Of a client that names none, as in vosk-server")
    words: bool = option(True, "Give word times and confidences, unless a client says otherwise")
    max_alternatives: int = option(0, "Alternatives in each result, unless a client says otherwise")

    def check(self) -> None:
        for holds, rule in (
            (self.host.strip(), "--host is empty; 0.0.0.0 stands for every address"),
            (0 <= self.port <= 65535, "--port must be from 0 to 65535"),
            (self.max_connections > 0, "--max-connections must be at least 1"),
            (0 < self.idle_timeout < math.inf, "--idle-timeout must be positive"),
            (1 <= self.max_batch <= MAX_BATCH, f"--max-batch must be from 1 to {MAX_BATCH}"),
        ):
            if not holds:
                raise UsageError(rule)
        self.first_config()
        self.allowed_origins()

    def first_config(self) -> StreamConfig:
        """What holds for a client until it sends a config of its own."""
        return StreamConfig(
            checked_sample_rate(self.sample_rate, "--sample-rate"),
            self.words,
            checked_alternatives(self.max_alternatives, "--max-alternatives"),
        )

    def allowed_origins(self) -> AllowedOrigins:
        with located("--allow-origin"):
            return AllowedOrigins(self.allow_origin.replace(",", " ").split(), self.host)
