"""Reads back from an HCL, such as HCLr.fst, what a deployed folder lacks: tree and lexicon.

An HCL's inputs are transition ids, and above those, disambiguation symbols. Its outputs are words.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.fst.fst import Fst
from nnetkit.graph.phones import PhoneSet
from nnetkit.hmm.transitions import TransitionModel

_UNKNOWN = -1
_OTHER_FORM = 0.15  # how much less a phone at another position in the word tells
_SAME_BASE = 0.2  # how much more the phone before tells if only its position differs
_MOST_PATHS = 1_000_000  # that are followed for one word


def transition_ids(graph: Fst, model: TransitionModel) -> IntArray:
    """That of each arc, or 0 if it takes no frame."""
    inputs = graph.arcs()["input"]
    return np.where(inputs < len(model.log_probs), inputs, 0)


def last_phones(graph: Fst, model: TransitionModel) -> IntArray:
    """For each state, the phone that was spoken last on a way there. It is 0 at the start."""
    ids, sources, targets = transition_ids(graph, model), graph.sources(), graph.arcs()["target"]
    phones = np.full(len(graph.states), _UNKNOWN, np.int32)
    is_silent = ids == 0
    phones[targets[~is_silent]] = model.phone_of_transition[ids[~is_silent]]
    phones[graph.start] = 0
    sources, targets = sources[is_silent], targets[is_silent]
    while (tells := (phones[targets] == _UNKNOWN) & (phones[sources] != _UNKNOWN)).any():
        phones[targets[tells]] = phones[sources[tells]]
    return phones.clip(min=0)


class RecoveredTree:
    """The left-biphone tree of a chain model, from the pairs of phones that an HCL has.

    A pair that no word has is guessed, and noted in `guessed`. It gets the pdfs that the phone has
    after the most similar phone: the one that most often has the same effect on what follows.
    """

    width, center = 2, 1

    def __init__(self, hcl: Fst, model: TransitionModel, phones: PhoneSet) -> None:
        if any(len(entry) != 2 for entry in model.topology.entries):
            raise NnetkitError("its phones have more than one HMM state")
        self._model, self._phones = model, phones
        self.guessed: dict[tuple[int, int], int] = {}

        ids = transition_ids(hcl, model)
        starts_phone = (ids > 0) & ~model.is_self_loop[ids]
        lefts, ids = last_phones(hcl, model)[hcl.sources()[starts_phone]], ids[starts_phone]
        biphones, states = (lefts, model.phone_of_transition[ids]), model.state_of_transition[ids]
        size = max(phones.names) + 1
        self._states = np.full((size, size), _UNKNOWN)  # the transition state of each biphone
        self._states[biphones] = states
        if (self._states[biphones] != states).any():
            raise NnetkitError("its pdfs depend on more than the phone before")

    def pdf(self, window: Sequence[int], pdf_class: int) -> int:
        left, phone = window
        state = self._states[left, phone]
        if state == _UNKNOWN:
            state = self._guess(left, phone)
        topology = self._model.topology
        hmm_state = topology.entries[topology.entry_of_phone[phone]][0]
        forward, self_loop = self._model.tuples[state, 2:].tolist()
        return int(forward if pdf_class == hmm_state.forward_pdf_class else self_loop)

    def _guess(self, left: int, phone: int) -> int:
        tuples = self._model.tuples
        own_states = {tuple(tuples[n, 2:]): int(n) for n in np.flatnonzero(tuples[:, 0] == phone)}
        if len(own_states) == 1:  # context does not count
            return next(iter(own_states.values()))
        if (left, phone) not in self.guessed:
            is_seen = (self._states[left] != _UNKNOWN).any()
            likeness = self._likeness([left] if is_seen else self._phones.forms_of(left))
            likeness[self._phones.forms_of(left)] += _SAME_BASE
            candidates = [
                (likeness[other] - _OTHER_FORM * (form != phone), own_states[pdfs])
                for form in self._phones.forms_of(phone)
                for other, state in enumerate(self._states[:, form])
                if state != _UNKNOWN and (pdfs := tuple(tuples[state, 2:])) in own_states
            ]
            if not candidates:
                raise NnetkitError(
                    f"no word of the model has the phone {quoted(self._phones.names[phone])}, so "
                    "only the model's tree can tell its pdfs (--tree names one)"
                )
            self.guessed[left, phone] = max(candidates)[1]
        return self.guessed[left, phone]

    def _likeness(self, lefts: list[int]) -> FloatArray:
        """For each phone, how often it gives the next phone the pdfs that these give it."""
        own, others = self._states[lefts, None], self._states
        in_both = (own != _UNKNOWN) & (others != _UNKNOWN)
        agreeing, compared = (in_both & (own == others)).sum((0, 2)), in_both.sum((0, 2))
        likeness: FloatArray = (agreeing + 1) / (compared + 2)
        likeness[lefts] = 1
        return likeness


def pronunciations_in(
    hcl: Fst, model: TransitionModel, word: int, pause: int
) -> list[tuple[int, ...]]:
    """The phones of each path that has this word alone, without the pauses around it."""
    arcs, states, num_ids = hcl.arcs(), hcl.states, len(model.log_probs)
    start: tuple[int, bool, tuple[int, ...]] = (hcl.start, False, ())
    pending, seen, found = [start], {start}, set()
    while pending:
        state, has_word, phones = pending.pop()
        final_cost, first_arc, num_arcs, *_ = states[state].tolist()
        if has_word and final_cost < np.inf:
            found.add(phones)
            continue
        for label, output, _, target in arcs[first_arc : first_arc + num_arcs].tolist():
            if output and (has_word or output != word):
                continue
            if not (output or _may_reach(hcl, target, None if has_word else word)):
                continue
            ends_phone = 0 < label < num_ids and model.ends_phone[label]
            phone = int(model.phone_of_transition[label]) if ends_phone else pause
            spoken = (*phones, phone) if ends_phone and (phones or phone != pause) else phones
            if (following := (target, has_word or bool(output), spoken)) not in seen:
                seen.add(following)
                pending.append(following)
        if len(seen) > _MOST_PATHS:
            raise NnetkitError("the graph has too many paths to read a pronunciation from")
    return sorted({_without_last(phones, pause) or (pause,) for phones in found})


def _may_reach(hcl: Fst, state: int, word: int | None) -> bool:
    """Whether that word, or for None the end, can come next."""
    if not (reach := hcl.reach):
        return True
    number, label = reach.set_of_state[state], reach.final_label if word is None else word
    edges = reach.intervals[reach.set_starts[number] : reach.set_starts[number + 1]].ravel()
    return bisect_right(edges, label) % 2 == 1  # past a beginning, and not past its end


def _without_last(phones: tuple[int, ...], pause: int) -> tuple[int, ...]:
    return phones[:-1] if phones[-1:] == (pause,) else phones
