"""The `segments` file, which cuts recordings into utterances."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.io.files import input_name, open_input
from nnetkit.io.text import stream_lines

TO_THE_END = -1.0


class SegmentsLine(NamedTuple):
    key: str
    recording: str
    start: float
    end: float
    channel: int | None


def _seconds(word: str) -> float:
    try:
        if "_" not in word and math.isfinite(float(word)):
            return float(word)
    except ValueError:
        pass
    raise NnetkitError(f"expected a time in seconds, such as 1.25, found {quoted(word)}")


def _parse(words: list[str]) -> SegmentsLine:
    if len(words) not in (4, 5):
        raise NnetkitError(
            f"expected 'utterance recording start end [channel]', found {quoted(' '.join(words))}"
        )
    if len(words) == 5 and not re.fullmatch(r"[0-9]{1,5}", words[4]):
        raise NnetkitError(f"expected a channel number, counted from 0, found {quoted(words[4])}")
    channel = int(words[4]) if len(words) == 5 else None
    return SegmentsLine(words[0], words[1], _seconds(words[2]), _seconds(words[3]), channel)


def read_segments(rxfilename: str, allow_commands: bool = True) -> Iterator[SegmentsLine]:
    name = input_name(rxfilename)
    with open_input(rxfilename, allow_commands) as stream:
        for number, line in enumerate(stream_lines(stream, name, keep_bytes=True), 1):
            if words := re.findall(r"\S+", line, re.ASCII):
                with located(f"{name}, line {number}"):
                    segment = _parse(words)
                yield segment
