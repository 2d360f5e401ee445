"""What the driver needs from a kind of model: its corpus, objective, validation and export."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, NamedTuple

from nnetkit.recipe.records import Record
from nnetkit.recipe.run_folder import RunFolder
from nnetkit.recipe.settings_file import SettingsFile

ReportProgress = Callable[[float], None]  # is told the share of the whole run that is done


class Iteration(NamedTuple):
    """The minibatches between two checkpoints: from `start` to before `stop`, in one epoch."""

    number: int  # that of the checkpoint which it ends in
    epoch: int  # counted from 0
    start: int
    stop: int
    epoch_length: int  # in minibatches

    @property
    def ends_epoch(self) -> bool:
        return self.stop == self.epoch_length

    @property
    def epochs_done(self) -> float:
        return self.epoch + self.stop / self.epoch_length


class Task(ABC):
    """The driver calls these methods in the order in which they stand here.

    A task's minibatches and random choices must follow from its settings and the latest
    checkpoint alone. A run that resumes then ends with the same model as an unbroken one.
    """

    name: ClassVar[str]  # run_folder.py lists the task's files under it
    draws_curves: ClassVar[bool] = True  # into curves.png, when the run is finished
    settings: SettingsFile  # among them is train.epochs

    # The corpus

    @abstractmethod
    def data_digests(self) -> Record:
        """A digest of each part of the data. A run resumes only while they stay the same."""

    @abstractmethod
    def input_files(self, folder: RunFolder) -> list[Path]:
        """What a restart must not delete. Raises if training in `folder` would overwrite any."""

    def upgrade(self, folder: RunFolder, stored: Record) -> Record:
        """The settings of a run of format version 1, as the present version would store them."""
        return stored

    @abstractmethod
    def prepare(self, folder: RunFolder, checkpoint: Path) -> None:
        """Begin a run: write what training reads, and put the untrained model in `checkpoint`."""

    @abstractmethod
    def open(self, folder: RunFolder) -> None:
        """Take up a prepared run at its latest checkpoint."""

    # The objective

    @abstractmethod
    def epoch_length(self, epoch: int) -> int:
        """How many minibatches it has."""

    @abstractmethod
    def iteration_limit(self) -> int:
        """The most minibatches between two checkpoints. An epoch always ends in one."""

    @abstractmethod
    def learn(self, iteration: Iteration, checkpoint: Path, report: ReportProgress) -> Record:
        """Train, and save the result in `checkpoint`. Returns metrics, with `train_loss`."""

    # The validation

    @abstractmethod
    def validate(self) -> Record:
        """Metrics of the held-out data, named `valid_...`. Empty if there is no such data."""

    @abstractmethod
    def describe(self, metrics: Record) -> str:
        """An iteration's metrics, in a few words for the log."""

    # The export

    @abstractmethod
    def export(self, final_model: Path) -> None:
        """Write what users take away. Once `final_model` exists the run counts as finished."""

    @abstractmethod
    def close(self) -> None:
        """Let go of what `open` has opened."""
