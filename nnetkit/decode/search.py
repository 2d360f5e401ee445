"""The beam search through a graph, which takes scores as they arrive. native/ does the work."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.decode import _search
from nnetkit.decode.graph import Graph
from nnetkit.lattice.lattice import ARC, Lattice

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
        with self._naming_the_graph():
            self._native = _search.Search(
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
            self._check(rows)
            with self._naming_the_graph():
                self._native.accept(rows)
            self.frames += len(rows)

    def _check(self, scores: FloatArray) -> None:
        if scores.shape[1] != self._decoder.num_pdfs:
            raise NnetkitError(
                f"the scores have {scores.shape[1]} columns, but the model has "
                f"{self._decoder.num_pdfs} pdfs; give this model's output from nnet-compute"
            )
        if not scores.max() < np.inf:
            row, column = np.argwhere(~(scores < np.inf))[0]
            place = f"row {self.frames + row}, column {column}"
            raise NnetkitError(f"the scores hold {scores[row, column]} at {place}")

    def final_relative_cost(self) -> float:
        """How much more the best path to a final state costs than the best path. Infinite if no
        path is in a final state. Endpoint rules ask for it.
        """
        costs, final_costs = self._native.last_frame()
        with np.errstate(over="ignore"):
            return float((costs + final_costs).min() - costs.min()) if len(costs) else math.inf

    def best_path(self, at_end: bool = True) -> BestPath | None:
        """None if no path is left. At the end, paths in final states come before all others."""
        totals, final_costs, is_complete = self._ends(at_end)
        if not len(totals):
            return None
        best = int(totals.argmin())
        with self._naming_the_graph():
            arcs = self._native.path_to(len(totals) - best, ARC)
        takes_frame, has_word = arcs["transition"] != 0, arcs["word"] != 0
        frame_of_arc = takes_frame.cumsum() - takes_frame
        cost = arcs["graph_cost"].sum(dtype=float) + arcs["acoustic_cost"].sum(dtype=float)
        return BestPath(
            arcs["word"][has_word].tolist(),
            frame_of_arc[has_word].tolist(),
            arcs["transition"][takes_frame],
            float(cost + final_costs[best]),
            is_complete,
        )

    def lattice(self, at_end: bool = True) -> Lattice | None:
        """The paths within the lattice beam, with scaled acoustic costs. None if none is left."""
        totals, final_costs, _ = self._ends(at_end)
        if not len(totals):
            return None
        with self._naming_the_graph():
            arcs, graph_costs = self._native.lattice(final_costs, ARC)
        acoustic_costs = np.where(graph_costs < np.inf, np.float32(0), np.float32(np.inf))
        return Lattice(arcs, np.column_stack((graph_costs, acoustic_costs)))

    def _ends(self, at_end: bool) -> tuple[FloatArray, FloatArray, bool]:
        """For each token of the last frame, its total if the path ends there, and the final cost
        in that. Then whether any is in a final state; if none is, all may end for free.
        """
        costs, final_costs = self._native.last_frame()
        with np.errstate(over="ignore", invalid="ignore"):
            totals = costs + final_costs
        is_final = np.isfinite(totals)
        if at_end and is_final.any():
            totals[~is_final] = final_costs[~is_final] = np.inf
            return totals, final_costs, True
        return costs, np.zeros_like(costs), bool(is_final.any())

    @contextmanager
    def _naming_the_graph(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise NnetkitError(f"{self._decoder.graph.source}: {error}") from None
