"""Trains an nnet3 network on a Kaldi data folder. A subclass says by which objective."""

from __future__ import annotations

import math
from abc import abstractmethod
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.cores import usable_cores
from nnetkit.base.devices import to_host
from nnetkit.base.errors import NnetkitError
from nnetkit.base.indexes import Indexes
from nnetkit.base.options import option
from nnetkit.compiler.context import network_context
from nnetkit.decode.error_rate import word_errors
from nnetkit.io.files import split_offset
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.acoustic import parallel
from nnetkit.recipe.acoustic.corpus import SpeechCorpus, TrainingUtterance, write_corpus
from nnetkit.recipe.acoustic.digests import version_1_digest
from nnetkit.recipe.acoustic.inputs import SpeechInputs
from nnetkit.recipe.acoustic.kept_models import KeptModels
from nnetkit.recipe.acoustic.learner import MODEL, JobResult, Learner, read_nnet, write_nnet
from nnetkit.recipe.acoustic.minibatches import Minibatches, Supervisor, row_frames, row_transcripts
from nnetkit.recipe.acoustic.settings import AcousticExperiment
from nnetkit.recipe.acoustic.starting_model import freeze, starting_network, thaw
from nnetkit.recipe.data_folder import DataFolder
from nnetkit.recipe.records import Record, write_text
from nnetkit.recipe.run_folder import RunFolder
from nnetkit.recipe.settings_file import SettingsFile
from nnetkit.recipe.task import Iteration, ReportProgress, Task
from nnetkit.runtime.backends import GpuOptions
from nnetkit.train.egs.example import Example
from nnetkit.train.evaluation import evaluate, recompute_stats
from nnetkit.train.objectives.objective import Matrices, Objective, Score
from nnetkit.train.runner import Runner, RunOptions
from nnetkit.train.schedules import DropoutSchedule

_STATISTICS_MINIBATCHES = 50  # give the final model its batch norm statistics


@dataclass
class JobOptions(GpuOptions):
    cmd: str = option("nnet-jobs", "Runs the feature jobs and the parallel training jobs")
    nj: int = option(0, "Jobs that compute features; 0 is one for each core")


class AcousticTask(Task, Supervisor):
    """A subclass has the abstract methods below, and the two of `Supervisor`."""

    output_names: ClassVar[tuple[str, ...]] = ("output",)  # the network's others are dropped
    minibatches_class: ClassVar[type[Minibatches]] = Minibatches

    def __init__(
        self, experiment: AcousticExperiment, settings: SettingsFile, options: JobOptions
    ) -> None:
        self.experiment, self.settings, self._options = experiment, settings, options
        self._job_device = RunOptions(options.use_gpu)
        # With parallel jobs the GPUs are left to them, and this process validates on the CPU.
        self._own_device = self._job_device if experiment.train.jobs == 1 else RunOptions()

    @abstractmethod
    def label(self, data: DataFolder) -> tuple[dict[str, list[int]], int]:
        """Each utterance's transcript as numbers, and how many outputs the network needs."""

    @abstractmethod
    def write_units(self, folder: RunFolder, utterances: list[TrainingUtterance]) -> None:
        """Store what `label` has found out about the meaning of labels and outputs."""

    @abstractmethod
    def read_units(self, folder: RunFolder) -> None:
        """Read that back, as a run that resumes and a parallel job must."""

    @abstractmethod
    def objective(self, nnet: Nnet) -> Objective:
        """What training maximizes."""

    @abstractmethod
    def spoken_words(self, transcripts: list[list[int]]) -> list[str]:
        """Those of joined utterances, from their labels."""

    @abstractmethod
    def recognized_words(self, output: FloatArray) -> list[str]:
        """Those of the best path through the network's output for one sequence."""

    # The corpus

    def read_inputs(self, data_folder: Path) -> None:
        """Read and check all that a run begins with. Only parallel jobs do without this."""
        self._inputs = inputs = SpeechInputs(self.experiment, data_folder)
        self._labels, outputs = self.label(inputs.data)
        self._untrained = starting_network(
            self.experiment, self.settings, inputs.feat_dim, outputs, self.output_names
        )
        inputs.check_ivectors(self._untrained, self.settings)
        DropoutSchedule(self.experiment.train.dropout_schedule).warn_if_unused(self._untrained)
        parameters = sum(each.num_parameters for each in self._untrained.components)
        log.info(f"{len(self._labels)} utterances, {outputs} units, {parameters} parameters")
        self._own_device.backend_name()  # a missing GPU shows before the features are made

    def data_digests(self) -> Record:
        return self._inputs.digests()

    def input_files(self, folder: RunFolder) -> list[Path]:
        model, features = self.experiment.init.model, self.experiment.features
        if model and Path(model).resolve().is_relative_to(folder.path.resolve()):
            raise NnetkitError(f"training in {folder} could overwrite {model}; give another folder")
        other_name = "mfcc.conf" if features.type == "fbank" else "fbank.conf"
        for other in (folder / other_name, folder / "conf" / other_name):
            if Path(features.config).resolve() == other.resolve():
                raise NnetkitError(f"{other} is misnamed for {features.type}; rename or move it")
        files = list(self.settings.files().values())
        if not self.experiment.computes_features:  # they may be those of the run in `folder`
            lines = self._inputs.data.sources.lines.values()
            files += map(Path, {split_offset(line.location)[0] for line in lines})
        return files

    def upgrade(self, folder: RunFolder, stored: Record) -> Record:
        if stored.pop("data", None) != version_1_digest(self._inputs.data):
            return stored  # without the present digests, so the data counts as changed
        return stored | self.data_digests()

    def prepare(self, folder: RunFolder, checkpoint: Path) -> None:
        experiment, jobs = self.experiment, self._options.nj or usable_cores()
        utterances = self._inputs.utterances(
            self._labels, self.outputs_needed, folder.path, self._options.cmd, jobs
        )
        marked = write_corpus(folder / "utterances.jsonl", utterances, experiment.train.valid_share)
        self.write_units(folder, marked)
        write_text(folder / "frame_subsampling_factor", f"{experiment.frame_subsampling_factor}\n")
        write_nnet(self._untrained, folder / "0.raw")
        nnet = read_nnet(folder / "0.raw")
        freeze(nnet, experiment.init.freeze)
        write_nnet(nnet, checkpoint / MODEL)

    def _open_corpus(self, folder: RunFolder) -> None:
        self._folder, self._checkpoints = folder, folder.checkpoints
        self.read_units(folder)
        self._untrained = read_nnet(folder / "0.raw")
        self._corpus = SpeechCorpus(folder / "utterances.jsonl", self.experiment.computes_features)
        context = network_context(self._untrained)
        self.minibatches = self.minibatches_class(self._corpus, self.experiment, self, context)

    def open(self, folder: RunFolder) -> None:
        self._open_corpus(folder)
        self._learner = self._new_learner(job=1) if self.experiment.train.jobs == 1 else None
        nnet = self._learner.nnet if self._learner else read_nnet(self._checkpoints.latest / MODEL)
        self._validation_runner = Runner(nnet, self._own_device)
        self._kept = KeptModels(folder, self.experiment, self._untrained)

    def close(self) -> None:
        self._corpus.close()

    # The objective

    def epoch_length(self, epoch: int) -> int:
        return len(self.minibatches.of_epoch(epoch))

    def iteration_limit(self) -> int:
        return self.experiment.train.iteration_minibatches * self.experiment.train.jobs

    def _new_learner(self, job: int) -> Learner:
        return Learner(job, self.experiment, self._checkpoints, self.objective, self._job_device)

    def learn(self, iteration: Iteration, checkpoint: Path, report: ReportProgress) -> Record:
        train, options = self.experiment.train, self._options
        if self._learner:
            results = [self._learner.learn(iteration, self.minibatches, report)]
            self._learner.save(checkpoint, MODEL)
        else:
            nnet = self._validation_runner.nnet
            results = parallel.learn_in_parallel(
                nnet, iteration, self._folder, options.cmd, train.jobs, options.use_gpu
            )
        metrics = self._training_metrics(iteration, results)
        self._kept.carry_over(iteration, checkpoint)
        return metrics

    def run_job(self, folder: RunFolder, iteration_number: int, job: int) -> None:
        """What each of the parallel jobs does, in a process of its own."""
        jobs = self.experiment.train.jobs
        iteration = parallel.requested_iteration(folder, iteration_number, job, jobs)
        self._open_corpus(folder)
        with closing(self):
            checkpoint = folder.checkpoints.folder(iteration_number)
            parallel.run_job(self._new_learner(job), job, iteration, self.minibatches, checkpoint)

    def _training_metrics(self, iteration: Iteration, results: list[JobResult]) -> Record:
        """Stops the run if it has diverged."""
        train, epoch = self.experiment.train, iteration.epoch + 1
        score = Score(sum(each.total for each in results), sum(each.weight for each in results))
        skipped = [name for each in results for name in each.skipped]
        for result in results:
            if result.diverged:
                raise self._kept.diverged(epoch, result.diverged)
        if len(skipped) == iteration.epoch_length:
            raise self._kept.diverged(epoch, "every minibatch had NaN or infinity")
        self._kept.check_loss(epoch, score)
        return {
            "learning_rate": train.learning_rate(iteration.epochs_done / train.epochs),
            "train_loss": -score.mean if score.weight else None,
            "output_frames": int(score.weight),
            "skipped": skipped,
        }

    # The validation

    def validate(self) -> Record:
        return self.score_held_out(self._validation_runner)

    def score_held_out(self, runner: Runner) -> Record:
        """The loss per output frame, and the best path's word errors in percent."""
        objective = _OutputKeeper(self.objective(runner.nnet))
        score, errors, words = Score(), 0, 0
        for batch in self.minibatches.for_validation():
            totals = evaluate(runner, objective, [self.minibatches.load(batch)])
            if totals.skipped:
                continue
            score += totals.scores["output"]
            for number, row in enumerate(batch.rows):
                length = math.ceil(row_frames(row) / self.experiment.frame_subsampling_factor)
                output = objective.output[number :: len(batch.rows)][:length]
                reference = self.spoken_words(row_transcripts(row))
                errors += sum(word_errors(reference, self.recognized_words(output)))
                words += len(reference)
        if not score.weight:
            return {}
        return {"valid_loss": -score.mean, "valid_wer": 100 * errors / max(1, words)}

    def describe(self, metrics: Record) -> str:
        forms = {
            "train_loss": "loss {:.4f}",
            "valid_loss": "validation loss {:.4f}",
            "valid_wer": "validation WER {:.2f}%",
        }
        known = [name for name in forms if metrics.get(name) is not None]
        parts = [forms[name].format(metrics[name]) for name in known]
        if skipped := metrics.get("skipped"):
            parts.append(f"{len(skipped)} minibatches skipped")
        return ", ".join(parts)

    # The export

    def export(self, final_model: Path) -> None:
        write_nnet(self.final_network(), final_model)

    def final_network(self) -> Nnet:
        """The average of the last epochs, with batch norm statistics of its own."""
        nnet, train = self._kept.average(), self.experiment.train
        DropoutSchedule(train.dropout_schedule).apply(nnet, 1.0)
        batches = self.minibatches.of_epoch(train.epochs)[:_STATISTICS_MINIBATCHES]
        minibatches = map(self.minibatches.load, batches)
        totals = recompute_stats(Runner(nnet, self._own_device), self.objective(nnet), minibatches)
        if not totals.scores:
            raise self._kept.diverged(train.epochs, "the final model gives NaN or infinity")
        self._kept.check_loss(train.epochs, totals.scores["output"])
        if metrics := self.score_held_out(Runner(nnet, self._own_device)):
            log.info(f"the final model has {self.describe(metrics)}")
        thaw(nnet, self.experiment.init.freeze, self._untrained)
        return nnet


class _OutputKeeper:
    """Lets validation decode the output that the loss was computed from."""

    output: FloatArray  # the sequences take turns, frame by frame

    def __init__(self, objective: Objective) -> None:
        self._objective = objective

    def outputs(self, minibatch: Example) -> dict[str, Indexes]:
        return self._objective.outputs(minibatch)

    def evaluate(
        self, minibatch: Example, outputs: Matrices, derivs: Matrices, rng: np.random.Generator
    ) -> dict[str, Score]:
        self.output = to_host(outputs["output"]).copy()
        return self._objective.evaluate(minibatch, outputs, derivs, rng)
