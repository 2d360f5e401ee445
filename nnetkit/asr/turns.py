"""Keeps threads from trading the GIL over work that comes in very small pieces.

Reading a short file, or searching a small graph, gives up the GIL many times for a few
microseconds. Each time wakes another thread, which costs more than the work. So threads take turns
at such steps, and overlap only the long ones, such as the network.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T")

_SMALL_PIECE_S = 0.0005


class Turns:
    """A step takes its turn if its pieces were small the last time. Results do not depend on it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._has_small_pieces: dict[Hashable, bool] = {}

    def run(self, step: Hashable, pieces: Iterable[T]) -> list[T]:
        """The work happens as `pieces` is iterated."""
        with self._lock if self._has_small_pieces.get(step) else nullcontext():
            start = time.perf_counter()
            results = list(pieces)
            seconds = time.perf_counter() - start
        self._has_small_pieces[step] = seconds < _SMALL_PIECE_S * len(results)
        return results

    def map(self, function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
        return self.run(function, map(function, *arguments))
