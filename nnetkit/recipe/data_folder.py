"""Reads and checks a Kaldi data folder. Its files need not be sorted."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.features.segments import TO_THE_END, read_segments
from nnetkit.io.audio import WAVE
from nnetkit.io.files import is_command, open_input
from nnetkit.io.scripts import ScriptLine, ValueLoader
from nnetkit.io.text import stream_lines

_MAX_OVERSHOOT_S = 0.5  # as in extract-segments
_CONTENTS = {
    "wav.scp": "recording audio-file",
    "feats.scp": "utterance archive:offset",
    "segments": "utterance recording start end",
    "text": "utterance word word ...",
    "utt2spk": "utterance speaker",
}


class KeyedFile:
    """A file whose lines start with a key that no other line has.

    `form` shows the user what a line should be. Transcripts may be empty and must be UTF-8, while
    the other files hold paths and names, whose bytes are passed on as they are.
    """

    def __init__(self, path: Path, form: str, has_transcripts: bool = False) -> None:
        self.path = path
        self.lines: dict[str, ScriptLine] = {}
        if not path.exists():
            raise NnetkitError(f"{path} is missing; it needs lines of the form '{form}'")
        with open_input(os.fspath(path), False) as stream:
            lines = stream_lines(stream, str(path), keep_bytes=not has_transcripts)
            for number, line in enumerate(lines, 1):
                found = re.fullmatch(r"\s*(\S+)\s*(.*)", line.rstrip(" \t\f\v"), re.ASCII)
                if not found:
                    continue
                key, value = found.groups()
                if key in self.lines:
                    raise NnetkitError(
                        f"{path}, line {number}: {quoted(key)} is also on line "
                        f"{self.lines[key].number}; each key may appear once"
                    )
                self.lines[key] = ScriptLine(key, value, number)
                if not (value or has_transcripts):
                    raise self.error(key, f"expected '{form}', found only the key")
        if not self.lines:
            raise NnetkitError(f"{path} is empty; it needs lines of the form '{form}'")

    def words(self, key: str) -> list[str]:
        return re.findall(r"\S+", self.lines[key].location, re.ASCII)

    def place(self, key: str) -> str:
        return f"{self.path}, line {self.lines[key].number}, key {quoted(key)}"

    def error(self, key: str, problem: str) -> NnetkitError:
        return NnetkitError(f"{self.place(key)}: {problem}")

    def require_keys_in(self, other: KeyedFile) -> None:
        if missing := [key for key in self.lines if key not in other.lines]:
            more = f", nor for {len(missing) - 1} more" if len(missing) > 1 else ""
            raise self.error(
                missing[0], f"{other.path} has no line for it{more}; add it there or remove it here"
            )

    def subset(self, keys: Collection[str]) -> str:
        """The text of a file that has only those keys."""
        return "".join(f"{key} {self.lines[key].location}\n" for key in keys)


def read_keyed_file(folder: Path, name: str) -> KeyedFile:
    return KeyedFile(folder / name, _CONTENTS[name], has_transcripts=name == "text")


class AudioFormat(NamedTuple):
    seconds: float
    rate: float


@dataclass
class DataFolder:
    text: KeyedFile
    utt2spk: KeyedFile
    sources: KeyedFile  # wav.scp, or feats.scp
    segments: KeyedFile | None
    audio: dict[str, AudioFormat]  # of the recordings that are files, and not commands

    @property
    def keys(self) -> list[str]:
        return sorted(self.text.lines)

    def source_of(self, key: str) -> str:
        """The key in `sources` that an utterance comes from."""
        return self.segments.words(key)[0] if self.segments else key


def read_data_folder(folder: Path, with_audio: bool = True) -> DataFolder:
    """Without audio, feats.scp takes the place of wav.scp and segments."""
    if not folder.is_dir():
        raise NnetkitError(f"{folder} is no folder; expected one with wav.scp, text and utt2spk")

    read = partial(read_keyed_file, folder)
    sources = read("wav.scp" if with_audio else "feats.scp")
    segments = read("segments") if with_audio and (folder / "segments").exists() else None
    data = DataFolder(read("text"), read("utt2spk"), sources, segments, {})
    for key in data.utt2spk.lines:
        if len(data.utt2spk.words(key)) != 1:
            raise data.utt2spk.error(key, "expected one speaker, whose name has no spaces")
    for other in (data.utt2spk, segments or sources):
        data.text.require_keys_in(other)
        other.require_keys_in(data.text)
    if with_audio:
        data.audio = _audio_formats(sources)
    if segments:
        _check_segments(segments, sources, data.audio)
    return data


def _audio_formats(recordings: KeyedFile) -> dict[str, AudioFormat]:
    """Commands are left for the feature jobs to run."""
    files = [line for line in recordings.lines.values() if not is_command(line.location)]
    formats = {}
    with closing(ValueLoader(WAVE, str(recordings.path), False)) as loader:
        for line in log.progress(files, "file", len(files)):
            wave = loader.load(line)
            formats[line.key] = AudioFormat(wave.duration, wave.rate)
    return formats


def _check_segments(
    segments: KeyedFile, recordings: KeyedFile, audio: dict[str, AudioFormat]
) -> None:
    for key, recording, start, end, _ in read_segments(os.fspath(segments.path), False):
        if recording not in recordings.lines:
            raise segments.error(key, f"{recordings.path} has no recording {quoted(recording)}")
        if start < 0 or (end <= start and end != TO_THE_END):
            raise segments.error(key, f"it runs from {start:g} to {end:g} seconds")
        length = audio[recording].seconds if recording in audio else float("inf")
        if start >= length or end > length + _MAX_OVERSHOOT_S:
            raise segments.error(
                key, f"{start:g} to {end:g} seconds is outside its recording of {length:g} seconds"
            )
