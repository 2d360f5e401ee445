"""Scores a network on minibatches without changing its parameters."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from nnetkit.backends.interface import working
from nnetkit.base import log
from nnetkit.base.errors import located, quoted
from nnetkit.train.egs.example import Example
from nnetkit.train.members import in_test_mode
from nnetkit.train.objectives.objective import Objective, Score
from nnetkit.train.runner import Runner, in_row_order
from nnetkit.train.updates.natural_gradient import NotFinite

Minibatches = Iterable[tuple[str, Example]]


@dataclass
class Totals:
    """Scores by output, and the names of the minibatches that are not in them."""

    scores: dict[str, Score] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)

    def add(self, scores: dict[str, Score]) -> None:
        for name, score in scores.items():
            self.scores[name] = self.scores.get(name, Score()) + score

    def skip(self, name: str, reason: NotFinite) -> None:
        self.skipped.append(name)
        log.warn(f"skipping minibatch {quoted(name, 200)}: NaN or infinity in {reason}")


def evaluate(
    runner: Runner,
    objective: Objective,
    minibatches: Minibatches,
    batch_norm_test_mode: bool = True,
    dropout_test_mode: bool = True,
    store_stats: bool = False,
) -> Totals:
    totals = Totals()
    runner.backend.refresh()
    with (
        working(runner.backend),
        in_test_mode(runner.nnet, batch_norm_test_mode, dropout_test_mode),
    ):
        for number, (name, example) in enumerate(minibatches):
            with located(f"minibatch {quoted(name, 200)}"), np.errstate(all="ignore"):
                minibatch = in_row_order(example)
                loaded = runner.load(minibatch, objective, False, store_stats)
                try:
                    scores, statistics = runner.forward(loaded, minibatch, objective, number)
                except NotFinite as reason:
                    totals.skip(name, reason)
                    continue
            runner.absorb(statistics)
            totals.add(scores)
    return totals


def recompute_stats(runner: Runner, objective: Objective, minibatches: Minibatches) -> Totals:
    """Replace the stored statistics, as batch norm needs after models are averaged."""
    for component in runner.nnet.components:
        component.zero_stats()
    return evaluate(runner, objective, minibatches, False, False, store_stats=True)
