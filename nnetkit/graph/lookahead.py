"""Adds words to the HCL of a lookahead graph. All that it had stays as it is.

The new words are a small graph of their own. It is entered from the HCL's final states, as those
are where a word is complete, and it leads back to such a state. With a left-biphone or monophone
tree each phone then has its true context. To a tree that looks to the right, an utterance seems to
end before a new word and after it, and the next word starts like an utterance.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.fst.fst import ARC, Fst, ReachSets
from nnetkit.graph.arcs import FstBuilder
from nnetkit.graph.context import with_hmms
from nnetkit.graph.hmms import HmmSet
from nnetkit.graph.lexicon import Pronunciations
from nnetkit.graph.lexicon_fst import Pause
from nnetkit.graph.recovery import last_phones, transition_ids

_Intervals = tuple[tuple[int, int], ...]  # of labels: the first, and the one after the last


def with_new_words(
    hcl: Fst, hmms: HmmSet, words: Mapping[int, Pronunciations], pause: Pause
) -> Fst:
    """`words` are by their labels. One that the HCL has already gains these pronunciations."""
    old_costs, offset = hcl.states["final_cost"], len(hcl.states)
    old_ends, old_phones = np.flatnonzero(old_costs < np.inf), last_phones(hcl, hmms.model)
    lefts, start_of_end = np.unique(old_phones[old_ends], return_inverse=True)
    new = with_hmms(hmms, _prefix_tree(words, pause), lefts.tolist())

    # Determinization has moved costs along the HCL's paths. A final cost is what is still owed in
    # that state, so it is paid on the way out and taken off on the way back.
    entries = np.zeros(len(old_ends), ARC)
    entries["cost"], entries["target"] = old_costs[old_ends], offset + start_of_end
    new_ends = np.flatnonzero(new.states["final_cost"] < np.inf)
    word_start_after = _word_starts(hcl, hmms, old_phones)
    exits = np.zeros(len(new_ends), ARC)
    exits["cost"], exits["target"] = new.states["final_cost"][new_ends], hcl.start
    for arc, phone in enumerate(last_phones(new, hmms.model)[new_ends].tolist()):
        if phone in word_start_after:
            exits["target"][arc] = word_start_after[phone]
            exits["cost"][arc] -= old_costs[word_start_after[phone]]

    # Lookahead needs each state's arcs in the order of their outputs.
    order = new.arcs()["output"].argsort(kind="stable")
    new_arcs = new.arcs()[order]
    new_arcs["target"] += offset
    sources = [old_ends, offset + new_ends, hcl.sources(), offset + new.sources()[order]]
    graph = Fst.from_arcs(
        hcl.start,
        np.append(old_costs, np.full(len(new.states), np.inf, np.float32)),
        np.concatenate(sources),
        np.concatenate([entries, exits, hcl.arcs(), new_arcs]),
    )
    return replace(graph, reach=_extended(hcl.reach, new, sorted(words)) if hcl.reach else None)


def _prefix_tree(words: Mapping[int, Pronunciations], pause: Pause) -> Fst:
    """From phones to words. A word's label comes after its phones, and then perhaps a pause."""
    builder = FstBuilder()
    after_word, end = builder.new_state(), builder.new_state()
    for pauses, cost in pause.ways():
        builder.add_arc(after_word, end, pause.phone if pauses else 0, 0, cost)
    children: dict[tuple[int, int], int] = {}
    for word, pronunciations in words.items():
        for phones, cost in pronunciations.items():
            state = 0
            for phone in phones:
                if (state, phone) not in children:
                    children[state, phone] = builder.new_state()
                    builder.add_arc(state, children[state, phone], phone, 0)
                state = children[state, phone]
            builder.add_arc(state, after_word, 0, word, cost)
    return builder.finish([end])


def _word_starts(hcl: Fst, hmms: HmmSet, phones: IntArray) -> dict[int, int]:
    """By the last phone of a word, a final state from which the next word starts.

    A state with that phone's self-loop does not serve, as the loop may be for another context.
    Kaldi's graphs have a state without it, after the arc for G's backing off.
    """
    if hmms.center < hmms.width - 1:
        return {}
    serves = (hcl.states["final_cost"] < np.inf) & (hcl.states["num_arcs"] > 0)
    ids = transition_ids(hcl, hmms.model)
    serves[hcl.arcs()["target"][(ids > 0) & hmms.model.is_self_loop[ids]]] = False
    states = np.flatnonzero(serves)
    return dict(zip(phones[states].tolist(), states.tolist()))


def _extended(old: ReachSets, new: Fst, words: list[int]) -> ReachSets:
    """The old states that can reach an end gain the new words, and the new states get sets."""
    sets: dict[_Intervals, int] = {}  # those that are made here, which come after the old ones
    num_old = len(old.set_starts) - 1

    def number_of(intervals: Sequence[Sequence[int]]) -> int:
        return sets.setdefault(_merged(intervals), num_old + len(sets))

    begins, ends = old.intervals.T
    has_end = np.flatnonzero((begins <= old.final_label) & (old.final_label < ends))
    renumbered = np.arange(num_old, dtype=np.int32)
    all_new = _merged([(word, word + 1) for word in words])
    for number in old.set_starts.searchsorted(has_end, "right") - 1:
        intervals = old.intervals[old.set_starts[number] : old.set_starts[number + 1]].tolist()
        renumbered[number] = number_of([*intervals, *all_new])

    anything = [(1, max(int(ends.max()), words[-1] + 1))]  # may follow a word
    of_new_states = [
        number_of([(word, word + 1) for word in ahead] or anything) for ahead in _words_ahead(new)
    ]
    sizes = np.cumsum([len(intervals) for intervals in sets])
    return ReachSets(
        np.append(renumbered[old.set_of_state], np.array(of_new_states, np.int32)),
        np.append(old.set_starts, old.set_starts[-1] + sizes),
        np.concatenate([old.intervals, *(np.array(each, np.int32) for each in sets)]),
        old.final_label,
    )


def _words_ahead(graph: Fst) -> list[set[int]]:
    """For each state, the outputs that can come next."""
    before: list[list[int]] = [[] for _ in graph.states]
    pending = []
    for source, (_, word, _, target) in zip(graph.sources().tolist(), graph.arcs().tolist()):
        if word:
            pending.append((source, word))
        else:
            before[target].append(source)
    ahead: list[set[int]] = [set() for _ in before]
    while pending:
        state, word = pending.pop()
        if word not in ahead[state]:
            ahead[state].add(word)
            pending += [(earlier, word) for earlier in before[state]]
    return ahead


def _merged(intervals: Sequence[Sequence[int]]) -> _Intervals:
    """In order, with those that touch or overlap as one."""
    merged: list[tuple[int, int]] = []
    for begin, end in sorted(map(tuple, intervals)):
        if merged and begin <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((begin, end))
    return tuple(merged)
