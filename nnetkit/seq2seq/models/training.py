"""Trains a model with Adam, epoch by epoch, from and to checkpoints."""

from __future__ import annotations

import math
import os
import re
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.seq2seq.models.model import Pair, Seq2SeqModel
from nnetkit.seq2seq.models.model_file import save_model
from nnetkit.seq2seq.models.settings import Settings, TrainingSettings
from nnetkit.seq2seq.run.session import Session
from nnetkit.train.updates.state import load_state, prefixed, save_state, within
from nnetkit.train.updates.updaters import Group, UpdateOptions, make_updater


def make_batches(pairs: list[Pair], size: int, random: np.random.Generator) -> list[list[Pair]]:
    """Pairs of like lengths, so that little is padding, in random order."""
    lengths = np.array([[len(side) for side in pair] for pair in pairs])
    sources = lengths[:, 0] + random.uniform(0, 2, len(pairs))
    sources[lengths[:, 1] % 2 == 1] *= -1  # so that a batch across two target lengths is even too
    order = np.lexsort((sources, lengths[:, 1]))
    starts = random.permutation(np.arange(0, len(pairs), size))
    return [[pairs[number] for number in order[start : start + size]] for start in starts]


def count_tokens(pairs: list[Pair]) -> int:
    return sum(len(target) for _, target in pairs)


class Trainer:
    """Takes steps. Each thread has a session of its own, for its share of a batch."""

    def __init__(self, model: Seq2SeqModel, settings: TrainingSettings) -> None:
        self._network, self._settings = model.network, settings
        self._forced = model.forced(settings.dropout, settings.label_smoothing)
        self._sessions = [Session([self._forced.loss], True) for _ in range(settings.threads)]
        self._pool = ThreadPoolExecutor(settings.threads) if settings.threads > 1 else None
        options = UpdateOptions(optimizer="adam", max_param_change=0.0, adam_beta2=0.98)
        self.updater = make_updater(options)
        for component in model.network.components.values():
            for name in component.parameter_names:  # those from a file may be read-only
                component.set_tensor(name, np.array(component.tensor(name), np.float32))

    def _share(self, number: int, pairs: list[Pair], weight: float) -> float:
        session, forced = self._sessions[number], self._forced
        seed = (self._settings.seed << 48) + (self.updater.steps << 8) + number
        (losses,) = session.forward(forced.feed(pairs), seed)
        session.backward({forced.loss: -weight})
        return float(np.concatenate(losses).sum(dtype=np.float64))

    def step(self, batch: list[Pair], rate: float, weight: float) -> float:
        """Returns the batch's loss. Each token's loss counts `weight` in the gradient."""
        count = min(len(self._sessions), len(batch))
        shares = [batch[number::count] for number in range(count)]
        each = self._pool.map if self._pool else map
        loss = sum(each(self._share, range(count), shares, [weight] * count))
        gradients = self._sessions[0].gradients
        for session in self._sessions[1:count]:
            for key, gradient in session.gradients.items():
                gradients[key] += gradient
        components = self._network.components
        trained = {
            k: v for k, v in self._network.parameters().items() if components[k[0]].is_trained
        }
        self.updater.step([Group("the model", trained, rate)], gradients)
        for values in trained.values() if self._settings.weight_decay else ():
            values *= 1 - rate * self._settings.weight_decay
        self._network.changed()
        return loss


def scheduled_rate(settings: TrainingSettings, done: float) -> float:
    """The rate once that fraction of the run is done."""
    rising, falling = done / max(settings.warmup, 1e-9), (1 - done) / max(settings.decay, 1e-9)
    return settings.learning_rate * min(rising, 1, falling)


class Checkpoints:
    """N.model and N.state after epoch N. The state is written last, so it marks a whole pair."""

    def __init__(self, folder: str, settings: Settings, pairs: list[Pair]) -> None:
        self._folder = folder
        described = replace(settings.model, network=""), replace(settings.training, threads=1)
        self._digest = zlib.crc32(repr(described).encode())
        for source, target in pairs:
            self._digest = zlib.crc32(source.tobytes() + target.tobytes(), self._digest)

    @staticmethod
    def epochs_in(folder: str) -> list[int]:
        names = os.listdir(folder) if os.path.isdir(folder) else []
        return sorted(int(name[:-6]) for name in names if re.fullmatch(r"[0-9]+\.state", name))

    def _path(self, epoch: int, ending: str) -> str:
        return os.path.join(self._folder, f"{epoch}.{ending}")

    def save(self, epoch: int, model: Seq2SeqModel, trainer: Trainer) -> None:
        save_model(model, self._path(epoch, "model"))
        state = prefixed("updater", trainer.updater.state()) | {"run": np.array(self._digest)}
        save_state(state, self._path(epoch, "state"))
        for older in self.epochs_in(self._folder)[:-1]:
            for ending in ("state", "model"):
                if os.path.exists(self._path(older, ending)):
                    os.remove(self._path(older, ending))

    def restore(self, epoch: int, trainer: Trainer) -> None:
        state = load_state(self._path(epoch, "state"))
        if not np.array_equal(state.get("run", -1), self._digest):
            raise NnetkitError(
                f"{self._folder} holds a run with other settings or data; use another folder"
            )
        trainer.updater.restore(within("updater", state))


def train(
    model: Seq2SeqModel,
    settings: Settings,
    pairs: list[Pair],
    held_out: list[Pair],
    folder: str,
    epochs_done: int = 0,
) -> None:
    """Writes final.model. With `epochs_done`, the model is that of the folder's checkpoint."""
    options, checkpoints = settings.training, Checkpoints(folder, settings, pairs)
    trainer, forced = Trainer(model, options), model.forced()
    validation, tokens = Session([forced.loss]), count_tokens(pairs)
    held_out_batches = make_batches(held_out, 64, np.random.default_rng(0)) if held_out else []
    if epochs_done:
        checkpoints.restore(epochs_done, trainer)
        log.info(f"Resuming after epoch {epochs_done} of {options.epochs}")
    for epoch in range(epochs_done + 1, options.epochs + 1):
        wall, cpu, loss = time.perf_counter(), time.process_time(), 0.0
        batches = make_batches(
            pairs, options.batch_size, np.random.default_rng([options.seed, epoch])
        )
        for component in model.network.components.values():
            component.set_test_mode(False)
            component.zero_stats()  # batch norm keeps those of the last epoch
        for batch in log.progress(batches, "batch", len(batches)):
            done = (trainer.updater.steps + 0.5) / (options.epochs * len(batches))
            loss += trainer.step(batch, scheduled_rate(options, done), len(batches) / tokens)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        line = f"Epoch {epoch} of {options.epochs}: loss {loss / tokens:.4f}"
        if held_out:
            results = [validation.forward(forced.feed(batch))[0] for batch in held_out_batches]
            mean = sum(np.concatenate(each).sum() for each in results) / count_tokens(held_out)
            line += f", validation perplexity {math.exp(min(mean, 99)):.3f}"
        log.info(f"{line}; {wall:.1f} s, {cpu:.1f} s of CPU, {tokens / wall:.0f} target tokens/s")
        checkpoints.save(epoch, model, trainer)
    save_model(model, os.path.join(folder, "final.model"))
