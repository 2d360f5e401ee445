"""The beam search through a graph, which takes scores as they arrive. native/ does the work."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.decode import _search
from nnetkit.decode.graph import Graph
from nnetkit.lattice.lattice import ARC, Lattice

T = TypeVar("T")

_FRAMES_AT_ONCE = 1000  # between these, Python gets the chance to see Ctrl-C


@dataclass
class SearchOptions:
    acoustic_scale: float = option(0.1, "Weight of the log-likelihoods; 1 for chain models")
    beam: float = option(16.0, "Drop paths that cost this much more than the best")
    max_active: int = option(2**31 - 1, "Most graph states kept for a frame")
    min_active: int = option(200, "Fewest graph states kept for a frame")
    beam_delta: float = option(0.5, "Slack in the beam when one of those two limits sets it")

    def check(self) -> None:
        for holds, rule in (
            (0 < self.acoustic_scale < math.inf, "--acoustic-scale must be positive"),
            (self.beam > 0, "--beam must be positive"),
            (self.max_active > 1, "--max-active must be at least 2"),
            (self.min_active >= 0, "--min-active cannot be negative"),
            (self.beam_delta > 0, "--beam-delta must be positive"),
        ):
            if not holds:
                raise UsageError(rule)


class BestPath(NamedTuple):
    words: list[int]
    word_frames: list[int]  # where the graph gave each word, which is only near its start
    alignment: IntArray  # a transition id for each frame
    cost: float
    is_complete: bool  # whether it ends in a final state


class Decoder:
    """A graph and the options. It holds no state, so it serves any number of searches."""

    def __init__(self, graph: Graph, pdf_of_transition: IntArray, options: SearchOptions) -> None:
        options.check()
        transitions = np.flatnonzero(~graph.is_epsilon)
        if transitions.max(initial=0) >= len(pdf_of_transition):
            raise NnetkitError(
                f"{graph.source} has input label {transitions[-1]}, but the model has "
                f"{len(pdf_of_transition) - 1} transitions; the graph was made for another model"
            )
        if graph.is_epsilon[1 : len(pdf_of_transition)].any():
            raise NnetkitError(
                f"the disambiguation labels of {graph.source} are among the model's "
                f"{len(pdf_of_transition) - 1} transitions; the graph was made for another model"
            )
        self.graph, self.options = graph, options
        self.num_pdfs = int(pdf_of_transition[1:].max(initial=0)) + 1
        self.pdf_of_label = np.full(len(graph.is_epsilon), self.num_pdfs, np.int32)
        self.pdf_of_label[transitions] = pdf_of_transition[transitions]

    def decode(self, scores: FloatArray) -> BestPath | None:
        search = Search(self)
        search.accept(scores)
        return search.best_path()


class Search:
    """One utterance, for one thread at a time. Results may be asked for between any two frames.

    It remembers the paths within `lattice_beam` of the best. With 0 that is about 50 bytes a frame.
    """

    def __init__(self, decoder: Decoder, lattice_beam: float = 0.0) -> None:
        if not lattice_beam >= 0:
            raise UsageError("--lattice-beam cannot be negative")
        self.frames = 0
        self._decoder = decoder
        self._native = self._call(
            _search.Search,
            decoder.graph.native,
            decoder.pdf_of_label,
            decoder.num_pdfs,
            decoder.options,
            lattice_beam,
        )

    def accept(self, scores: FloatArray) -> None:
        """`scores` has a row of log-likelihoods for each new frame, and a column for each pdf."""
        for first in range(0, len(scores), _FRAMES_AT_ONCE):
            rows = np.ascontiguousarray(scores[first : first + _FRAMES_AT_ONCE], np.float32)
            if rows.shape[1] != self._decoder.num_pdfs:
                raise NnetkitError(
                    f"the scores have {rows.shape[1]} columns, but the model has "
                    f"{self._decoder.num_pdfs} pdfs; give this model's output from nnet-compute"
                )
            if not self._call(self._native.accept, rows):
                row, column = np.argwhere(~(rows < np.inf))[0]
                place = f"row {self.frames + row}, column {column}"
                raise NnetkitError(f"the scores hold {rows[row, column]} at {place}")
            self.frames += len(rows)

    def final_relative_cost(self) -> float:
        """How much more the best path to a final state costs than the best path. Infinite if no
        path is in a final state. Endpoint rules ask for it.
        """
        return self._native.final_relative_cost()

    def best_path(self, at_end: bool = True) -> BestPath | None:
        """None if no path is left. At the end, paths in final states come before all others."""
        found = self._call(self._native.best_path, at_end)
        return BestPath(*found) if found else None

    def lattice(self, at_end: bool = True) -> Lattice | None:
        """The paths within the lattice beam, with scaled acoustic costs. None if none is left."""
        found = self._call(self._native.lattice, at_end, ARC)
        return Lattice(*found) if found else None

    def _call(self, native: Callable[..., T], *arguments: object) -> T:
        """Names the graph in what the native code finds wrong with it."""
        try:
            return native(*arguments)
        except ValueError as error:
            raise NnetkitError(f"{self._decoder.graph.source}: {error}") from None
