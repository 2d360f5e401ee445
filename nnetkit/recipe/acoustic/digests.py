"""Digests of a data folder, by which a run notices that its data has changed."""

from __future__ import annotations

import hashlib
import os
import shlex
from contextlib import closing, suppress

from nnetkit.base import log
from nnetkit.io.files import is_command, split_offset
from nnetkit.io.holders import MATRIX
from nnetkit.io.scripts import ValueLoader
from nnetkit.io.text import encode_text
from nnetkit.recipe.data_folder import DataFolder, KeyedFile
from nnetkit.recipe.settings_file import digest

_BLOCK_BYTES = 1 << 20


def _sorted_text(table: KeyedFile) -> str:
    return table.subset(sorted(table.lines))


def table_digest(table: KeyedFile | None) -> str:
    """Of its lines, in whatever order they are."""
    return digest(encode_text(_sorted_text(table))) if table else ""


def matrices_digest(table: KeyedFile | None) -> str:
    """Of an scp, and of the values of its matrices."""
    if table is None:
        return ""
    total = hashlib.sha256(table_digest(table).encode())
    with closing(ValueLoader(MATRIX, str(table.path), True)) as loader:
        for key in log.progress(sorted(table.lines), total=len(table.lines)):
            total.update(loader.load(table.lines[key]).tobytes())
    return digest(total.digest())


def audio_digest(recordings: KeyedFile) -> str:
    """Of a wav.scp, and of the files that it names."""
    paths = {path for line in recordings.lines.values() for path in _files_in(line.location)}
    total = hashlib.sha256(table_digest(recordings).encode())
    for path in log.progress(sorted(paths), "file", len(paths)):
        with open(path, "rb") as stream:
            while block := stream.read(_BLOCK_BYTES):
                total.update(block)
    return digest(total.digest())


def _files_in(location: str) -> list[str]:
    """A command counts by the files that it reads, as its output may vary: sox dithers."""
    names = [split_offset(location)[0]]
    if is_command(location):
        with suppress(ValueError):  # an open quote, which the feature jobs will report
            names = shlex.split(location.replace("|", " | "))[1:]
    return [name for name in names if os.path.isfile(name)]


def version_1_digest(data: DataFolder) -> str:
    """The one digest that such runs have: of the tables, and of the sizes of the audio files."""
    tables = (data.text, data.utt2spk, data.sources, data.segments)
    parts = [_sorted_text(table) for table in tables if table]
    for key in sorted(data.sources.lines):
        with suppress(OSError, ValueError):
            parts.append(str(os.path.getsize(data.sources.lines[key].location)))
    return digest(encode_text("\n".join(parts)))
