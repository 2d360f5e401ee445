"""The recordings that the arguments of nnet-transcribe name."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from nnetkit.asr.recordings import Recording, pieces_of_file
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.io.audio import WAVE, Wave
from nnetkit.io.files import input_name, is_command, is_specifier, open_input, split_offset
from nnetkit.io.scripts import ScriptLine, ValueLoader, script_lines
from nnetkit.io.specifiers import ReadSpecifier, parse_rspecifier
from nnetkit.io.tables import TableReader


class Failures:
    """Logs each but the last, which is held back to become the tool's own error."""

    def __init__(self) -> None:
        self.count = 0
        self.whole_arguments = 0  # of these, how many were not just one entry of a table
        self.last: NnetkitError | None = None

    def add(self, error: NnetkitError) -> None:
        if self.last:
            log.error(str(self.last))
        self.count, self.last = self.count + 1, error


def recordings_of(sources: Sequence[str], failures: Failures) -> Iterator[Recording]:
    """What cannot be read goes to `failures`, and the rest goes on."""
    for source, key in zip(sources, _keys(sources)):
        try:
            if is_specifier(source):
                yield from _of_table(source, failures)
                continue
            if os.path.isdir(source):
                raise NnetkitError(
                    f"{source} is a folder; name its files, as in {Path(source, '*.wav')}, "
                    f"or a list of them, as in scp:{Path(source, 'wav.scp')}"
                )
            yield Recording(key, pieces_of_file(source), input_name(source))
        except NnetkitError as error:
            failures.add(error)
            failures.whole_arguments += 1


def _keys(sources: Sequence[str]) -> list[str]:
    """Each file's name without its extension. Where names agree, the path; then also a number."""

    def as_key(name: str) -> str:
        return re.sub(r"[\s\x00-\x1f\x7f]", "_", name)

    keys = [
        f"audio-{number}" if source == "-" or is_command(source) else as_key(Path(source).stem)
        for number, source in enumerate(sources, 1)
    ]
    counts = Counter(keys)
    keys = [
        key if counts[key] == 1 or source == "-" or is_command(source) else as_key(source)
        for key, source in zip(keys, sources)
    ]
    counts = Counter(keys)
    return [key if counts[key] == 1 else f"{key}-{number}" for number, key in enumerate(keys, 1)]


def _of_table(rspecifier: str, failures: Failures) -> Iterator[Recording]:
    specifier = parse_rspecifier(rspecifier)
    if specifier.is_script:
        yield from _of_script(specifier, failures)
        return
    with TableReader(rspecifier, WAVE) as reader:
        for key, wave in reader:
            yield Recording(key, [wave], f"{reader.name}, key {quoted(key)}")


def _of_script(specifier: ReadSpecifier, failures: Failures) -> Iterator[Recording]:
    name = input_name(specifier.filename)
    with open_input(specifier.filename) as stream, closing(ValueLoader(WAVE, name, True)) as loader:
        for line in script_lines(stream, name):
            place = f"{name}, line {line.number}, key {quoted(line.key)}"
            try:
                is_in_archive = split_offset(line.location)[1] is not None
                pieces: Iterable[Wave] = [loader.load(line)] if is_in_archive else _of(line, place)
                yield Recording(line.key, pieces, place)
            except NnetkitError as error:
                if specifier.permissive:
                    log.warn(f"{error}; skipped because of the option 'p'")
                else:
                    failures.add(error)


def _of(line: ScriptLine, place: str) -> Iterator[Wave]:
    with located(place):
        yield from pieces_of_file(line.location)
