"""Log lines on standard error, in Kaldi's style, and progress on a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_PROGRESS_DELAY_S = 1.0

# Library use prints warnings only; the dispatcher raises the level to --verbose.
_tool = "nnetkit"
_verbosity = -1
_progress_shown = False


def configure(tool: str, verbosity: int) -> None:
    global _tool, _verbosity
    _tool, _verbosity = tool, verbosity


def verbosity() -> int:
    return _verbosity


@contextmanager
def quiet() -> Iterator[None]:
    """In this block, log as with a --verbose that is one lower."""
    global _verbosity
    _verbosity -= 1
    try:
        yield
    finally:
        _verbosity += 1


def _emit(label: str, message: str, origin: str = "") -> None:
    erase_progress = "\r\x1b[K" if _progress_shown else ""
    one_line = " ".join(message.splitlines())
    sys.stderr.write(f"{erase_progress}{label} ({origin or _tool}) {one_line}\n")


def info(message: str, origin: str = "") -> None:
    """`origin` replaces the tool's name, for the lines that Kaldi's scripts find by theirs."""
    if _verbosity >= 0:
        _emit("LOG", message, origin)


def detail(level: int, message: str) -> None:
    if _verbosity >= level:
        _emit(f"VLOG[{level}]", message)


def warn(message: str) -> None:
    _emit("WARNING", message)


def error(message: str) -> None:
    _emit("ERROR", message)


def progress(items: Iterable[T], unit: str = "utt", total: int | None = None) -> Iterator[T]:
    """Yield `items`, with a progress line once a tool has run for a while on a terminal."""
    remaining = iter(items)
    if _verbosity < 0 or not sys.stderr.isatty():
        yield from remaining
        return
    deadline = time.monotonic() + _PROGRESS_DELAY_S
    done = 0
    while time.monotonic() < deadline:  # short runs never pay for importing tqdm
        try:
            yield next(remaining)
        except StopIteration:
            return
        done += 1
    with progress_bar(iterable=remaining, total=total, unit=f" {unit}", initial=done) as bar:
        yield from bar


@contextmanager
def progress_bar(**tqdm_options: Any) -> Iterator[Any]:
    """A tqdm bar that gives way to log lines. It is drawn only on a terminal."""
    from tqdm import tqdm

    global _progress_shown
    _progress_shown = _verbosity >= 0 and sys.stderr.isatty()
    try:
        with tqdm(desc=_tool, leave=False, disable=not _progress_shown, **tqdm_options) as bar:
            yield bar
    finally:
        _progress_shown = False
