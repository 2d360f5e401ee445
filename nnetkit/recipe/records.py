"""What any training run leaves in its folder: checkpoints, and metrics as JSON lines."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nnetkit.base.errors import NnetkitError
from nnetkit.io.files import open_output
from nnetkit.io.text import encode_text, read_lines

Record = dict[str, Any]

VERSION = 1  # of the layout of a run's folder


def write_text(path: Path, text: str) -> None:
    with open_output(os.fspath(path), False) as stream:
        stream.write(encode_text(text))


def write_records(path: Path, records: list[Record]) -> None:
    write_text(path, "".join(json.dumps(each) + "\n" for each in records))


def read_records(path: Path) -> list[Record]:
    records = []
    for number, line in enumerate(read_lines(os.fspath(path), False), 1):
        if line.strip():
            try:
                records.append(json.loads(line))
            except (ValueError, RecursionError):
                records.append(None)
            if not isinstance(records[-1], dict):
                raise NnetkitError(f"{path}, line {number}: expected a JSON object on each line")
    return records


def read_record(path: Path) -> Record:
    records = read_records(path)
    if len(records) != 1:
        raise NnetkitError(f"{path} is damaged: expected one line, found {len(records)}")
    return records[0]


def write_versioned(path: Path, record: Record) -> None:
    """For the files that a run which resumes reads first."""
    write_records(path, [{"version": VERSION, **record}])


def read_versioned(path: Path) -> Record:
    record = read_record(path)
    if (version := record.pop("version", None)) != VERSION:
        raise NnetkitError(
            f"{path} has format version {version!r:.20}, and this nnetkit reads {VERSION}; "
            "resume with the nnetkit that began the run, or give another folder"
        )
    return record


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keeps a second run out of the folder. The lock ends with the process, even a killed one."""
    if folder.is_file():
        raise NnetkitError(f"expected a folder for the run, but {folder} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "w") as stream:
        try:
            fcntl.lockf(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise NnetkitError(f"another run is training in {folder}; wait for it") from None
        except OSError:
            pass  # some network file systems have no locks
        yield


class Checkpoints:
    """Each checkpoint is a folder of files, and counts only once `commit` has named it.

    The metrics are committed along with it, so a run that resumes neither loses nor repeats any.
    """

    def __init__(self, run_folder: Path) -> None:
        self._root, self.metrics_path = run_folder / "checkpoints", run_folder / "metrics.jsonl"
        self._pointer = self._root / "latest.json"
        self.latest: int | None = None
        self.position: Record = {}
        self.metrics: list[Record] = []
        if self._pointer.exists():
            self.latest = read_versioned(self._pointer).get("checkpoint")
            if not isinstance(self.latest, int):
                raise NnetkitError(f"{self._pointer} is damaged: it names no checkpoint")
            self.position = read_record(self.folder(self.latest) / "position.json")
            self.metrics = read_records(self.folder(self.latest) / "metrics.jsonl")

    def folder(self, number: int) -> Path:
        return self._root / str(number)

    def begin(self, number: int) -> Path:
        """An empty folder for the files of a checkpoint."""
        shutil.rmtree(self.folder(number), ignore_errors=True)
        self.folder(number).mkdir(parents=True, exist_ok=True)
        return self.folder(number)

    def commit(self, number: int, position: Mapping[str, Any], *metrics: Record) -> None:
        """`position` is whatever the run needs to know where it was."""
        folder = self.folder(number)
        self.latest, self.position = number, dict(position)
        self.metrics += metrics
        write_records(folder / "position.json", [self.position])
        write_records(folder / "metrics.jsonl", self.metrics)
        for path in (*folder.iterdir(), folder):
            _flush_to_disk(path)
        write_versioned(self._pointer, {"checkpoint": number})
        _flush_to_disk(self._pointer)
        self.publish_metrics()
        for old in self._root.iterdir():
            if old.is_dir() and old != folder:
                shutil.rmtree(old, ignore_errors=True)

    def publish_metrics(self) -> None:
        write_records(self.metrics_path, self.metrics)


def _flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with suppress(OSError):  # not every file system can
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
