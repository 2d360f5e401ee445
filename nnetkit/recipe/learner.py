"""One job's part in training: its minibatches of each iteration, and the files that it leaves."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnetkit.base.errors import located
from nnetkit.compiler.context import network_context
from nnetkit.decode.ctc import Units
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import Model
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.corpus import Corpus
from nnetkit.recipe.minibatches import Minibatches
from nnetkit.recipe.preparation import stored_experiment
from nnetkit.recipe.records import Checkpoints, Record
from nnetkit.train.evaluation import Totals
from nnetkit.train.objectives.ctc import CtcObjective
from nnetkit.train.objectives.objective import Score
from nnetkit.train.runner import RunOptions
from nnetkit.train.schedules import DropoutSchedule
from nnetkit.train.trainer import Diverged, Trainer, TrainOptions
from nnetkit.train.updates.state import load_state, save_state
from nnetkit.train.updates.updaters import UpdateOptions

MODEL = "model.raw"


def read_nnet(path: Path) -> Nnet:
    return load_model(os.fspath(path), False).nnet


def write_nnet(nnet: Nnet, path: Path) -> None:
    save_model(Model(nnet), os.fspath(path), True, False)


class Iteration(NamedTuple):
    """The minibatches between two checkpoints, of all jobs together."""

    epoch: int
    minibatches: range
    epoch_length: int

    @property
    def ends_epoch(self) -> bool:
        return self.minibatches.stop == self.epoch_length

    @property
    def epochs_done(self) -> float:
        return self.epoch + self.minibatches.stop / self.epoch_length

    @property
    def next_position(self) -> Record:
        if self.ends_epoch:
            return {"epoch": self.epoch + 1, "minibatch": 0}
        return {"epoch": self.epoch, "minibatch": self.minibatches.stop}


class Run:
    """A prepared folder, at its latest checkpoint."""

    def __init__(self, exp: Path, running: RunOptions | None = None) -> None:
        self.running = running or RunOptions()
        self.exp, self.experiment = exp, stored_experiment(exp)
        self.units = Units.read(os.fspath(exp / "units.txt"))
        self.corpus, self.checkpoints = Corpus(exp / "utterances.jsonl"), Checkpoints(exp)
        self.first_nnet = read_nnet(exp / "0.raw")
        context = network_context(self.first_nnet)
        self.minibatches = Minibatches(self.corpus, self.experiment, self.units, context)

    def close(self) -> None:
        self.corpus.close()

    @property
    def own_running(self) -> RunOptions:
        """For validation and statistics. With parallel jobs, the GPUs are left to them."""
        return self.running if self.experiment.train.jobs == 1 else RunOptions()

    @property
    def number(self) -> int:
        """That of the latest checkpoint, which is how many iterations are done."""
        return self.checkpoints.latest or 0

    @property
    def latest(self) -> Path:
        return self.checkpoints.folder(self.number)

    def next_iteration(self) -> Iteration | None:
        """An epoch is cut into iterations of about the same length."""
        train, position = self.experiment.train, self.checkpoints.position
        epoch, start = position.get("epoch", 0), position.get("minibatch", 0)
        if epoch >= train.epochs:
            return None
        length = len(self.minibatches.of_epoch(epoch))
        to_come = math.ceil((length - start) / (train.iteration_minibatches * train.jobs))
        return Iteration(epoch, range(start, start + math.ceil((length - start) / to_come)), length)


class Learner:
    """Each job keeps its own optimizer state from one iteration to the next. Jobs count from 1."""

    def __init__(self, run: Run, job: int) -> None:
        self._run, self._job, train = run, job, run.experiment.train
        self._state_name = f"job{job}.state"
        self.nnet = read_nnet(run.latest / MODEL)
        options = TrainOptions(
            update=UpdateOptions(train.optimizer, train.momentum, train.max_param_change),
            run=run.running,
            srand=run.experiment.seed * train.jobs + job,
            l2_regularize_factor=1 / train.jobs if train.optimizer == "sgd" else 1.0,
            zero_component_stats=not run.number,
        )
        self._trainer = Trainer(self.nnet, CtcObjective(self.nnet), options)
        self._dropout = DropoutSchedule(train.dropout_schedule)
        if (path := run.latest / self._state_name).exists() or (run.number and job == 1):
            state = load_state(os.fspath(path))
            with located(str(path)):
                self._trainer.restore(state)

    def learn(self, iteration: Iteration, advance: Callable[[float], None]) -> Record:
        """Returns sums for the metrics. `advance` hears the share of the run that is done."""
        with self._trainer.holding():
            return self._learn(iteration, advance)

    def _learn(self, iteration: Iteration, advance: Callable[[float], None]) -> Record:
        trainer, train = self._trainer, self._run.experiment.train
        batches, diverged = self._run.minibatches.of_epoch(iteration.epoch), ""
        trainer.totals = Totals()
        try:
            for number in iteration.minibatches[self._job - 1 :: train.jobs]:
                fraction = (iteration.epoch + (number + 1) / len(batches)) / train.epochs
                trainer.set_learning_rate(train.learning_rate(fraction))
                self._dropout.apply(self.nnet, fraction)
                with np.errstate(all="ignore"):
                    name, minibatch = self._run.minibatches.load(batches[number])
                trainer.step(minibatch, name)
                advance(fraction)
        except Diverged as reason:
            diverged = str(reason).removeprefix("training diverged: ").partition(";")[0]
        score, skipped = trainer.totals.scores.get("output", Score()), trainer.totals.skipped
        return {
            "total": score.total,
            "weight": score.weight,
            "skipped": skipped,
            "diverged": diverged,
        }

    def save(self, folder: Path, model_name: str) -> None:
        save_state(self._trainer.state(), os.fspath(folder / self._state_name))
        write_nnet(self.nnet, folder / model_name)
