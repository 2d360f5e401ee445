"""Help for objects that a forked process, such as a data loader's worker, inherits.

A child shares its parent's open files and pipes, and has only the thread that forked.
"""

from __future__ import annotations

import os
import threading
import weakref
from typing import IO, Any

_locks: weakref.WeakSet[ForkSafeLock] = weakref.WeakSet()
_private_streams: weakref.WeakSet[IO[Any]] = weakref.WeakSet()


class ForkSafeLock:
    """A lock that is free in a child, where the thread that held it does not exist."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.was_held_at_fork = False  # what it guards may then be half changed
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *failure: object) -> None:
        if self._lock.locked():
            self._lock.release()


def keep_from_children(stream: IO[Any]) -> None:
    """In a child, the stream leads to /dev/null.

    Otherwise the child would write our buffered bytes a second time, and would hold a pipe
    open after we have closed it, so that the command at its other end never finishes.
    """
    _private_streams.add(stream)


def _after_fork_in_child() -> None:
    for each in _locks:
        # Not `locked()`, which is false for a thread that has the lock but awaits the GIL.
        each.was_held_at_fork |= not each._lock.acquire(blocking=False)
        each._lock = threading.Lock()
    for stream in _private_streams:
        if not stream.closed:
            null = os.open(os.devnull, os.O_RDWR)
            os.dup2(null, stream.fileno(), inheritable=False)
            os.close(null)


os.register_at_fork(after_in_child=_after_fork_in_child)
