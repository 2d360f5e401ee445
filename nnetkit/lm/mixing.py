"""Adds a small language model, as of a few sentences, to a large one."""

from __future__ import annotations

import math

import numpy as np

from nnetkit.base.errors import NnetkitError
from nnetkit.fst.fst import ARC, Fst
from nnetkit.lm.ngrams import MAX_ORDER


def with_addition(base: Fst, addition: Fst, share: float) -> Fst:
    """Both are acceptors that back off by epsilons. Every path of `base` keeps its cost.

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
    """Where backing off ends."""
    arcs = model.arcs()
    backs_off = arcs["output"] == 0
    shorter_history = np.full(len(model.states), -1)
    shorter_history[model.sources()[backs_off]] = arcs["target"][backs_off]
    state = model.start
    for _ in range(MAX_ORDER + 1):
        if shorter_history[state] < 0:
            return state
        state = int(shorter_history[state])
    raise NnetkitError("the language model backs off without end")
