"""Where and in which format nnet-transcribe writes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from nnetkit.asr.formats import Subtitles, ctm_fields, json_line
from nnetkit.asr.results import Transcript
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.io.files import is_specifier, open_output
from nnetkit.io.holders import TOKEN_VECTOR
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
    ctm: bool = option(False, "The same as --format=ctm: a line for each word, with its times")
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
    if not options.output_dir:
        with _file_writer(options.output, kind, frame_shift) as write:
            yield write
        return

    def write_own_file(transcript: Transcript) -> None:
        name = f"{transcript.key.replace('/', '_').replace('|', '_')}.{_EXTENSIONS[kind]}"
        if name in written:
            raise NnetkitError(f"{quoted(transcript.key)} is the second recording for {name}")
        written.add(name)
        path = os.path.join(os.path.abspath(options.output_dir), name)
        with _file_writer(path, kind, frame_shift) as write:
            write(transcript)

    os.makedirs(options.output_dir, exist_ok=True)
    yield write_own_file


@contextmanager
def _file_writer(name: str, kind: str, frame_shift: float) -> Iterator[Write]:
    if kind in ("text", "ctm"):
        with TableWriter(name if is_specifier(name) else f"ark,t:{name}", TOKEN_VECTOR) as table:

            def write_entries(transcript: Transcript) -> None:
                for tokens in _entries(transcript, kind, frame_shift):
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
    return [ctm_fields(word, each.channel, frame_shift) for each in segments for word in each.words]
