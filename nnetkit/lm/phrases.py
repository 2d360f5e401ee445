"""A language model from a list of phrases, with the probabilities that Vosk gives one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from nnetkit.fst.fst import ARC, Fst

_BACKOFF_SHARE = 0.5  # the probability of leaving the phrases after any word
_EDGE = 0  # stands before and after each phrase


def phrase_fst(phrases: Iterable[Sequence[int]]) -> Fst:
    """A bigram model: it prefers the phrases, and takes their words in any order at a higher cost.

    Words are numbers above 0. State 0 is the start, and holds the unigrams. Each word has a state,
    which holds the words that follow it in some phrase and an epsilon arc back to state 0.
    """
    text = np.array([_EDGE, *(word for phrase in phrases for word in (*phrase, _EDGE))])
    word_of_state, states = np.unique(text, return_inverse=True)
    before, after = states[:-1], states[1:]

    # Every word counts once as a unigram, and again after the word before it if there is one.
    bigrams = np.column_stack([before, after])[before != 0]
    unigrams = np.column_stack([np.zeros_like(after), after])
    pairs, counts = np.unique(np.concatenate([unigrams, bigrams]), axis=0, return_counts=True)
    sources, targets = pairs.T
    costs = -np.log((1 - _BACKOFF_SHARE) * counts / np.bincount(sources, counts)[sources])

    ends = targets == 0
    final_costs = np.full(len(word_of_state), np.inf)
    final_costs[sources[ends]] = costs[ends]

    word_arcs = np.zeros(np.count_nonzero(~ends), ARC)
    word_arcs["input"] = word_arcs["output"] = word_of_state[targets[~ends]]
    word_arcs["cost"], word_arcs["target"] = costs[~ends], targets[~ends]
    backoff_arcs = np.zeros(len(word_of_state) - 1, ARC)
    backoff_arcs["cost"] = -np.log(_BACKOFF_SHARE)
    all_sources = np.concatenate([np.arange(1, len(word_of_state)), sources[~ends]])
    return Fst.from_arcs(0, final_costs, all_sources, np.concatenate([backoff_arcs, word_arcs]))
