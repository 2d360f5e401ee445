"""How far a training run has come, and how long the rest will take."""

from __future__ import annotations

import sys
import time

from nnetkit.base import log

_REDRAW_S = 0.25
_BAR_WIDTH = 24


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


class Progress:
    """A bar on a terminal, below the log lines. `done` is the share that earlier runs finished."""

    def __init__(self, done: float = 0.0) -> None:
        self._first = self._done = done
        self._started = self._drawn = time.monotonic()
        self._has_bar = sys.stderr.isatty() and log.verbosity() >= 0

    def time_left(self) -> str:
        gained, spent = self._done - self._first, time.monotonic() - self._started
        return clock(spent * (1 - self._done) / gained) if gained > 0 else "?"

    def advance(self, done: float) -> None:
        self._done, now = done, time.monotonic()
        if self._has_bar and now > self._drawn + _REDRAW_S:
            self._drawn, bar = now, "#" * round(done * _BAR_WIDTH)
            # The cursor goes back to the start, so that a warning overwrites the bar.
            sys.stderr.write(f"[{bar:.<{_BAR_WIDTH}}] {done:4.0%}, {self.time_left()} left\x1b[K\r")
            sys.stderr.flush()

    def report(self, message: str) -> None:
        self._erase()
        log.info(f"{message}; {self.time_left()} left" if self._done < 1 else message)

    def close(self) -> None:
        self._erase()

    def _erase(self) -> None:
        if self._has_bar:
            sys.stderr.write("\x1b[K")
