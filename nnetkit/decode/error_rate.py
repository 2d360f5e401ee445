"""Word errors between a reference and a hypothesis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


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
