"""Work in threads, with results in the order of the input."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from nnetkit.base.errors import UsageError

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 1024


def check_num_threads(threads: int) -> None:
    if not 1 <= threads <= MAX_THREADS:
        raise UsageError(f"--num-threads={threads} must be from 1 to {MAX_THREADS}")


def map_in_order(
    function: Callable[[T], R],
    items: Iterable[T],
    threads: int,
    stop_calls: Callable[[], None] = lambda: None,
) -> Generator[R, None, None]:
    """Unlike an executor's `map`, it reads only a few items ahead, so memory stays flat.

    After an error or Ctrl-C it waits for the calls under way. `stop_calls` can make them end soon.
    """
    if threads == 1:
        yield from map(function, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    running: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        stop_calls()
        pool.shutdown(cancel_futures=True)
