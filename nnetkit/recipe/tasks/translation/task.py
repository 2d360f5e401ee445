"""The task of nnet-seq-train. An iteration is a whole epoch."""

from __future__ import annotations

import math
import sys
import time
from pathlib import Path

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.nnet.loading import load_model_or_config
from nnetkit.recipe.records import Record
from nnetkit.recipe.run_folder import RunFolder
from nnetkit.recipe.settings_file import SettingsFile
from nnetkit.recipe.task import Iteration, ReportProgress, Task
from nnetkit.recipe.tasks.translation import version1
from nnetkit.recipe.tasks.translation.batches import count_tokens, epoch_batches, make_batches
from nnetkit.recipe.tasks.translation.corpus import ParallelCorpus, encode_corpus, side_digest
from nnetkit.recipe.tasks.translation.settings import TranslationExperiment
from nnetkit.recipe.tasks.translation.trainer import TranslationTrainer
from nnetkit.seq2seq import Network, Session
from nnetkit.seq2seq.models.model import Pair, Seq2SeqModel
from nnetkit.seq2seq.models.model_file import load_model, save_model
from nnetkit.seq2seq.models.vocabulary import learn_vocabulary
from nnetkit.train.updates.natural_gradient import NotFinite
from nnetkit.train.updates.state import load_state, save_state

_MODEL, _STATE = "model", "state"  # in a checkpoint
_VALIDATION_BATCH_SIZE = 64


class TranslationTask(Task):
    name = "translation"
    draws_curves = False  # an epoch gives only one point; nnet-plot-metrics draws them on request

    def __init__(
        self,
        experiment: TranslationExperiment,
        settings: SettingsFile,
        corpus: ParallelCorpus,
        held_out: ParallelCorpus | None,
        backend: str,
        programs_folder: str,
    ) -> None:
        self._experiment, self.settings = experiment, settings
        self._corpus, self._held_out_corpus = corpus, held_out
        self._backend, self._programs_folder = backend, programs_folder
        self._front = None  # the untrained network that reads features
        if path := experiment.model.network:
            self._front = load_model_or_config(path, experiment.train.seed, False).nnet
        self._planned: dict[int, list[list[Pair]]] = {}  # the batches of the latest epoch

    # The corpus

    def data_digests(self) -> Record:
        return {
            "data.source": side_digest(self._corpus.sources),
            "data.target": side_digest(self._corpus.targets),
        }

    def input_files(self, folder: RunFolder) -> list[Path]:
        return list(self.settings.files().values())

    def upgrade(self, folder: RunFolder, stored: Record) -> Record:
        model = load_model(folder.checkpoints.latest / _MODEL)
        pairs = encode_corpus(model, self._corpus, as_typed=True)
        epochs = version1.planned_epochs(folder, self._experiment, pairs)
        return stored | self.settings.identity() | self.data_digests() | {"train.epochs": epochs}

    def prepare(self, folder: RunFolder, checkpoint: Path) -> None:
        """The untrained model has random weights, and the vocabularies of the corpus."""
        shape, seed, corpus = self._experiment.model, self._experiment.train.seed, self._corpus
        target = learn_vocabulary(corpus.targets, shape.target_subwords, shape.min_count)
        model = Seq2SeqModel(shape, Network(seed), target, front=self._front)
        if self._front is None:
            source = learn_vocabulary(corpus.sources, shape.source_subwords, shape.min_count)
            model.source_vocabulary = source
        model.forced()  # describing the model is what makes its weights
        save_model(model, checkpoint / _MODEL)

    def open(self, folder: RunFolder) -> None:
        checkpoint = folder.checkpoints.latest
        self._model = model = load_model(checkpoint / _MODEL)
        self._pairs = encode_corpus(model, self._corpus)
        self._held_out = (
            encode_corpus(model, self._held_out_corpus) if self._held_out_corpus else []
        )
        parameters = sum(values.size for values in model.network.parameters().values())
        tokens = count_tokens(self._pairs)
        log.info(f"{len(self._pairs)} pairs, {tokens} target tokens, {parameters} parameters")
        self._trainer = TranslationTrainer(model, self._experiment.train, self._backend)
        if folder.checkpoints.number > 0:
            self._trainer.updater.restore(load_state(str(checkpoint / _STATE)))
        self._without_dropout = model.forced()
        self._validation = Session([self._without_dropout.loss], backend=self._backend)

    def close(self) -> None:
        """Nothing stays open."""

    # The objective

    def _batches(self, epoch: int) -> list[list[Pair]]:
        if epoch not in self._planned:
            self._planned.clear()  # first, as augmented features are as large as the corpus
            self._planned[epoch] = epoch_batches(self._pairs, self._experiment, epoch + 1)
        return self._planned[epoch]

    def epoch_length(self, epoch: int) -> int:
        return len(self._batches(epoch))

    def iteration_limit(self) -> int:
        return sys.maxsize

    def learn(self, iteration: Iteration, checkpoint: Path, report: ReportProgress) -> Record:
        train, epoch, cpu_start = self._experiment.train, iteration.epoch, time.process_time()
        batches = self._batches(epoch)
        tokens = sum(map(count_tokens, batches))
        token_weight = len(batches) / tokens  # the same in all batches, be they long or short
        loss = 0.0
        with self._trainer.sessions[0].holding():
            for component in self._model.network.components.values():
                component.set_test_mode(False)
                component.zero_stats()  # so that batch norm ends with those of the last epoch
            for number in range(iteration.start, iteration.stop):
                rate = train.rate_at((epoch + (number + 0.5) / len(batches)) / train.epochs)
                try:
                    loss += self._trainer.step(batches[number], rate, token_weight)
                except NotFinite as error:
                    raise NnetkitError(
                        f"training diverged in epoch {epoch + 1} ({error}); "
                        "lower train.learning-rate"
                    ) from None
                report((epoch + (number + 1) / len(batches)) / train.epochs)
        save_model(self._model, checkpoint / _MODEL)
        save_state(self._trainer.updater.state(), str(checkpoint / _STATE))
        return {
            "train_loss": loss / tokens,
            "learning_rate": rate,
            "tokens": tokens,
            "cpu_seconds": round(time.process_time() - cpu_start, 3),
        }

    # The validation

    def validate(self) -> Record:
        if not self._held_out:
            return {}
        loss = 0.0
        for batch in make_batches(self._held_out, _VALIDATION_BATCH_SIZE, np.random.default_rng(0)):
            (token_losses,) = self._validation.forward(self._without_dropout.feed(batch))
            loss += float(np.concatenate(token_losses).sum())
        return {"valid_loss": loss / count_tokens(self._held_out)}

    def describe(self, metrics: Record) -> str:
        text = f"loss {metrics['train_loss']:.4f}"
        if "valid_loss" in metrics:
            text += f", validation perplexity {math.exp(min(metrics['valid_loss'], 99)):.3f}"
        return f"{text}, {metrics['tokens'] / max(metrics['seconds'], 1e-3):.0f} tokens/s"

    # The export

    def export(self, final_model: Path) -> None:
        save_model(self._model, final_model)
        if self._programs_folder:
            self._trainer.sessions[0].write_programs(self._programs_folder)
