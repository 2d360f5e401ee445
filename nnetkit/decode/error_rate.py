"""Word errors between a reference and a hypothesis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnetkit.base.errors import NnetkitError

MAX_WORD_PAIRS = 2**30
_PAIR, _DELETE, _INSERT = range(3)


class WordErrors(NamedTuple):
    insertions: int
    deletions: int
    substitutions: int


def word_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> WordErrors:
    """The fewest edits. Ties go to an insertion and then a deletion, which gives Kaldi's split."""
    if reference == hypothesis:
        return WordErrors(0, 0, 0)
    numbers = {word: number for number, word in enumerate(reference)}
    wanted = np.array([numbers[word] for word in reference])
    # For each prefix of the reference: the cheapest alignment so far, and its insertions.
    lengths = np.arange(len(reference) + 1)
    costs, insertions = lengths, np.zeros_like(lengths)
    for word in hypothesis:
        inserting = costs + 1
        pairing = np.concatenate([inserting[:1], costs[:-1] + (wanted != numbers.get(word, -1))])
        costs = np.minimum.accumulate(np.minimum(inserting, pairing) - lengths) + lengths
        inserts = costs == inserting
        deletes = ~inserts
        deletes[1:] &= costs[1:] == costs[:-1] + 1
        insertions = np.where(inserts, insertions + 1, insertions[lengths - 1])
        insertions = insertions[np.maximum.accumulate(np.where(deletes, 0, lengths))]
    inserted = int(insertions[-1])
    deleted = inserted + len(reference) - len(hypothesis)
    return WordErrors(inserted, deleted, int(costs[-1]) - inserted - deleted)


def align_words(
    reference: Sequence[str], hypothesis: Sequence[str]
) -> list[tuple[str | None, str | None]]:
    """Pairs of words with the fewest edits; None stands opposite a word that has no partner.

    From the end backwards, ties go to a pair and then to a deletion, as in Kaldi.
    """
    if len(reference) * len(hypothesis) > MAX_WORD_PAIRS:
        raise NnetkitError(
            f"cannot align {len(reference)} words with {len(hypothesis)}; the limit for their "
            f"product is {MAX_WORD_PAIRS}"
        )
    numbers = {word: number for number, word in enumerate(hypothesis)}
    found = np.array([numbers[word] for word in hypothesis])
    # For each prefix of both: the last move of their cheapest alignment.
    moves = np.full((len(reference) + 1, len(hypothesis) + 1), _INSERT, np.int8)
    costs = lengths = np.arange(len(hypothesis) + 1)
    for row, word in zip(moves[1:], reference):
        deleting = costs + 1
        pairing = np.append(deleting[0] + 1, costs[:-1] + (found != numbers.get(word, -1)))
        costs = np.minimum.accumulate(np.minimum(deleting, pairing) - lengths) + lengths
        row[costs == deleting] = _DELETE
        row[costs == pairing] = _PAIR

    wanted, given, pairs = list(reference), list(hypothesis), []
    while wanted or given:
        move = moves[len(wanted), len(given)]
        pairs.append(
            (None if move == _INSERT else wanted.pop(), None if move == _DELETE else given.pop())
        )
    return pairs[::-1]
