"""Applies a language model to a graph of words. A model may be shared by threads."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.errors import NnetkitError
from nnetkit.base.mapping import release_pages
from nnetkit.fst.fst import Fst
from nnetkit.lm import _scoring
from nnetkit.lm.const_arpa import ConstArpa

# `original` is the number of the arc or state in the graph, and the costs are the model's alone.
_ARC = np.dtype([("source", "<i4"), ("target", "<i4"), ("original", "<i4"), ("cost", "<f4")])
_STATE = np.dtype([("original", "<i4"), ("final_cost", "<f4")])


class WordGraph(NamedTuple):
    """State 0 is the start, every arc has a word and leads to a higher state.

    Native code relies on that. The arrays are contiguous.
    """

    first_arc: NDArray[np.int32]  # of each state, and then the end
    words: NDArray[np.int32]
    targets: NDArray[np.int32]
    is_final: NDArray[np.bool_]


class Composition(NamedTuple):
    """The graph, with a copy of each state for each history that the model tells apart there.

    Words that the model does not allow have no arc, which may leave dead ends.
    """

    arcs: NDArray[Any]
    states: NDArray[Any]


class FstModel:
    """A language model in the form of G.fst. Its words are the outputs of its arcs."""

    def __init__(self, fst: Fst, source: str) -> None:
        self.source = source
        self.highest_word = fst.check().output
        is_sorted, self.changes_words, self.backoff_label = _scoring.survey(fst)
        # Kaldi's recipes write G.fst in a form that can be searched where it lies.
        if is_sorted and not self.changes_words:
            self.fst = fst
        else:
            self.fst, self.backoff_label = _sorted_by_output(fst), 0
        release_pages(fst.arc_bytes)


LanguageModel = FstModel | ConstArpa


def compose(graph: WordGraph, model: LanguageModel) -> Composition:
    try:
        if isinstance(model, FstModel):
            arcs, states = _scoring.compose_fst(graph, model.fst, model.backoff_label)
        else:
            arcs, states = _scoring.compose_const_arpa(graph, model)
    except ValueError as error:
        raise NnetkitError(f"{model.source} {error}") from None
    return Composition(np.frombuffer(arcs, _ARC), np.frombuffer(states, _STATE))


def _sorted_by_output(fst: Fst) -> Fst:
    """A copy whose inputs are its outputs."""
    arcs, sources = fst.arcs(), fst.sources()
    arcs = arcs[(sources.astype(np.int64) << 32 | arcs["output"]).argsort(kind="stable")]
    arcs["input"] = arcs["output"]
    return Fst.from_arcs(fst.start, fst.states["final_cost"], sources, arcs)
