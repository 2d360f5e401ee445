"""Word alignment of lattices that are put together from known words with known times."""

import math
from itertools import groupby

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.hmm.alignments import split_into_phones
from nnetkit.hmm.topology import HmmState, Topology
from nnetkit.hmm.transitions import TransitionModel
from nnetkit.lattice.determinize import determinize
from nnetkit.lattice.edits import sort_states, to_compact
from nnetkit.lattice.lattice import ARC, Lattice
from nnetkit.lattice.paths import best_path, best_paths, only_path
from nnetkit.lattice.times import timed_words
from nnetkit.lattice.word_alignment import AlignmentOptions, WordAligner
from nnetkit.lattice.word_files import read_lexicon, read_word_boundaries
from tests.support.lattices import all_paths, assert_same_paths, from_text

BOUNDARIES = {1: "nonword", 2: "begin", 3: "internal", 4: "end", 5: "singleton"}
PRONUNCIATIONS = {0: [1], 7: [2, 4], 8: [2, 3, 3, 4], 9: [5]}

# Each phone has one state. Its self-loop has the id 2 * phone - 1, and its way out 2 * phone.
MODEL = TransitionModel(
    Topology(
        [[HmmState(0, 1, [(0, 0.5), (1, 0.5)]), HmmState(-1, -1, [])]], dict.fromkeys(BOUNDARIES, 0)
    ),
    np.array([(phone, 0, 2 * phone - 2, 2 * phone - 1) for phone in BOUNDARIES]),
    np.zeros(11, np.float32),
)


@pytest.fixture(params=["boundaries", "lexicon"])
def words(request, tmp_path):
    if request.param == "boundaries":
        return BOUNDARIES
    lines = [" ".join(map(str, [w, w, *phones])) for w, phones in PRONUNCIATIONS.items()]
    (tmp_path / "lexicon").write_text("\n".join([*lines, "7 7 2", "", "9 9 5 1 3"]))
    return read_lexicon(str(tmp_path / "lexicon"))


def random_sentence(random, reorder):
    """The alignment, and each word or pause with its start and end."""
    ids, spans = [], []
    for word in random.choice(list(PRONUNCIATIONS), 5).tolist():
        start = len(ids)
        for phone in PRONUNCIATIONS[word]:
            loops = [2 * phone - 1] * random.integers(3)
            ids += [2 * phone, *loops] if reorder else [*loops, 2 * phone]
        spans.append((word, start, len(ids)))
    return ids, spans


def lattice_of(sentences, random):
    """As in a decoding graph, word labels come in order but anywhere."""
    arcs, final_states = [], []
    for ids, spans in sentences:
        words = [word for word, _, _ in spans if word]
        labels = np.zeros(len(ids), int)
        labels[np.sort(random.choice(len(ids), len(words), replace=False))] = words
        state = 0
        for transition, word in zip(ids, labels):
            arcs.append((state, len(arcs) + 1, transition, word, *random.random(2)))
            state = len(arcs)
        final_states.append(state)
    final_costs = np.full((len(arcs) + 1, 2), np.inf, np.float32)
    final_costs[final_states] = 1
    return sort_states(Lattice(np.array(arcs, ARC), final_costs))


def spans_of(path):
    return [word[:3] for word in timed_words(path, with_pauses=True)]


@pytest.mark.parametrize("reorder", [True, False])
def test_each_word_gets_its_own_frames(words, reorder):
    aligner = WordAligner(MODEL, words, AlignmentOptions(reorder=reorder))
    for seed in range(30):
        random = np.random.default_rng(seed)
        sentences = [random_sentence(random, reorder) for _ in range(8)]
        lattice = determinize(lattice_of(sentences, random), math.inf).lattice
        aligned, problem = aligner.align(lattice)
        assert not problem
        assert_same_paths(all_paths(aligned), all_paths(lattice))
        for path in best_paths(aligned, 8):
            assert (only_path(path).alignment.tolist(), spans_of(path)) in sentences


@pytest.mark.parametrize("reorder", [True, False])
def test_an_alignment_splits_into_its_phones(reorder):
    ids, spans = random_sentence(np.random.default_rng(1), reorder)
    phones, lengths = split_into_phones(MODEL, np.array(ids))
    assert phones.tolist() == [phone for word, _, _ in spans for phone in PRONUNCIATIONS[word]]
    assert {end for _, _, end in spans} <= set(np.cumsum(lengths))
    assert len(phones) > len(list(groupby(phones)))  # a phone follows itself


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 1 9 0,0,10_9;1 2 8 0,0,4_6_5;2", [(9, 0, 2), (8, 2, 5)]),
        ("0 1 9 0,0,10_9_4_3;1", [(9, 0, 2), (99, 2, 4)]),
    ],
)
def test_audio_that_stops_inside_a_word(words, text, expected):
    aligner = WordAligner(MODEL, words, AlignmentOptions(partial_word_label=99))
    aligned, problem = aligner.align(from_text(text))
    assert "stops inside a word" in problem
    assert spans_of(aligned) == expected


def test_pauses_can_get_a_label():
    aligner = WordAligner(MODEL, BOUNDARIES, AlignmentOptions(silence_label=50))
    aligned = aligner.align(from_text("0 1 9 0,0,2_1;1 0,0,1_10_2")).lattice
    assert spans_of(aligned) == [(50, 0, 3), (9, 3, 4), (50, 4, 5)]


def test_a_lattice_of_another_model_is_refused(words):
    aligner = WordAligner(MODEL, words)
    with pytest.raises(NnetkitError, match="transition id 11, but those of the model go from 1 to"):
        aligner.align(from_text("0 1 9 0,0,10_11;1"))
    with pytest.raises(NnetkitError, match="phone 5 stops before its end"):
        aligner.align(from_text("0 1 9 0,0,9_2;1"))


def test_word_files_of_another_model_are_refused(tmp_path):
    with pytest.raises(NnetkitError, match="do not list phone 5"):
        WordAligner(MODEL, {1: "nonword"}).align(from_text("0 1 9 0,0,10;1"))
    (tmp_path / "lexicon").write_text("7 7 2 4\n")
    with pytest.raises(NnetkitError, match="lacks word 9"):
        WordAligner(MODEL, read_lexicon(f"{tmp_path}/lexicon")).align(from_text("0 1 9 0,0,10;1"))


def test_a_word_with_countless_alignments_is_pruned():
    """Forty pairs of frames inside one word, each of which may be one phone or two."""
    arcs = [(0, 1, 4, 8, 0, 0)]
    for state in range(1, 80, 2):
        arcs += [(state, state + 1, 6, 0, 0, 0)]
        arcs += [(state + 1, state + 2, 5, 0, 0, 0), (state + 1, state + 2, 6, 0, 3, 0)]
    final_costs = np.full((83, 2), np.inf, np.float32)
    final_costs[-1] = 0
    lattice = to_compact(Lattice(np.array([*arcs, (81, 82, 8, 0, 0, 0)], ARC), final_costs))
    aligned, problem = WordAligner(MODEL, BOUNDARIES).align(lattice)
    assert "pruned to a beam of 2" in problem
    assert best_path(aligned).alignment.tolist() == best_path(lattice).alignment.tolist()


def test_word_boundaries_come_from_either_file(tmp_path):
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbf1 nonword\r\n\r\n2\tBegin\r\n")
    (tmp_path / "b").write_text("SIL 1\nA_B 2\n")
    (tmp_path / "c").write_text("SIL 1\nA 2\n")
    found = [read_word_boundaries(f"{tmp_path}/{name}") for name in "abc"]
    assert found == [{1: "nonword", 2: "begin"}, {1: "nonword", 2: "begin"}, {}]
