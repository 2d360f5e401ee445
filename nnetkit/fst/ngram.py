"""OpenFst's `ngram` type: a back-off language model whose arcs' targets are not stored.

A state is a history of words. The states form a tree in breadth-first order, with the empty
history at the root. A child has one older word than its parent, and backs off to it.
"""

from __future__ import annotations

import struct

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.mapping import release_pages
from nnetkit.fst import _scan
from nnetkit.fst.fst import ARC, STATE, Fst
from nnetkit.io.tokens import Reader

_WHAT = "the n-gram FST"
_START = 1  # the history of the sentence start is the root's first child


def read_ngram(reader: Reader) -> Fst:
    """What follows the header, with every arc written out."""
    num_states, num_futures, num_finals = struct.unpack("<3Q", reader.take(24, _WHAT))
    if num_states <= _START or num_states + num_futures >= 2**31 or num_finals > num_states:
        raise reader.error(f"{_WHAT} is damaged: it claims {num_states} states")
    # The tree starts with a made-up parent of the root, which has one child.
    child_starts = _read_unary_counts(reader, num_states + 1, num_states)
    future_starts = _read_unary_counts(reader, num_states + 1, num_futures)
    is_final = _read_bits(reader, num_states)
    is_tree = child_starts[0] == 1 and (child_starts[:-1] > np.arange(num_states)).all()
    if not is_tree or future_starts[0] or is_final.sum() != num_finals:
        raise reader.error(f"{_WHAT} is damaged: its states do not form a tree")
    context_words = np.array(reader.array(np.int32, num_states + 1, _WHAT))
    future_words = np.array(reader.array(np.int32, num_futures, _WHAT))
    backoff_costs = np.array(reader.array(np.float32, num_states + 1, _WHAT))
    final_costs = reader.array(np.float32, num_finals, _WHAT)
    stored_costs = reader.array(np.float32, num_futures + 1, _WHAT)

    states = np.zeros(num_states, STATE)
    states["final_cost"] = np.inf
    states["final_cost"][is_final] = final_costs
    states["input_epsilons"][1:] = states["output_epsilons"][1:] = 1
    counts = np.diff(future_starts) + states["input_epsilons"]
    states["num_arcs"], states["first_arc"] = counts, counts.cumsum() - counts
    arc_bytes = np.empty(int(counts.sum()) * ARC.itemsize, np.uint8)
    contexts = child_starts, context_words, backoff_costs
    futures = future_starts, future_words, np.array(stored_costs)
    release_pages(stored_costs)
    try:
        _scan.fill_ngram_arcs(*contexts, *futures, arc_bytes)
    except ValueError as error:
        raise reader.error(f"{_WHAT} is damaged: {error}") from None
    return Fst(_START, states, arc_bytes)


def _read_bits(reader: Reader, count: int) -> NDArray[np.bool_]:
    padded = reader.array(np.uint8, -(-count // 64) * 8, _WHAT)
    return np.unpackbits(padded, count=count, bitorder="little").view(bool)


def _read_unary_counts(reader: Reader, num_counts: int, total: int) -> NDArray[np.int64]:
    """Each count is stored as that many ones and a zero. Returns their running sums."""
    zeros = np.flatnonzero(~_read_bits(reader, num_counts + total))
    if len(zeros) != num_counts or zeros[-1] != num_counts + total - 1:
        raise reader.error(f"{_WHAT} is damaged: its counts do not add up")
    return zeros - np.arange(num_counts)
