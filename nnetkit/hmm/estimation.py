"""Transition probabilities and pdf counts, from counts of transition ids."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.hmm.transitions import TransitionModel

_FLOORING_ROUNDS = 3  # flooring spoils the sum and normalizing the floor, so both are repeated


@dataclass
class EstimationOptions:
    transition_floor: float = option(0.01, "The lowest probability of a transition")
    transition_min_count: float = option(5.0, "A state seen less often keeps its probabilities")
    share_for_pdfs: bool = option(False, "States with the same pdf share their probabilities")


def count_transitions(
    model: TransitionModel, ids: IntArray, weights: FloatArray | None = None
) -> FloatArray:
    """A count for each transition id. Element 0 is unused."""
    size = len(model.log_probs)
    outside = ids[(ids < 1) | (ids >= size)]
    if outside.size:
        raise NnetkitError(
            f"transition id {outside[0]} is not from 1 to {size - 1}; is it of another model?"
        )
    return np.bincount(ids, weights, size).astype(np.float64)


def pdf_counts(model: TransitionModel, counts: FloatArray) -> FloatArray:
    return np.bincount(model.pdf_of_transition[1:], counts[1:], model.num_pdfs).astype(np.float64)


def _tied_states(model: TransitionModel, by_pdf: bool) -> list[list[int]]:
    """Groups of rows of `tuples` that get the same probabilities. A later group overrides."""
    if not by_pdf:
        return [[state] for state in range(len(model.tuples))]
    states_of_pdf: dict[int, list[int]] = {}
    for state, pdfs in enumerate(model.tuples[:, 2:].tolist()):
        for pdf in set(pdfs):
            states_of_pdf.setdefault(pdf, []).append(state)
    return [states for _, states in sorted(states_of_pdf.items())]


def estimated_log_probs(
    model: TransitionModel, counts: FloatArray, options: EstimationOptions
) -> FloatArray:
    """The model's `log_probs`, with those of the states that were seen enough estimated anew."""
    if not 0 < options.transition_floor < 1:
        raise UsageError("--transition-floor must lie between 0 and 1")
    log_probs = model.log_probs.copy()
    first_ids = 1 + model.state_of_transition[1:].searchsorted(np.arange(len(model.tuples) + 1))
    for states in _tied_states(model, options.share_for_pdfs):
        spans = [slice(first_ids[state], first_ids[state + 1]) for state in states]
        if len({span.stop - span.start for span in spans}) > 1:
            raise NnetkitError(
                "--share-for-pdfs cannot be used: states with one pdf differ in their transitions"
            )
        probs = np.sum([counts[span] for span in spans], axis=0)
        if len(probs) < 2 or not probs.any() or probs.sum() < options.transition_min_count:
            continue
        for _ in range(_FLOORING_ROUNDS):
            probs = np.maximum(probs / probs.sum(), options.transition_floor)
        for span in spans:
            log_probs[span] = np.log(probs)
    return log_probs
