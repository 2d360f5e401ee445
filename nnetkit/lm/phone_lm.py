"""The phone language model of a chain denominator, as Kaldi's chain-est-phone-lm estimates it.

It is not smoothed and has no back-off arcs, which keeps the denominator small. To bound its size,
the histories that tell least are given up: their counts join those of the history that lacks
their oldest phone.
"""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.fst.acceptor import Acceptor

_History = tuple[int, ...]

_EDGE = 0  # stands before a sequence's first phone and after its last
_ROUNDS = 4  # of giving up histories; each starts by ranking them anew
_STALE = 0.001  # a history is ranked again if its loss has changed by more than this share
_NEXT_TO_NOTHING = 1e-15


@dataclass
class PhoneLmOptions:
    ngram_order: int = option(4, "The length of the longest n-grams")
    num_extra_lm_states: int = option(1000, "How many histories to keep beside the unpruned ones")
    no_prune_ngram_order: int = option(3, "N-grams up to this length are all kept")

    def check(self) -> None:
        if self.ngram_order < 2:
            raise UsageError("--ngram-order must be at least 2")
        if not 1 <= self.no_prune_ngram_order <= self.ngram_order:
            raise UsageError("--no-prune-ngram-order must be from 1 to --ngram-order")


def estimate_phone_lm(sequences: Iterable[Sequence[int]], options: PhoneLmOptions) -> Acceptor:
    """A deterministic acceptor of phones, which are numbered from 1."""
    options.check()
    histories = _Histories(_count_ngrams(sequences, options.ngram_order), options)
    histories.prune()
    return _as_acceptor({history: seen for history, seen in histories.counts.items() if seen})


def _count_ngrams(sequences: Iterable[Sequence[int]], order: int) -> Counter[_History]:
    """Those at the start of a sequence are shorter."""
    ngrams: Counter[_History] = Counter()
    for sequence in sequences:
        phones = (_EDGE, *map(int, sequence), _EDGE)
        if min(phones[1:-1], default=1) < 1:
            raise NnetkitError(f"phones are numbered from 1, but there is a {min(phones[1:-1])}")
        ngrams.update(phones[max(0, end - order) : end] for end in range(2, len(phones) + 1))
    if not ngrams:
        raise NnetkitError("there are no phone sequences to estimate a language model from")
    return ngrams


class _Histories:
    """The counts of the phones after each history. A history without counts is not in use."""

    def __init__(self, ngrams: Counter[_History], options: PhoneLmOptions) -> None:
        self._options = options
        self.counts: dict[_History, Counter[int]] = {}
        # A history's counts together with those of all the longer ones that end in it.
        self._total: Counter[_History] = Counter()
        for ngram, count in ngrams.items():
            history = ngram[:-1]
            for dropped in range(1 + max(0, len(history) + 1 - options.no_prune_ngram_order)):
                self.counts.setdefault(history[dropped:], Counter())
                self._total[history[dropped:]] += count
            self.counts[history][ngram[-1]] += count
        self._rank = {history: -number for number, history in enumerate(self.counts)}  # for ties

    def prune(self) -> None:
        basic_length = self._options.no_prune_ngram_order - 1
        basic = sum(len(history) == basic_length for history in self.counts)
        in_use = at_first = sum(map(bool, self.counts.values()))
        excess = at_first - basic - self._options.num_extra_lm_states
        for round_number in range(1, _ROUNDS + 1):
            queue = [self._ranked(history) for history in self.counts if self._may_go(history)]
            heapq.heapify(queue)
            while queue and in_use > at_first - excess * round_number // _ROUNDS:
                loss, _, history = heapq.heappop(queue)
                current = self._ranked(history)
                if abs(current[0] - loss) > _STALE * (current[0] + loss):
                    heapq.heappush(queue, current)
                    continue
                shorter = history[1:]
                in_use -= bool(self.counts[shorter])
                self.counts[shorter].update(self.counts[history])
                self.counts[history].clear()
                self._total[history] = 0
                if self._may_go(shorter):
                    heapq.heappush(queue, self._ranked(shorter))

    def _may_go(self, history: _History) -> bool:
        """Not while a longer history ends in it, or is reached from it and needs all its phones."""
        counts = self.counts[history]
        return (
            len(history) >= self._options.no_prune_ngram_order
            and 0 < counts.total() == self._total[history]
            and not any(self._total[(*history, phone)] for phone in counts if phone != _EDGE)
        )

    def _ranked(self, history: _History) -> tuple[float, int, _History]:
        """First comes the log likelihood that the data would lose without this history."""
        own, shorter = self.counts[history], self.counts[history[1:]]
        if shorter:
            gain = _log_likelihood(own + shorter) - _log_likelihood(own) - _log_likelihood(shorter)
            loss = max(0.0, -float(gain))
        else:
            loss = _NEXT_TO_NOTHING * own.total()  # nothing is lost, and the rarest goes first
        return loss, self._rank[history], history


def _log_likelihood(counts: Counter[int]) -> np.float32:
    """In single precision, so that near ties are decided as in Kaldi."""
    total = counts.total()
    return np.float32(sum(count * math.log(count / total) for count in counts.values()))


def _as_acceptor(counts: dict[_History, Counter[int]]) -> Acceptor:
    states = {history: state for state, history in enumerate(counts)}

    def state_after(phones: _History) -> int:
        """That of the longest history that they end in."""
        return next(states[phones[at:]] for at in range(len(phones) + 1) if phones[at:] in states)

    final_costs, arcs = np.full(len(states), np.inf), []
    for history, state in states.items():
        total = counts[history].total()
        for phone, count in sorted(counts[history].items()):
            cost = math.log(total / count)
            if phone == _EDGE:
                final_costs[state] = cost
            else:
                arcs.append((state, state_after((*history, phone)), phone, cost))
    return Acceptor.from_arcs(state_after((_EDGE,)), final_costs, *np.reshape(arcs, (-1, 4)).T)
