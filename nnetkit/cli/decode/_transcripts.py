"""Where and in which format nnet-transcribe writes."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from nnetkit.asr.formats import Subtitles, ctm_fields, json_line
from nnetkit.asr.results import Segment, Transcript
from nnetkit.base import log
from nnetkit.base.errors import UsageError, quoted
from nnetkit.base.options import option
from nnetkit.io.files import is_specifier, open_output
from nnetkit.io.holders import TOKEN_VECTOR
from nnetkit.io.identify import HEAD_BYTES, identify_value
from nnetkit.io.tables import TableWriter
from nnetkit.io.text import encode_text

_EXTENSIONS = {"text": "txt", "ctm": "ctm", "json": "json", "srt": "srt", "vtt": "vtt"}
SUBTITLES = ("srt", "vtt")

Write = Callable[[Transcript], None]


@dataclass
class OutputOptions:
    output: str = option("-", "The file to write; for text and ctm also a wspecifier")
    output_dir: str = option("", "Write a file for each recording into this folder, by its key")
    format: str = option(
        "auto",
        "auto goes by the name of --output, and else is text",
        choices=("auto", *_EXTENSIONS),
    )
    ctm: bool = option(False, "The same as --format=ctm: each word's times and confidence")
    alternatives: int = option(0, "In JSON, give each segment up to this many word sequences")

    def chosen_format(self) -> str:
        if self.ctm and self.format not in ("auto", "ctm"):
            raise UsageError(f"give --ctm or --format={self.format}, not both")
        if self.output_dir and self.output != "-":
            raise UsageError("give --output or --output-dir, not both")
        chosen = "ctm" if self.ctm else self.format
        if chosen == "auto":
            extension = "" if is_specifier(self.output) else Path(self.output).suffix[1:].lower()
            chosen = {"jsonl": "json"}.get(extension, extension)
            chosen = chosen if chosen in _EXTENSIONS else "text"
        if is_specifier(self.output) and chosen not in ("text", "ctm"):
            raise UsageError(f"--format={chosen} is no table, so --output must name a plain file")
        if self.alternatives < 0 or (self.alternatives and chosen != "json"):
            raise UsageError("--alternatives takes a positive number, and needs --format=json")
        return chosen


@contextmanager
def transcript_writer(options: OutputOptions, frame_shift: float) -> Iterator[Write]:
    kind, written = options.chosen_format(), set[str]()

    def opened(name: str) -> AbstractContextManager[Write]:
        return _file_writer(name, kind, lambda each: _entries(each, kind, frame_shift))

    if not options.output_dir:
        _check_is_no_audio(options.output)
        with opened(options.output) as write:
            yield write
        return

    def write_own_file(transcript: Transcript) -> None:
        name = _free_name(transcript.key, _EXTENSIONS[kind], written)
        path = os.path.join(os.path.abspath(options.output_dir), name)
        with opened(path) as write:
            write(transcript)

    os.makedirs(options.output_dir, exist_ok=True)
    yield write_own_file


def _check_is_no_audio(name: str) -> None:
    """A slip in the arguments must not cost a recording."""
    if os.path.isfile(name) and os.access(name, os.R_OK):
        with open(name, "rb") as file:
            kind = identify_value(file.read(HEAD_BYTES)) or ""
        if kind.endswith(" audio"):
            raise UsageError(f"--output={name} would overwrite {kind}")


def _free_name(key: str, extension: str, taken: set[str]) -> str:
    """One that is not hidden, and that no other recording has, in any letter case."""
    stem = re.sub(r"[/|]", "_", re.sub(r"^[./]+(?=.)", "", key))
    names = (f"{stem}{f'-{number}' * (number > 1)}.{extension}" for number in count(1))
    name = next(each for each in names if each.casefold() not in taken)
    if name != f"{stem}.{extension}":
        log.warn(f"{quoted(key)} goes to {name}, since another recording has its file's name")
    taken.add(name.casefold())
    return name


@contextmanager
def _file_writer(
    name: str, kind: str, entries_of: Callable[[Transcript], list[list[str]]]
) -> Iterator[Write]:
    if kind in ("text", "ctm"):
        with TableWriter(name if is_specifier(name) else f"ark,t:{name}", TOKEN_VECTOR) as table:

            def write_entries(transcript: Transcript) -> None:
                for tokens in entries_of(transcript):
                    table.write(transcript.key, tokens)

            yield write_entries
        return
    is_first = True
    with open_output(name) as stream:

        def write_text(transcript: Transcript) -> None:
            nonlocal is_first
            if kind == "json":
                text = json_line(transcript)
            elif is_first:
                subtitles = Subtitles(kind)
                text = subtitles.header + subtitles.cues(transcript.segments, transcript.duration)
            else:
                raise UsageError("subtitles of several recordings need --output-dir")
            is_first = False
            stream.write(encode_text(text))
            stream.flush()

        yield write_text


def _entries(transcript: Transcript, kind: str, frame_shift: float) -> list[list[str]]:
    if kind == "text":
        return [[word.text for word in transcript.words]]
    # Scoring tools want the lines in the order of their channels, and then of their times.
    segments = sorted(transcript.segments, key=lambda each: each.channel)
    return [fields for each in segments for fields in ctm_lines(each, frame_shift)]


def ctm_lines(segment: Segment, frame_shift: float) -> list[list[str]]:
    """Without the key."""
    return [ctm_fields(word, segment.channel, frame_shift) for word in segment.words]
