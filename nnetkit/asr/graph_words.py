"""Words from the scores of an acoustic model: search, lattice, rescoring and confidences."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nnetkit.asr.options import RecognizerOptions
from nnetkit.asr.results import Alternative, Segment, Word
from nnetkit.asr.vocabulary import Vocabulary
from nnetkit.asr.word_times import WordTimer
from nnetkit.base.arrays import BoolArray, FloatArray
from nnetkit.decode.graph import Graph
from nnetkit.decode.search import BestPath, Decoder, Search
from nnetkit.fst.symbols import Symbols
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.lattice.determinize import DeterminizeOptions, determinize
from nnetkit.lattice.edits import scale
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.mbr import decode_mbr
from nnetkit.lattice.paths import best_paths, only_path
from nnetkit.lattice.times import TimedWord, timed_words

_NO_PATH = BestPath([], [], np.zeros(0, np.int32), np.inf, False)


@dataclass(frozen=True)
class GraphDecoder:
    """A `WordDecoder`. It holds no state, so streams and threads share it."""

    search: Decoder
    transitions: TransitionModel
    words: Symbols
    vocabulary: Vocabulary
    timer: WordTimer
    rescore: Callable[[CompactLattice], CompactLattice] | None
    options: RecognizerOptions
    frame_shift: float
    is_silence: BoolArray  # for each transition id
    is_silence_for_ivectors: BoolArray
    times_words: bool = True  # if not, a result may put each word where the graph gave its label

    def with_graph(self, graph: Graph) -> GraphDecoder:
        """For another language model over the same words. The folder's rescoring would undo it."""
        search = Decoder(graph, self.transitions.pdf_of_transition, self.options.search)
        return replace(self, search=search, rescore=None)

    def new_search(self, start_time: float, with_lattice: bool) -> GraphWordSearch:
        options = self.options
        lattice_decides = self.rescore or options.decode_mbr or options.lm_scale != 1
        return GraphWordSearch(self, start_time, with_lattice or bool(lattice_decides))


class GraphWordSearch:
    """A `WordSearch`."""

    def __init__(self, decoder: GraphDecoder, start_time: float, with_lattice: bool) -> None:
        self._decoder, self._start_time, self._with_lattice = decoder, start_time, with_lattice
        self._search = Search(decoder.search, decoder.options.lattice_beam if with_lattice else 0)
        self._cached_path: BestPath | None = None

    @property
    def frames(self) -> int:
        return self._search.frames

    def accept(self, scores: FloatArray) -> None:
        self._search.accept(scores)
        self._cached_path = None

    def _path_so_far(self) -> BestPath:
        self._cached_path = self._cached_path or self._search.best_path(at_end=False) or _NO_PATH
        return self._cached_path

    def silent_frames(self, for_ivectors: bool = False) -> BoolArray:
        alignment = self._path_so_far().alignment
        if len(alignment) < self.frames:  # no path is left, so an endpoint should come
            return np.ones(self.frames, bool)
        if not for_ivectors:
            return self._decoder.is_silence[alignment]
        is_silent: BoolArray = self._decoder.is_silence_for_ivectors[alignment]
        if (longest := self._decoder.options.silence_weighting.max_state_duration) > 0:
            runs = np.cumsum(np.diff(alignment, prepend=0) != 0)
            is_silent |= np.bincount(runs)[runs] >= longest
        return is_silent

    def final_relative_cost(self) -> float:
        return self._search.final_relative_cost()

    def best_words(self) -> list[Word]:
        return self._named(self._timed(self._path_so_far()))

    def best_text(self) -> str:
        return " ".join(self._decoder.words.look_up(self._path_so_far().words))

    def gaps(self) -> list[tuple[int, int]]:
        if self._decoder.timer.is_exact:
            words = self._timed(self._path_so_far())
            starts = [0, *(int(word.end) for word in words)]
            return list(zip(starts, [*(int(word.start) for word in words), self.frames]))
        edges = np.flatnonzero(np.diff(self.silent_frames(), prepend=False, append=False)).tolist()
        return list(zip(edges[::2], edges[1::2]))

    def result(self, at_end: bool, alternatives: int) -> Segment:
        empty = Segment([], self._time_of(0), self._time_of(self.frames))
        path = self._path_so_far()
        if len(path.alignment) < self.frames:
            return empty._replace(problem="has no words: no path through the graph is that long")
        if not path.words and self.silent_frames().all():
            # A graph that needs a word to reach a final state would invent one here.
            return empty._replace(alternatives=[Alternative([], -path.cost)][:alternatives])
        if at_end:
            path = self._search.best_path() or path
            if not (path.is_complete or self._decoder.options.do_endpointing):
                empty = empty._replace(problem="reached no final state, so it has a partial path")
        lattice = self._lattice(at_end) if self._with_lattice else None
        if lattice is None and at_end and not self._decoder.times_words:
            at_labels = map(TimedWord, path.words, path.word_frames, path.word_frames)
            return empty._replace(words=self._named(list(at_labels)))
        if lattice is None:
            return empty._replace(words=self._named(self._timed(path)))
        words = self._named(self._rated_words(lattice, path), with_confidences=True)
        others = [self._alternative(each) for each in best_paths(lattice, alternatives)]
        return empty._replace(words=words, alternatives=others)

    def _lattice(self, at_end: bool) -> CompactLattice | None:
        decoder, options = self._decoder, self._decoder.options
        state_level = self._search.lattice(at_end)
        if state_level is None:
            return None
        lattice = determinize(state_level, options.lattice_beam, DeterminizeOptions()).lattice
        if decoder.rescore and (rescored := decoder.rescore(lattice)).num_states:
            lattice = rescored
        return scale(lattice, graph=options.lm_scale) if lattice.num_states else None

    def _rated_words(self, lattice: CompactLattice, path: BestPath) -> list[TimedWord]:
        timer, use_mbr = self._decoder.timer, self._decoder.options.decode_mbr
        words = decode_mbr(timer.aligned(lattice, path.alignment), improve=use_mbr).words()
        if (use_mbr and timer.is_exact) or [each.word for each in words] != path.words:
            return words
        # These times are those of one path, as without a lattice, and not means over all paths.
        pairs = zip(self._timed(path), words)
        return [timed._replace(confidence=rated.confidence) for timed, rated in pairs]

    def _alternative(self, linear: CompactLattice) -> Alternative:
        path = only_path(linear)
        words = timed_words(self._decoder.timer.aligned(linear, path.alignment))
        return Alternative(self._named(words), -(path.graph_cost + path.acoustic_cost))

    def _timed(self, path: BestPath) -> list[TimedWord]:
        words = self._decoder.timer.of_path(path)
        if self._decoder.timer.is_exact:
            return words
        # A word runs up to the next label, so the pause before that is taken off.
        is_speech = ~self._decoder.is_silence[path.alignment]
        for number, word in enumerate(words):
            speech = np.flatnonzero(is_speech[int(word.start) : int(word.end)])
            if len(speech):
                words[number] = word._replace(end=word.start + int(speech[-1]) + 1)
        return words

    def _named(self, words: list[TimedWord], with_confidences: bool = False) -> list[Word]:
        texts = self._decoder.words.look_up([each.word for each in words])
        return [
            Word(text, self._time_of(start), self._time_of(end), rate if with_confidences else None)
            for text, (_, start, end, rate) in zip(texts, words)
        ]

    def _time_of(self, frame: float) -> float:
        return round(self._start_time + frame * self._decoder.frame_shift, 6)
