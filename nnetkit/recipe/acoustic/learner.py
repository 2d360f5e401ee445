"""One job's part in training an acoustic model: a step on each of its minibatches."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnetkit.base.errors import located
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.acoustic.minibatches import Minibatches
from nnetkit.recipe.acoustic.settings import AcousticExperiment
from nnetkit.recipe.checkpoints import Checkpoints
from nnetkit.recipe.task import Iteration, ReportProgress
from nnetkit.train.evaluation import Totals
from nnetkit.train.objectives.objective import Objective, Score
from nnetkit.train.runner import RunOptions
from nnetkit.train.schedules import DropoutSchedule
from nnetkit.train.trainer import Diverged, Trainer, TrainOptions
from nnetkit.train.updates.state import load_state, save_state
from nnetkit.train.updates.updaters import UpdateOptions

MODEL = "model.raw"  # in a checkpoint


def read_nnet(path: Path) -> Nnet:
    return load_model(os.fspath(path), allow_commands=False).nnet


def write_nnet(nnet: Nnet, path: Path) -> None:
    save_model(StoredModel(nnet), os.fspath(path), binary=True, allow_commands=False)


class JobResult(NamedTuple):
    total: float  # the objective, summed over the output frames
    weight: float  # how many those are
    skipped: list[str]  # the names of the minibatches that had NaN or infinity
    diverged: str  # why the job gave up, if it did


class Learner:
    """It starts from the latest checkpoint, with its own optimizer state. Jobs count from 1."""

    def __init__(
        self,
        job: int,
        experiment: AcousticExperiment,
        checkpoints: Checkpoints,
        objective_for: Callable[[Nnet], Objective],
        run_options: RunOptions,
    ) -> None:
        train = experiment.train
        self._job, self._train, self._state_name = job, train, f"job{job}.state"
        self._dropout = DropoutSchedule(train.dropout_schedule)
        self.nnet = read_nnet(checkpoints.latest / MODEL)
        options = TrainOptions(
            update=UpdateOptions(train.optimizer, train.momentum, train.max_param_change),
            run=run_options,
            srand=experiment.seed * train.jobs + job,
            l2_regularize_factor=1 / train.jobs if train.optimizer == "sgd" else 1.0,
            zero_component_stats=checkpoints.number == 0,
        )
        self._trainer = Trainer(self.nnet, objective_for(self.nnet), options)
        if checkpoints.number > 0:
            state_path = os.fspath(checkpoints.latest / self._state_name)
            state = load_state(state_path)
            with located(state_path):
                self._trainer.restore(state)

    def learn(
        self, iteration: Iteration, minibatches: Minibatches, report: ReportProgress
    ) -> JobResult:
        """The jobs take the iteration's minibatches in turn."""
        trainer, train = self._trainer, self._train
        batches = minibatches.of_epoch(iteration.epoch)
        trainer.totals, diverged = Totals(), ""
        with trainer.holding():
            for number in range(iteration.start + self._job - 1, iteration.stop, train.jobs):
                done = (iteration.epoch + (number + 1) / len(batches)) / train.epochs
                trainer.set_learning_rate(train.learning_rate(done))
                self._dropout.apply(self.nnet, done)
                with np.errstate(all="ignore"):  # the step notices NaN, and names the minibatch
                    name, minibatch = minibatches.load(batches[number])
                try:
                    trainer.step(minibatch, name)
                except Diverged:
                    limit = trainer.options.max_skipped
                    diverged = f"the last {limit} minibatches had NaN or infinity"
                    break
                report(done)
        score = trainer.totals.scores.get("output", Score())
        return JobResult(score.total, score.weight, trainer.totals.skipped, diverged)

    def save(self, checkpoint: Path, model_name: str) -> None:
        save_state(self._trainer.state(), os.fspath(checkpoint / self._state_name))
        write_nnet(self.nnet, checkpoint / model_name)
