"""What follows from an acceptor's costs when they are taken as probabilities."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.fst.acceptor import Acceptor

_MIXING_STEPS = 100
_MAX_PUSHING_STEPS = 1000
_PUSHED_EVENLY = 1 + 1e-5  # the ratio of the highest to the lowest sum of a state
_DAMPING = 0.1  # without it, the power method goes round in circles on a periodic graph


def mean_occupancy(graph: Acceptor) -> FloatArray:
    """How often each state is visited in the first steps of a random walk from the start."""
    states = graph.num_states
    occupancy, mean = np.zeros(states), np.zeros(states)
    occupancy[graph.start] = 1
    with np.errstate(all="ignore"):
        weights = np.exp(-graph.costs.astype(np.float64))
        leaving = np.bincount(graph.sources, weights, states) + np.exp(-graph.final_costs)
        weights /= leaving[graph.sources]
        for _ in range(_MIXING_STEPS):
            mean += occupancy / _MIXING_STEPS
            occupancy = np.bincount(
                graph.targets, occupancy[graph.sources] * weights, states
            ).astype(float)
            occupancy /= occupancy.sum()
    if not np.isfinite(mean).all():
        raise NnetkitError("this is no denominator graph: its paths do not go on for ever")
    return mean.astype(np.float32)


def pushed_evenly(graph: Acceptor) -> Acceptor:
    """Costs move along the paths until the probabilities out of every state have the same sum.

    Each whole path keeps its cost. This is Kaldi's fstpushspecial: ending counts as an arc back
    to the start, and the power method finds the top eigenvector of the matrix of arcs. Every
    state must lie on a path.
    """
    arc_weights = np.exp(-graph.costs.astype(np.float64))
    final_weights = np.exp(-graph.final_costs.astype(np.float64))
    ahead = np.ones(graph.num_states)
    for _ in range(_MAX_PUSHING_STEPS):
        by_arcs = np.bincount(graph.sources, arc_weights * ahead[graph.targets], graph.num_states)
        following = by_arcs + final_weights * ahead[graph.start]
        sums = following / ahead
        if sums.max() <= _PUSHED_EVENLY * sums.min():
            break
        ahead = following + _DAMPING * ahead
        ahead /= ahead.max()
    cost_ahead = -np.log(ahead)
    costs = graph.costs + cost_ahead[graph.targets] - cost_ahead[graph.sources]
    final_costs = graph.final_costs + cost_ahead[graph.start] - cost_ahead
    return graph._replace(
        final_costs=final_costs.astype(np.float32), costs=costs.astype(np.float32), properties=None
    )
