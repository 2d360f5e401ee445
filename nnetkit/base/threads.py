"""Work in threads, with results that do not depend on how many there are."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from nnetkit.base.errors import UsageError
from nnetkit.base.options import option

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 1024
_MOST_PYTHON_THREADS = 8  # in `share_out`, where more would queue for the GIL


def check_num_threads(threads: int) -> None:
    if not 1 <= threads <= MAX_THREADS:
        raise UsageError(f"--num-threads={threads} must be from 1 to {MAX_THREADS}")


@dataclass
class ThreadOptions:
    num_threads: int = option(1, "CPU threads that compute; the result is the same for any number")


class Threads:
    """The helpers of one `use_threads` block. Each kind is started when it is first needed."""

    def __init__(self, count: int) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self.count = count
        self.pool = ThreadPoolExecutor(count - 1)
        self.team: Any = None  # the CPU back end's


_own = threading.local()
os.register_at_fork(after_in_child=lambda: vars(_own).clear())  # a child has no helpers


def current_threads() -> Threads | None:
    """None where the calling thread works alone."""
    return getattr(_own, "threads", None)


@contextmanager
def use_threads(count: int) -> Iterator[None]:
    """In this block, the calling thread's CPU plans and `share_out` run on this many threads."""
    check_num_threads(count)
    outer, threads = current_threads(), Threads(count) if count > 1 else None
    _own.threads = threads
    try:
        yield
    finally:
        _own.threads = outer
        if threads:
            threads.pool.shutdown()


def share_out(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The function's result for each item. The calls must be independent, and release the GIL.

    If some fail, the error is that of the first item among them, as it is with one thread.
    """
    threads = current_threads()
    if not threads or len(items) < 2:
        return [function(item) for item in items]
    import numpy as np

    float_errors: Any = np.geterr()  # each thread has its own settings
    untaken = deque(range(len(items)))
    results: dict[int, R] = {}
    errors: dict[int, Exception] = {}

    def take_items() -> None:
        while not errors:
            try:
                number = untaken.popleft()
            except IndexError:
                return
            try:
                with np.errstate(**float_errors):
                    results[number] = function(items[number])
            except Exception as error:
                errors[number] = error

    count = min(threads.count, len(items), _MOST_PYTHON_THREADS)
    helpers = [threads.pool.submit(take_items) for _ in range(count - 1)]
    try:
        _own.threads = None  # the others are busy with items of their own
        take_items()
    finally:
        _own.threads = threads
        untaken.clear()  # after Ctrl-C
        for helper in helpers:
            if not helper.cancel():  # one that has not begun is not waited for
                helper.result()
    if errors:
        raise errors[min(errors)]
    return [results[number] for number in range(len(items))]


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
