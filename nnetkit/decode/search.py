"""The best path through a graph, found by kaldi-decoder's beam search as frames arrive."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.extras import import_extra
from nnetkit.base.options import option
from nnetkit.decode.graph import Graph

_BLOCK_SCORES = 1 << 18  # handed to the library at once; it copies them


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
        if graph.highest_input >= len(pdf_of_transition):
            raise NnetkitError(
                f"{graph.source} has input label {graph.highest_input}, but the model has "
                f"{len(pdf_of_transition) - 1} transitions; the graph was made for another model"
            )
        self.graph, self.options = graph, options
        self.num_pdfs = int(pdf_of_transition[1:].max(initial=0)) + 1
        # The library reads column `label - 1`.
        self.columns = pdf_of_transition[1 : max(graph.highest_input, 1) + 1].astype(np.intp)

    def decode(self, scores: FloatArray) -> BestPath | None:
        search = Search(self)
        search.accept(scores)
        return search.best_path()


class Search:
    """One utterance. Call `accept` with any number of frames, and `best_path` at any time."""

    def __init__(self, decoder: Decoder) -> None:
        self.frames = 0
        self._decoder, self._library = decoder, import_extra("kaldi_decoder", "decode")
        options = decoder.options
        fewest = min(options.min_active, options.max_active - 1)
        config = self._library.FasterDecoderOptions(
            options.beam, options.max_active, fewest, options.beam_delta
        )
        self._search = self._library.FasterDecoder(decoder.graph.fst, config)
        self._search.init_decoding()

    def accept(self, scores: FloatArray) -> None:
        """`scores` has a row of log-likelihoods for each new frame, and a column for each pdf."""
        if not len(scores):
            return
        self._check(scores)
        columns, scale = self._decoder.columns, np.float32(self._decoder.options.acoustic_scale)
        step = max(_BLOCK_SCORES // len(columns), 1)
        for first in range(0, len(scores), step):
            block = (scores[first : first + step] * scale).take(columns, axis=1)
            self._search.advance_decoding(self._library.DecodableCtc(block, self.frames))
            self.frames += len(block)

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

    def best_path(self, at_end: bool = True) -> BestPath | None:
        """None if no path is left. At the end, paths in final states come before all others."""
        found, lattice = self._search.get_best_path(at_end)
        if not found or lattice.start < 0:
            return None
        _, ids, words, weight = import_extra("kaldifst", "decode").get_linear_symbol_sequence(
            lattice
        )
        # The library shows a lattice's arcs, and so where its words lie, only as text.
        word_frames, frame = [], 0
        for line in lattice.to_str().splitlines():
            match line.split():
                case [_, _, transition, word, *_]:
                    word_frames += [frame] * (word != "0")
                    frame += transition != "0"
        alignment, cost = np.array(ids, np.int32), weight.value1 + weight.value2
        return BestPath(words, word_frames, alignment, cost, self._search.reached_final())
