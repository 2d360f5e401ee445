"""The graphs that LF-MMI compares: one of all phone sequences, and one for each transcript."""

from __future__ import annotations

import math
import os
from functools import lru_cache

import numpy as np

from nnetkit.fst.acceptor import Acceptor
from nnetkit.fst.acceptor_file import load_acceptor, save_acceptor
from nnetkit.graph.chain import (
    Normalizer,
    denominator_graph,
    fewest_frames,
    normalization_graph,
    pdf_graph,
)
from nnetkit.graph.context import with_hmms
from nnetkit.graph.hmms import HmmSet
from nnetkit.graph.lexicon_fst import Pause
from nnetkit.graph.transcript import transcript_graph
from nnetkit.lm.phone_lm import PhoneLmOptions, estimate_phone_lm
from nnetkit.recipe.acoustic.settings import AcousticExperiment
from nnetkit.recipe.run_folder import RunFolder
from nnetkit.recipe.tasks.chain.units import ChainUnits, sampled_phones
from nnetkit.train.objectives.graph_sums import Denominator

_KEPT_NUMERATORS = 4096  # a small corpus makes each once, and a large one stays within memory
# The denominator allows only the pauses and pronunciations that were drawn, so those of a small
# corpus are drawn several times.
_ENOUGH_SENTENCES, _MOST_DRAWS = 10_000, 10
_UNPRUNED_ORDER = 2
_EVEN_ODDS = 0.5


def write_denominator(
    folder: RunFolder,
    units: ChainUnits,
    transcripts: list[list[int]],
    experiment: AcousticExperiment,
) -> None:
    settings, rng = experiment.chain, np.random.default_rng(experiment.seed)
    sentences = transcripts * min(_MOST_DRAWS, math.ceil(_ENOUGH_SENTENCES / len(transcripts)))
    if settings.phone_lm_text == "word-loop":
        words = np.unique([word for transcript in transcripts for word in transcript])
        sentences = [rng.choice(words, len(each)).tolist() for each in sentences] + transcripts
    joins = experiment.train.join_frames > 0
    sequences = sampled_phones(sentences, units.lexicon, units.phones.pause(), joins, rng)
    options = PhoneLmOptions(settings.phone_lm_order, settings.phone_lm_states, _UNPRUNED_ORDER)
    phone_lm = estimate_phone_lm(sequences, options)
    hmms = HmmSet(units.transitions, units.tree, transition_scale=1, self_loop_scale=1)
    graph = denominator_graph(pdf_graph(units.transitions, with_hmms(hmms, phone_lm.as_fst())))
    save_acceptor(graph, os.fspath(folder / "den.fst"))
    save_acceptor(normalization_graph(graph), os.fspath(folder / "normalization.fst"))


class TrainingGraphs:
    def __init__(self, folder: RunFolder, units: ChainUnits) -> None:
        self.denominator = Denominator(load_acceptor(os.fspath(folder / "den.fst")))
        self._normalizer = Normalizer(load_acceptor(os.fspath(folder / "normalization.fst")))
        self._units = units
        # A numerator gets the costs of its transitions and pauses from the denominator.
        self._hmms = HmmSet(units.transitions, units.tree, transition_scale=0, self_loop_scale=0)
        self._pause = Pause(units.phones.pause(), _EVEN_ODDS)
        self._normalized = lru_cache(_KEPT_NUMERATORS)(self._normalize)

    def numerator(self, words: tuple[int, ...], frames: int) -> Acceptor:
        """All the ways to say the words in so many output frames.

        The phone model is not smoothed, so it may lack them, above all where utterances are joined.
        The graph then goes without its costs; the denominator's leak still allows such paths.
        """
        graph, shortest = self._normalized(words)
        return graph if graph and shortest <= frames else self._plain(words)

    def _plain(self, words: tuple[int, ...]) -> Acceptor:
        pronunciations = [self._units.lexicon.pronunciations[word] for word in words]
        transitions = transcript_graph(self._hmms, pronunciations, self._pause)
        return pdf_graph(self._units.transitions, transitions)

    def _normalize(self, words: tuple[int, ...]) -> tuple[Acceptor | None, int]:
        graph = self._normalizer.normalized(self._plain(words))
        return graph, fewest_frames(graph) if graph else 0
