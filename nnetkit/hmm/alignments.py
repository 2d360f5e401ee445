"""Alignments, which have a transition id for each frame."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import NnetkitError
from nnetkit.hmm.transitions import TransitionModel


class Phones(NamedTuple):
    phones: IntArray
    lengths: IntArray  # in frames


def check_alignment(model: TransitionModel, alignment: IntArray) -> None:
    highest = len(model.log_probs) - 1
    unknown = alignment[(alignment < 1) | (alignment > highest)]
    if unknown.size:
        raise NnetkitError(
            f"the alignment has transition id {unknown[0]}, but those of the model go from 1 to "
            f"{highest}; was it made with this model?"
        )


def split_into_phones(model: TransitionModel, alignment: IntArray) -> Phones:
    """The last phone need not be complete."""
    check_alignment(model, alignment)
    phones, loops = model.phone_of_transition[alignment], model.is_self_loop[alignment]
    # Most graphs are reordered: a state's self-loops come after the transition out of it.
    # Then a self-loop never enters a state, and never starts a phone.
    enters_state = np.diff(model.state_of_transition[alignment], prepend=-1) != 0
    is_reordered = not (loops & enters_state).any()
    steps = np.flatnonzero(~loops) if is_reordered else np.arange(len(alignment))

    starts_phone = np.diff(phones, prepend=-1) != 0
    starts_phone[steps[1:]] |= model.ends_phone[alignment[steps[:-1]]]
    starts = np.flatnonzero(starts_phone)
    return Phones(phones[starts], np.diff(starts, append=len(alignment)))
