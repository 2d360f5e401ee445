"""The checkpoints of a run, which survive a kill or a power cut at any moment."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from nnetkit.base.errors import NnetkitError
from nnetkit.recipe import records
from nnetkit.recipe.records import Record


class Checkpoints:
    """Each is a numbered folder, and counts only once `commit` has named it in latest.json.

    Checkpoint 0 holds the untrained model, and checkpoint n the result of n iterations. The
    metrics are committed along with it, so a run that resumes neither loses nor repeats any.
    """

    def __init__(self, run_folder: Path) -> None:
        self._root = run_folder / "checkpoints"
        self._pointer = self._root / "latest.json"
        self._published_metrics = run_folder / "metrics.jsonl"
        self.exists = self._pointer.exists()
        self.number = 0
        self.epoch, self.minibatch = 0, 0  # the next ones to train on
        self.metrics: list[Record] = []
        if self.exists:
            self._read_latest()

    def _read_latest(self) -> None:
        number = records.read_versioned(self._pointer).get("checkpoint")
        if not isinstance(number, int):
            raise NnetkitError(f"{self._pointer} is damaged: it names no checkpoint")
        self.number = number
        position = records.read_record(self.latest / "position.json")
        # A translation run of version 1 gives no position: its checkpoints are whole epochs.
        self.epoch, self.minibatch = position.get("epoch", number), position.get("minibatch", 0)
        self.metrics = records.read_records(self.latest / "metrics.jsonl")

    def folder(self, number: int) -> Path:
        return self._root / str(number)

    @property
    def latest(self) -> Path:
        return self.folder(self.number)

    def begin(self, number: int) -> Path:
        """An empty folder for the files of a checkpoint."""
        shutil.rmtree(self.folder(number), ignore_errors=True)
        self.folder(number).mkdir(parents=True, exist_ok=True)
        return self.folder(number)

    def commit(self, number: int, epoch: int, minibatch: int, *metrics: Record) -> None:
        """Make that folder the latest checkpoint, and delete the others."""
        self.exists, self.number, self.epoch, self.minibatch = True, number, epoch, minibatch
        self.metrics += metrics
        folder = self.latest
        records.write_records(folder / "position.json", [{"epoch": epoch, "minibatch": minibatch}])
        records.write_records(folder / "metrics.jsonl", self.metrics)
        for path in (*folder.iterdir(), folder):
            _flush_to_disk(path)
        records.write_versioned(self._pointer, {"checkpoint": number})
        _flush_to_disk(self._pointer)
        self.publish_metrics()
        for old in self._root.iterdir():
            if old.is_dir() and old != folder:
                shutil.rmtree(old, ignore_errors=True)

    def publish_metrics(self) -> None:
        records.write_records(self._published_metrics, self.metrics)


def _flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with suppress(OSError):  # not every file system can
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
