"""The exceptions that report bad input, and help in wording them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class NnetkitError(Exception):
    """Input that cannot be used. The message names the file, the place and the cause."""


class UsageError(NnetkitError):
    """A tool was called with the wrong options or arguments."""


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of the message of any NnetkitError raised in the block."""
    try:
        yield
    except NnetkitError as error:
        error.args = (f"{place}: {error}",)
        raise


def quoted(text: str, limit: int = 60) -> str:
    """Text from a file, made safe and short enough for a one-line message."""
    return repr(text if len(text) <= limit else text[:limit] + "...")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest known name, or nothing if none is near."""
    import difflib

    nearest = difflib.get_close_matches(name[:200], list(known), n=1, cutoff=0.6)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""
