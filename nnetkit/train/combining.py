"""Picks the best average of the last few models of a training run."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, located
from nnetkit.nnet.arithmetic import add_nnet, scale_nnet
from nnetkit.nnet.network import Nnet
from nnetkit.train.egs.example import Example
from nnetkit.train.evaluation import evaluate, recompute_stats
from nnetkit.train.members import is_batch_norm, members
from nnetkit.train.objectives.chain import ChainObjective
from nnetkit.train.objectives.objective import Objective, Score
from nnetkit.train.runner import Runner, RunOptions


class _Merit(NamedTuple):
    """An average that gives NaN on fewer minibatches wins, whatever its objective on the rest."""

    minus_skipped: int
    objective: float


def add_to_average(average: Nnet, nnet: Nnet, count: int) -> None:
    """Make the average of `count - 1` networks that of `count`."""
    scale_nnet(average, (count - 1) / count)
    with located(f"model {count}"):
        add_nnet(average, 1 / count, nnet)


def combine(
    nnets: Iterable[Nnet],
    objective_for: Callable[[Nnet], Objective],
    minibatches: Sequence[tuple[str, Example]],
    stride: int = 1,
    batch_norm_test_mode: bool = False,
    dropout_test_mode: bool = True,
    options: RunOptions | None = None,
) -> Nnet:
    """The networks come newest first. The average is scored after every `stride` of them."""
    rest, options = iter(nnets), options or RunOptions()
    average = copy.deepcopy(next(rest))
    runner, objective = Runner(average, options), objective_for(average)

    def merit(count: int) -> _Merit:
        totals = evaluate(runner, objective, minibatches, batch_norm_test_mode, dropout_test_mode)
        score = sum(totals.scores.values(), Score())
        value = (score.total + score.penalty) / score.weight if score.weight else -math.inf
        log.info(f"Combining last {count} models, objective function is {value:g}")
        return _Merit(-len(totals.skipped), value)

    best, best_count, count = copy.deepcopy(average), 1, 1
    first_merit = best_merit = merit(1)
    following = next(rest, None)
    while following:
        count += 1
        add_to_average(average, following, count)
        following = next(rest, None)
        is_scored = (count - 1) % stride == 0 or not following
        if is_scored and (found := merit(count)) > best_merit:
            best, best_count, best_merit = copy.deepcopy(average), count, found
    if best_merit.objective == -math.inf:
        raise NnetkitError("no average of the models has a finite objective on these examples")
    log.info(
        f"Combining {best_count} nnets, objective function changed from {first_merit.objective:g} "
        f"to {best_merit.objective:g}"
    )
    if any(map(is_batch_norm, members(best).values())):
        objective = objective_for(best)
        if isinstance(objective, ChainObjective):
            objective = objective.with_xent_branch()
        recompute_stats(Runner(best, options), objective, minibatches)
    return best
