"""Forced alignment: when each word of a known transcript is spoken."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol

import numpy as np

from nnetkit.asr.graph_words import GraphDecoder
from nnetkit.asr.model import SpeechModel
from nnetkit.asr.results import Word
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.options import option
from nnetkit.decode.graph import Graph, whole_graph
from nnetkit.decode.graph import Lexicon as Hcl
from nnetkit.decode.search import BestPath, Decoder, SearchOptions
from nnetkit.features.pipeline import OnlineFeatures
from nnetkit.fst.reading import load_fst
from nnetkit.graph.arcs import FstBuilder
from nnetkit.graph.hmms import HmmSet
from nnetkit.graph.lexicon import Lexicon
from nnetkit.graph.lexicon_fst import Pause
from nnetkit.graph.transcript import WORD_START, transcript_graph
from nnetkit.hmm.alignments import split_into_phones
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.lm.spellings import UNKNOWN_WORDS, is_punctuation, known_parts
from nnetkit.runtime.utterance import UtteranceIo

_SOURCE = "the transcript's graph"
# In a whole HCLG, the beginning of any word stays possible until the graph gives its label.
_MOST_ACTIVE, _MOST_ACTIVE_IN_RETRY = 5000, 100_000


@dataclass
class AlignOptions:
    beam: float = option(50.0, "Drop paths that cost this much more than the best")
    retry_beam: float = option(500.0, "The beam of a second search, if the first finds no end")


class TypedWord(NamedTuple):
    text: str
    parts: list[int]  # the numbers of the lexicon's words that make it up; mostly there is one


class Aligned(NamedTuple):
    """Times are in seconds."""

    words: list[Word]
    phones: list[Word]
    transitions: IntArray  # Kaldi's alignment: a transition id for each frame


class TranscriptGraphs(Protocol):
    """Where the pronunciations come from."""

    transitions: TransitionModel
    find: Callable[[str], int | None]
    source: str

    def graph(self, words: list[int]) -> Graph: ...

    def spans(self, path: BestPath) -> list[tuple[float, float]]:
        """The first frame of each word, and the one after its last."""


class LexiconGraphs:
    """From a lexicon and the model's tree."""

    def __init__(self, hmms: HmmSet, lexicon: Lexicon, pause: Pause) -> None:
        self._hmms, self._lexicon, self._pause = hmms, lexicon, pause
        self.transitions, self.source = hmms.model, lexicon.source
        self.find: Callable[[str], int | None] = lexicon.find

    def graph(self, words: list[int]) -> Graph:
        pronunciations = [self._lexicon.pronunciations[word] for word in words]
        return whole_graph(transcript_graph(self._hmms, pronunciations, self._pause), _SOURCE)

    def spans(self, path: BestPath) -> list[tuple[float, float]]:
        spans = pairwise([*path.word_frames, len(path.alignment)])
        return [span for label, span in zip(path.words, spans) if label == WORD_START]


class DecoderGraphs:
    """From the decoding graph of a deployed model, which needs neither its lexicon nor its tree.

    The search composes the transcript with the HCL of a lookahead graph, or else with a whole HCLG.
    """

    def __init__(self, model: SpeechModel) -> None:
        assert isinstance(model.decoder, GraphDecoder)
        self._decoder = decoder = model.decoder
        graph, path = decoder.search.graph, str(model.folder.graph())
        self._hcl = graph.lexicon or Hcl(load_fst(path, allow_commands=False), graph.source, ())
        self.transitions, self.source = decoder.transitions, "the model's vocabulary"
        self.find: Callable[[str], int | None] = decoder.vocabulary.find

    def graph(self, words: list[int]) -> Graph:
        grammar = FstBuilder()
        labels = self._decoder.vocabulary.lexicon_labels(np.array(words, np.int32))
        for state, (label, word) in enumerate(zip(labels.tolist(), words)):
            grammar.add_arc(state, grammar.new_state(), label, word)
        return self._hcl.with_grammar(grammar.finish([len(words)]), _SOURCE)

    def spans(self, path: BestPath) -> list[tuple[float, float]]:
        return [(word.start, word.end) for word in self._decoder.timer.of_path(path)]


def network_input(model: SpeechModel, key: str, samples: FloatArray, rate: float) -> UtteranceIo:
    features, extractor = OnlineFeatures(model.pipeline, rate), model.pipeline.extractor
    features.accept(samples)
    features.finish()
    if not features.available:
        raise NnetkitError("its audio is shorter than one frame")
    frames, ivectors = features.take_as_utterance(features.available)
    return UtteranceIo(key, frames, ivectors, extractor.options.ivector_period if extractor else 0)


class Aligner:
    def __init__(
        self,
        model: SpeechModel,
        graphs: TranscriptGraphs,
        phone_names: Mapping[int, str],
        options: AlignOptions,
    ) -> None:
        self._model, self._graphs, self._phone_names = model, graphs, phone_names
        first = SearchOptions(model.options.search.acoustic_scale, options.beam, _MOST_ACTIVE)
        first.check()
        self._searches = [first]
        if options.retry_beam > options.beam:
            retry = replace(first, beam=options.retry_beam, max_active=_MOST_ACTIVE_IN_RETRY)
            self._searches.append(retry)
        self.frame_shift = model.pipeline.frame_shift * model.options.frame_subsampling_factor

    def look_up(self, transcript: Sequence[str], place: str) -> list[TypedWord]:
        """The words that are spoken. `place` is for a warning."""
        find = self._graphs.find
        words = [TypedWord(text, known_parts(text, find)) for text in transcript]
        words = [word for word in words if word.parts or not is_punctuation(word.text)]
        if missing := dict.fromkeys(word.text for word in words if not word.parts):
            problem = f"{self._graphs.source} lacks {', '.join(map(quoted, missing))}"
            if not (unknown := find(UNKNOWN_WORDS[0])):
                raise NnetkitError(problem)
            log.warn(f"{place}: {problem}; aligned as the unknown word")
            words = [word._replace(parts=word.parts or [unknown]) for word in words]
        return words

    def is_unknown(self, word: TypedWord) -> bool:
        """Whether the model's word for all other speech stands in for it."""
        return word.parts == [self._graphs.find(UNKNOWN_WORDS[0])]

    def align(self, words: list[TypedWord], network_output: FloatArray) -> Aligned:
        graphs, scores = self._graphs, self._model.log_likelihoods(network_output)
        graph = graphs.graph([part for word in words for part in word.parts])
        for options in self._searches:
            path = Decoder(graph, graphs.transitions.pdf_of_transition, options).decode(scores)
            if path and path.is_complete:
                break
        else:
            raise NnetkitError(
                f"its {len(words)} words cannot be aligned with its "
                f"{len(scores) * self.frame_shift:.2f} s of audio; is the transcript another's, "
                "or the audio cut short?"
            )
        phones, lengths = split_into_phones(graphs.transitions, path.alignment)
        names = [self._phone_names.get(phone, str(phone)) for phone in phones.tolist()]
        of_parts = graphs.spans(path)
        bounds = pairwise(accumulate((len(word.parts) for word in words), initial=0))
        of_words = [(of_parts[first][0], of_parts[end - 1][1]) for first, end in bounds]
        return Aligned(
            self._timed([word.text for word in words], of_words),
            self._timed(names, list(pairwise([0, *lengths.cumsum().tolist()]))),
            path.alignment,
        )

    def _timed(self, texts: list[str], spans: list[tuple[float, float]]) -> list[Word]:
        shift = self.frame_shift
        return [
            Word(text, round(start * shift, 6), round(end * shift, 6))
            for text, (start, end) in zip(texts, spans, strict=True)
        ]
