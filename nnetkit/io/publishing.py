"""Gives finished files their names: at once, or when a whole tool has succeeded."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from nnetkit.base.errors import NnetkitError

# Inside `outputs_withheld`: the temporary and the final name of each finished file.
_withheld: ContextVar[deque[tuple[str, str]] | None] = ContextVar("withheld", default=None)


def publish(temporary: str, target: str) -> None:
    waiting = _withheld.get()
    if waiting is None:
        os.replace(temporary, target)
    else:
        waiting.append((temporary, target))


def publish_withheld() -> None:
    waiting = _withheld.get()
    for target, count in Counter(target for _, target in waiting or ()).items():
        if count > 1:
            raise NnetkitError(f"cannot write {target}: it is named as an output {count} times")
    while waiting:
        try:
            os.replace(*waiting[0])
        except OSError as error:
            raise NnetkitError(f"cannot write {waiting[0][1]}: {error.strerror}") from None
        waiting.popleft()


@contextmanager
def outputs_withheld() -> Iterator[None]:
    """Keep no file of a block that fails, as when a pipe's status arrives after the last write."""
    waiting: deque[tuple[str, str]] = deque()
    token = _withheld.set(waiting)
    try:
        yield
        publish_withheld()
    finally:
        _withheld.reset(token)
        for temporary, _ in waiting:
            with suppress(OSError):
                os.unlink(temporary)
