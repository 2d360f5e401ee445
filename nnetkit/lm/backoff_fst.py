"""G.fst: an n-gram model as an FST whose states are histories of words."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import IntArray
from nnetkit.fst.fst import ARC, Fst
from nnetkit.lm.ngrams import ROOT, NgramModel


def backoff_fst(model: NgramModel, bos: int, eos: int, backoff_label: int = 0) -> Fst:
    """The FST that Kaldi's `arpa2fst --disambig-symbol` makes, up to the numbers of the states.

    `bos` and `eos` are <s> and </s>, which become the start state and the final costs. An arc to
    a shorter history has the input `backoff_label` (Kaldi's #0) and no output. The arcs of each
    state are sorted by their inputs.
    """
    sentence_start = model.unigram(bos, "<s>")
    model.unigram(eos, "</s>")
    is_usable = _can_occur(model, bos, eos)
    suffixes = _longest_suffixes(model)

    # An n-gram is a state if the model says what may follow it.
    is_state = np.zeros(len(model.words), bool)
    is_state[model.parents[is_usable]] = True
    is_state[sentence_start] |= model.order > 1
    state_numbers = is_state.cumsum() - 1

    # An arc into any other n-gram backs off at once, as far as it must to reach a state.
    landing_states = state_numbers.copy()
    landing_costs = np.zeros(len(model.words), np.float32)
    for order in range(1, model.order + 1):
        ngrams = model.of_order(order)
        passed = ngrams.start + np.flatnonzero(~is_state[ngrams])
        landing_states[passed] = landing_states[suffixes[passed]]
        landing_costs[passed] = landing_costs[suffixes[passed]] - model.log_backoffs[passed]

    final_costs = np.full(state_numbers[-1] + 1, np.inf, np.float32)
    ends = np.flatnonzero(is_usable & (model.words == eos))
    final_costs[state_numbers[model.parents[ends]]] = -model.log_probs[ends]

    spoken = np.flatnonzero(is_usable & (model.words != eos) & (model.words != bos))
    words, word_costs = model.words[spoken], landing_costs[spoken] - model.log_probs[spoken]
    word_arcs = _arcs(words, words, word_costs, landing_states[spoken])

    histories = np.flatnonzero(is_state)[1:]  # the root has nothing to back off to
    shorter = suffixes[histories]
    backoff_costs = landing_costs[shorter] - model.log_backoffs[histories]
    backoff_arcs = _arcs(backoff_label, 0, backoff_costs, landing_states[shorter])

    arcs = np.concatenate([word_arcs, backoff_arcs])
    sources = state_numbers[np.concatenate([model.parents[spoken], histories])]
    in_order = (sources << 32 | arcs["input"]).argsort(kind="stable")
    kept = in_order[np.isfinite(arcs["cost"][in_order])]
    start = int(landing_states[sentence_start])
    return Fst.from_arcs(start, final_costs, sources[kept], arcs[kept])


def _arcs(inputs: Any, outputs: Any, costs: Any, targets: IntArray) -> NDArray[Any]:
    arcs = np.empty(len(targets), ARC)
    arcs["input"], arcs["output"], arcs["cost"], arcs["target"] = inputs, outputs, costs, targets
    return arcs


def _can_occur(model: NgramModel, bos: int, eos: int) -> NDArray[np.bool_]:
    """For each n-gram, whether a sentence can hold it. Some toolkits list '<s> <s>' or '</s> a'."""
    can_occur = np.zeros(len(model.words), bool)
    can_occur[model.of_order(1)] = True
    for order in range(2, model.order + 1):
        ngrams = model.of_order(order)
        parents = model.parents[ngrams]
        can_go_on = can_occur[parents] & (model.words[parents] != eos)
        can_occur[ngrams] = can_go_on & (model.words[ngrams] != bos)
    return can_occur


def _longest_suffixes(model: NgramModel) -> IntArray:
    """For each n-gram, the longest shorter one of the model that it ends with."""
    keys = model.parents.astype(np.int64) << 32 | model.words  # these are sorted
    suffixes = np.full(len(keys), ROOT, np.int64)
    for order in range(2, model.order + 1):
        ngrams = model.of_order(order)
        # Try the last word after ever shorter suffixes of the history.
        pending = np.arange(ngrams.start, ngrams.stop)
        histories = suffixes[model.parents[ngrams]]
        while len(pending):
            wanted = histories << 32 | model.words[pending]
            positions = keys[: ngrams.start].searchsorted(wanted)
            is_found = keys[positions] == wanted
            suffixes[pending[is_found]] = positions[is_found]
            goes_on = ~is_found & (histories != ROOT)
            pending, histories = pending[goes_on], suffixes[histories[goes_on]]
    return suffixes
