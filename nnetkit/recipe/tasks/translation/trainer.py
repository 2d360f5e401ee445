"""One step of Adam on one batch."""

from __future__ import annotations

import numpy as np

from nnetkit.base.threads import share_out
from nnetkit.recipe.tasks.translation.settings import TranslationTraining
from nnetkit.seq2seq import Session
from nnetkit.seq2seq.models.model import Pair, Seq2SeqModel
from nnetkit.train.updates.updaters import Group, UpdateOptions, make_updater


class TranslationTrainer:
    """A batch is cut into `settings.threads` shares, each with a session of its own."""

    def __init__(
        self, model: Seq2SeqModel, settings: TranslationTraining, backend: str = "cpu"
    ) -> None:
        self._network, self._settings = model.network, settings
        self._forced = model.forced(settings.dropout, settings.label_smoothing)
        threads = settings.threads if backend == "cpu" else 1
        self.sessions = [Session([self._forced.loss], True, (), backend) for _ in range(threads)]
        options = UpdateOptions(optimizer="adam", max_param_change=0.0, adam_beta2=0.98)
        self.updater = make_updater(options)
        for component in model.network.components.values():
            for name in component.parameter_names:  # those from a file may be read-only
                component.set_tensor(name, np.array(component.tensor(name), np.float32))

    def _backpropagate(self, number: int, pairs: list[Pair], weight: float) -> float:
        """Returns the loss of one share, and leaves its gradients in its session."""
        session, forced = self.sessions[number], self._forced
        # Each run, step and share has dropout masks of its own.
        seed = (self._settings.seed << 48) + (self.updater.steps << 8) + number
        (losses,) = session.forward(forced.feed(pairs), seed)
        session.backward({forced.loss: -weight})
        return float(np.concatenate(losses).sum(dtype=np.float64))

    def step(self, batch: list[Pair], rate: float, weight: float) -> float:
        """Returns the batch's loss. Each token's loss counts `weight` in the gradient."""
        with self.sessions[0].holding():
            count = min(len(self.sessions), len(batch))
            losses = share_out(
                lambda number: self._backpropagate(number, batch[number::count], weight),
                range(count),
            )
            for session in self.sessions:
                session.absorb_stats()
            self._update(self.sessions[:count], rate)
        return sum(losses)

    def _update(self, sessions: list[Session], rate: float) -> None:
        first, *others = sessions
        gradients = first.gradients
        for session in others:
            for key, gradient in session.gradients.items():
                gradients[key] += gradient
        trained = {
            (layer, tensor): first.parameter(layer, tensor)
            for layer, tensor in self._network.parameters()
            if self._network.components[layer].is_trained
        }
        self.updater.step([Group("the model", trained, rate)], gradients)
        if self._settings.weight_decay:
            for values in trained.values():
                values *= 1 - rate * self._settings.weight_decay
        self._network.changed()
