"""One step of Adam on one batch."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nnetkit.seq2seq.models.model import Pair, Seq2SeqModel
from nnetkit.seq2seq.models.settings import TrainSettings
from nnetkit.seq2seq.run.session import Session
from nnetkit.train.updates.updaters import Group, UpdateOptions, make_updater


class Trainer:
    """Each thread has a session of its own, for its share of a batch."""

    def __init__(self, model: Seq2SeqModel, settings: TrainSettings, backend: str = "cpu") -> None:
        self._network, self._settings = model.network, settings
        self._forced = model.forced(settings.dropout, settings.label_smoothing)
        threads = settings.threads if backend == "cpu" else 1
        self.sessions = [Session([self._forced.loss], True, (), backend) for _ in range(threads)]
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None
        options = UpdateOptions(optimizer="adam", max_param_change=0.0, adam_beta2=0.98)
        self.updater = make_updater(options)
        for component in model.network.components.values():
            for name in component.parameter_names:  # those from a file may be read-only
                component.set_tensor(name, np.array(component.tensor(name), np.float32))

    def _share(self, number: int, pairs: list[Pair], weight: float) -> float:
        session, forced = self.sessions[number], self._forced
        seed = (self._settings.seed << 48) + (self.updater.steps << 8) + number
        (losses,) = session.forward(forced.feed(pairs), seed)
        session.backward({forced.loss: -weight})
        return float(np.concatenate(losses).sum(dtype=np.float64))

    def step(self, batch: list[Pair], rate: float, weight: float) -> float:
        """Returns the batch's loss. Each token's loss counts `weight` in the gradient."""
        with self.sessions[0].holding():
            return self._step(batch, rate, weight)

    def _step(self, batch: list[Pair], rate: float, weight: float) -> float:
        count = min(len(self.sessions), len(batch))
        shares = [batch[number::count] for number in range(count)]
        each = self._pool.map if self._pool else map
        loss = sum(each(self._share, range(count), shares, [weight] * count))
        for session in self.sessions:
            session.absorb_stats()
        gradients = self.sessions[0].gradients
        for session in self.sessions[1:count]:
            for key, gradient in session.gradients.items():
                gradients[key] += gradient
        components = self._network.components
        keys = [key for key in self._network.parameters() if components[key[0]].is_trained]
        trained = {key: self.sessions[0].parameter(*key) for key in keys}
        self.updater.step([Group("the model", trained, rate)], gradients)
        for values in trained.values() if self._settings.weight_decay else ():
            values *= 1 - rate * self._settings.weight_decay
        self._network.changed()
        return loss
