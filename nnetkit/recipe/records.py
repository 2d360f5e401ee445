"""Files with a JSON object on each line, in which a run keeps its settings and metrics."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from nnetkit.base.errors import NnetkitError
from nnetkit.io.files import open_output
from nnetkit.io.text import encode_text, read_lines

Record = dict[str, Any]

VERSION = 2  # of the layout of a run's folder; `Task.upgrade` brings version 1 up to it


def write_text(path: Path, text: str) -> None:
    with open_output(os.fspath(path), False) as stream:
        stream.write(encode_text(text))


def write_records(path: Path, records: list[Record]) -> None:
    write_text(path, "".join(json.dumps(each) + "\n" for each in records))


def read_records(path: Path) -> list[Record]:
    records = []
    for number, line in enumerate(read_lines(os.fspath(path), False), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise NnetkitError(f"{path}, line {number}: expected a JSON object on each line")
        records.append(record)
    return records


def read_record(path: Path) -> Record:
    records = read_records(path)
    if len(records) != 1:
        raise NnetkitError(f"{path} is damaged: expected one line, found {len(records)}")
    return records[0]


def write_versioned(path: Path, record: Record) -> None:
    """For the files that a run which resumes reads first."""
    write_records(path, [{**record, "version": VERSION}])


def read_versioned(path: Path) -> Record:
    record = read_record(path)
    if (version := record.get("version")) not in range(1, VERSION + 1):
        raise NnetkitError(
            f"{path} has format version {version!r:.20}, and this nnetkit reads 1 to {VERSION}; "
            "resume with the nnetkit that began the run, or give another folder"
        )
    return record
