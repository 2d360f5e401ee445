"""A training run: epoch by epoch, from and to checkpoints."""

from __future__ import annotations

import math
import time
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.recipe.progress import Progress
from nnetkit.recipe.records import Checkpoints, Record
from nnetkit.seq2seq.models.batches import count_tokens, epoch_batches, make_batches
from nnetkit.seq2seq.models.corpus import Corpus, encode_corpus, new_model
from nnetkit.seq2seq.models.model import Pair
from nnetkit.seq2seq.models.model_file import load_model, save_model
from nnetkit.seq2seq.models.settings import Experiment, TrainSettings
from nnetkit.seq2seq.models.trainer import Trainer
from nnetkit.seq2seq.run.session import Session
from nnetkit.train.updates.natural_gradient import NotFinite
from nnetkit.train.updates.state import load_state, save_state

_MODEL, _STATE = "model", "state"


def scheduled_rate(settings: TrainSettings, done: float) -> float:
    """The rate once that fraction of the run is done."""
    rising, falling = done / max(settings.warmup, 1e-9), (1 - done) / max(settings.decay, 1e-9)
    return settings.learning_rate * min(rising, 1, falling)


def _digest(experiment: Experiment, pairs: list[Pair]) -> int:
    """Of what a run must keep in order to resume. Paths and the number of threads may change."""
    kept = replace(experiment.model, network=""), replace(experiment.train, threads=1)
    digest = zlib.crc32(repr([*kept, experiment.augment]).encode())
    if experiment.model.network:
        digest = zlib.crc32(Path(experiment.model.network).read_bytes(), digest)
    for source, target in pairs:
        digest = zlib.crc32(source.tobytes() + target.tobytes(), digest)
    return digest


class Run:
    """It starts from the folder's checkpoint, if there is one."""

    def __init__(
        self,
        experiment: Experiment,
        corpus: Corpus,
        held_out: Corpus | None,
        folder: Path,
        backend: str = "cpu",
    ) -> None:
        self._experiment, self._folder = experiment, folder
        self._checkpoints = Checkpoints(folder)
        self._done = self._checkpoints.latest or 0
        last = self._checkpoints.folder(self._done)
        self._model = load_model(last / _MODEL) if self._done else new_model(experiment, corpus)
        self._pairs = encode_corpus(self._model, corpus)
        self._held_out = encode_corpus(self._model, held_out) if held_out else []
        self._position = {"digest": _digest(experiment, self._pairs)}
        if self._done and self._checkpoints.position != self._position:
            raise NnetkitError(
                f"{folder} holds a run with other settings or data; use a new folder"
            )
        size = sum(values.size for values in self._model.network.parameters().values())
        tokens = count_tokens(self._pairs)
        log.info(f"{len(self._pairs)} pairs, {tokens} target tokens, {size} parameters")
        self.trainer = Trainer(self._model, experiment.train, backend)
        if self._done:
            self.trainer.updater.restore(load_state(str(last / _STATE)))
            self._checkpoints.publish_metrics()
            log.info(f"resuming from {last}")
        self._forced = self._model.forced()
        self._validation = Session([self._forced.loss], backend=backend)

    def train(self) -> None:
        epochs = self._experiment.train.epochs
        progress = Progress(self._done / epochs)
        try:
            for epoch in range(self._done + 1, epochs + 1):
                with self.trainer.sessions[0].holding():
                    metrics = self._epoch(epoch, progress)
                metrics |= self._validated()
                folder = self._checkpoints.begin(epoch)
                save_model(self._model, folder / _MODEL)
                save_state(self.trainer.updater.state(), str(folder / _STATE))
                self._checkpoints.commit(epoch, self._position, metrics)
                progress.report(f"epoch {epoch} of {epochs}: {_summary(metrics)}")
        except NotFinite as error:
            raise NnetkitError(
                f"training diverged in epoch {epoch} ({error}); lower train.learning-rate"
            ) from None
        finally:
            progress.erase()
        save_model(self._model, self._folder / "final.model")

    def _epoch(self, epoch: int, progress: Progress) -> Record:
        wall, cpu, loss = time.perf_counter(), time.process_time(), 0.0
        settings, batches = (
            self._experiment.train,
            epoch_batches(self._pairs, self._experiment, epoch),
        )
        tokens = sum(map(count_tokens, batches))
        for component in self._model.network.components.values():
            component.set_test_mode(False)
            component.zero_stats()  # batch norm keeps those of the last epoch
        for number, batch in enumerate(batches):
            rate = scheduled_rate(
                settings, (epoch - 1 + (number + 0.5) / len(batches)) / settings.epochs
            )
            loss += self.trainer.step(batch, rate, len(batches) / tokens)
            progress.advance((epoch - 1 + (number + 1) / len(batches)) / settings.epochs)
        return {
            "epoch": epoch,
            "train_loss": loss / tokens,
            "learning_rate": rate,
            "tokens": tokens,
            "seconds": round(time.perf_counter() - wall, 3),
            "cpu_seconds": round(time.process_time() - cpu, 3),
        }

    def _validated(self) -> Record:
        if not self._held_out:
            return {}
        batches = make_batches(self._held_out, 64, np.random.default_rng(0))
        losses = (self._validation.forward(self._forced.feed(batch))[0] for batch in batches)
        total = sum(float(np.concatenate(each).sum()) for each in losses)
        return {"valid_loss": total / count_tokens(self._held_out)}


def _summary(metrics: Record) -> str:
    text = f"loss {metrics['train_loss']:.4f}"
    if "valid_loss" in metrics:
        text += f", validation perplexity {math.exp(min(metrics['valid_loss'], 99)):.3f}"
    return f"{text}, {metrics['tokens'] / max(metrics['seconds'], 1e-3):.0f} tokens/s"
