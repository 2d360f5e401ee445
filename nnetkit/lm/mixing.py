"""Adds a small language model, as of a few sentences, to a large one."""

from __future__ import annotations

import math

import numpy as np

from nnetkit.base.errors import NnetkitError
from nnetkit.fst.fst import ARC, Fst
from nnetkit.lm.ngrams import MAX_ORDER

_MOST_BACKOFFS = MAX_ORDER + 3


def with_addition(base: Fst, addition: Fst, share: float) -> Fst:
    """Both back off by arcs without an output. Every path of `base` keeps its cost.

    The base's unigrams back off once more, with the probability `share`, to those of the addition.
    Where the addition would back off to its own unigrams, it returns to the base's. So added words
    may stand anywhere in a sentence, and follow one another as the addition prefers.
    """
    offset, unigrams = len(base.states), _unigram_state(base)
    added_unigrams = offset + _unigram_state(addition)
    added = addition.arcs().copy()
    added["target"] += offset
    added["target"][(added["output"] == 0) & (added["target"] == added_unigrams)] = unigrams
    entry = np.array([(0, 0, -math.log(share), added_unigrams)], ARC)
    final_costs = np.concatenate([base.states["final_cost"], addition.states["final_cost"]])
    final_costs[added_unigrams] = np.inf  # it would only be another way to end the base's sentences
    sources = np.concatenate([base.sources(), [unigrams], addition.sources() + offset])
    arcs = np.concatenate([base.arcs(), entry, added])
    return Fst.from_arcs(base.start, final_costs, sources, arcs)


def _unigram_state(model: Fst) -> int:
    """The last final state on the way of backing off. Any beyond it are of earlier additions."""
    arcs = model.arcs()
    may_end = model.states["final_cost"] < np.inf
    backs_off = arcs["output"] == 0
    shorter_history = np.full(len(model.states), -1)
    shorter_history[model.sources()[backs_off]] = arcs["target"][backs_off]
    states = [model.start]
    while shorter_history[states[-1]] >= 0:
        states.append(int(shorter_history[states[-1]]))
        if len(states) > _MOST_BACKOFFS:
            raise NnetkitError("the language model backs off without end")
    return next((state for state in reversed(states) if may_end[state]), states[-1])
