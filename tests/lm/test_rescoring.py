"""Rescoring, against the definition of a back-off model and against files that Kaldi made.

data/ holds model.arpa and lattices.ark, and what these commands of Kaldi's made of them:

    arpa-to-const-arpa --bos-symbol=13 --eos-symbol=14 --unk-symbol=1 model.arpa G.carpa
    arpa2fst --disambig-symbol=12 --read-symbol-table=<numbers> --bos-symbol=13 --eos-symbol=14 \
        model.arpa G.fst
    lattice-lmrescore --lm-scale=-1 ark:lattices.ark 'fstproject --project_type=output G.fst |' \
        ark:- | lattice-lmrescore-const-arpa ark:- G.carpa ark:rescored.ark
"""

import itertools
import math
import struct
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.fst.fst import ARC, Fst
from nnetkit.fst.symbols import Symbols
from nnetkit.io.tables import TableReader
from nnetkit.lattice.edits import to_compact
from nnetkit.lattice.files import COMPACT_LATTICE
from nnetkit.lattice.rescoring import Rescorer, add_lm_costs, load_fst_model
from nnetkit.lm.arpa import read_numbered_arpa
from nnetkit.lm.backoff_fst import backoff_fst
from nnetkit.lm.const_arpa import to_const_arpa
from nnetkit.lm.const_arpa_file import read_const_arpa, write_const_arpa
from nnetkit.lm.scoring import FstModel
from tests.support import language_models as reference
from tests.support.language_models import BOS, EOS
from tests.support.lattices import all_paths, assert_same_paths, from_text, random_lattice

DATA = Path(__file__).parent / "data"
G_FST, G_CARPA = str(DATA / "G.fst"), str(DATA / "G.carpa")
SPECIAL_WORDS = "--bos-symbol=13 --eos-symbol=14 --unk-symbol=1"


@pytest.fixture
def model_of(tmp_path):
    def call(ngrams):
        (tmp_path / "lm").write_text(reference.arpa_text(ngrams))
        return read_numbered_arpa(str(tmp_path / "lm"))

    return call


def lattices(path):
    with TableReader(f"ark:{path}", COMPACT_LATTICE) as reader:
        return dict(reader)


def varied_lattice(seed):
    """It has many word sequences, and some have the word 4, which the small models lack."""
    for attempt in itertools.count(100 * seed):
        lattice = to_compact(random_lattice(attempt, words=4))
        if sum(4 not in words for words in {path.words for path in all_paths(lattice)}) >= 8:
            return lattice


def assert_rescored(lattice, model, cost_of, scale):
    def kaldis_order(path):
        return path.graph_cost / scale + path.cost - path.graph_cost

    best = {path.words: path for path in sorted(all_paths(lattice), key=kaldis_order)[::-1]}
    expected = [
        path._replace(cost=path.cost + scale * cost, graph_cost=path.graph_cost + scale * cost)
        for words, path in best.items()
        if (cost := cost_of(words)) < math.inf
    ]
    assert_same_paths(all_paths(add_lm_costs(lattice, model, scale)), expected, 5e-3)


@pytest.mark.parametrize("seed", range(24))
def test_const_arpa_gives_the_models_probabilities(model_of, seed):
    ngrams = reference.random_ngrams(seed, order=1 + seed % 4, words=3)
    unk = 2 if seed % 3 else -1
    model = to_const_arpa(model_of(ngrams), BOS, EOS, unk, max_distance=20)
    lattice = varied_lattice(seed)
    scale = [1, -1, 0.5][seed // 8]
    assert_rescored(lattice, model, lambda w: reference.const_arpa_cost(ngrams, w, unk), scale)


@pytest.mark.parametrize("seed", range(24))
def test_the_backoff_fst_gives_the_cost_of_the_best_path(model_of, seed):
    ngrams = reference.random_ngrams(seed, order=1 + seed % 4, words=3)
    fst = backoff_fst(model_of(ngrams), BOS, EOS, backoff_label=12 if seed % 3 else 0)
    model = FstModel(fst, "G")
    assert model.fst is fst
    lattice = varied_lattice(seed)
    scale = [1, -1, 0.5][seed // 8]
    assert_rescored(lattice, model, lambda w: reference.backoff_fst_cost(ngrams, w), scale)


def test_ngrams_that_no_sentence_holds_get_no_arcs(model_of):
    ngrams = reference.random_ngrams(0)
    odd = dict.fromkeys([(BOS, BOS), (BOS, BOS, 1), (EOS, 1), (EOS, 1, 2)], (-1, 0))
    clean, fst = (backoff_fst(model_of(each), BOS, EOS) for each in (ngrams, ngrams | odd))
    assert fst.arcs().tolist() == clean.arcs().tolist()


def test_an_unsorted_fst_with_two_paths_for_a_word():
    arcs = [(2, 2, 1, 1), (1, 1, 5, 1), (0, 0, 1, 2), (1, 1, 2, 1), (0, 0, 3, 0)]
    fst = Fst.from_arcs(0, [np.inf, 0.5, np.inf], [0, 0, 0, 2, 2], np.array(arcs, ARC))
    result = add_lm_costs(from_text("0 1 1 0,0,7;0 1 2 0,0,8;1"), FstModel(fst, "G"))
    assert [(path.words, path.cost) for path in all_paths(result)] == [((2,), 1.5), ((1,), 3.5)]


def test_the_last_frames_go_onto_the_last_word_as_in_kaldi():
    lattice = from_text("0 1 1 0,0,7;0 2 2 0,0,7;1 2 3 0,0,8;1 0,0,5;2 0,0,9_9")
    result = add_lm_costs(lattice, load_fst_model(G_FST))
    on_arcs = {(arc["word"], *result.alignment(arc)) for arc in result.arcs}
    assert on_arcs == {(1, 7), (2, 7, 9, 9), (3, 8, 9, 9)}


def test_a_negative_cycle_of_epsilons_is_refused():
    fst = Fst.from_arcs(0, [0], [0, 0], np.array([(0, 0, -1, 0), (1, 1, 1, 0)], ARC))
    with pytest.raises(NnetkitError, match="G has a cycle"):
        add_lm_costs(from_text("0 1 1 0,0,7;1"), FstModel(fst, "G"))


def test_our_const_arpa_file_is_kaldis(tool, tmp_path):
    tool("arpa-to-const-arpa", *SPECIAL_WORDS.split(), DATA / "model.arpa", "ours")
    assert (tmp_path / "ours").read_bytes() == Path(G_CARPA).read_bytes()


def test_our_backoff_fst_has_the_costs_of_kaldis():
    ours = FstModel(backoff_fst(read_numbered_arpa(str(DATA / "model.arpa")), BOS, EOS, 12), "G")
    for lattice in lattices(DATA / "lattices.ark").values():
        both = [add_lm_costs(lattice, model) for model in (ours, load_fst_model(G_FST))]
        assert_same_paths(*map(all_paths, both), 5e-3)


def test_the_tools_and_the_rescorer_give_kaldis_lattices(tool, tmp_path):
    tool("lattice-lmrescore", "--lm-scale=-1", f"ark:{DATA}/lattices.ark", G_FST, "ark:a")
    tool("lattice-lmrescore-const-arpa", "ark:a", f"cat {G_CARPA} |", "ark,t:b")
    ours, kaldis = lattices(tmp_path / "b"), lattices(DATA / "rescored.ark")
    assert ours.keys() == kaldis.keys()
    rescorer = Rescorer(G_FST, G_CARPA)
    for key, lattice in lattices(DATA / "lattices.ark").items():
        for result in (ours[key], rescorer.rescore(lattice)):
            assert_same_paths(all_paths(result), all_paths(kaldis[key]), 5e-3)


def test_kaldi_follows_our_far_links(kaldi, tmp_path):
    model = to_const_arpa(read_numbered_arpa(str(DATA / "model.arpa")), BOS, EOS, 1, max_distance=9)
    assert len(model.far_nodes) > 5
    write_const_arpa(str(tmp_path / "far"), model)
    near, far = (
        kaldi(f"lattice-lmrescore-const-arpa ark:{DATA}/lattices.ark {name} ark,t:-").stdout
        for name in (G_CARPA, "far")
    )
    assert near == far != ""


def test_the_old_form_of_const_arpa(tmp_path):
    model = read_const_arpa(G_CARPA)
    data = b"\0B" + b"".join(struct.pack("<bi", 4, number) for number in model[:4])
    for values, form in zip(model[4:7], ("<bi", "<bq", "<bq"), strict=True):
        data += struct.pack("<bi", 4, len(values))
        data += b"".join(struct.pack(form, values.itemsize, value) for value in values)
    (tmp_path / "old").write_bytes(data)
    np.testing.assert_equal(read_const_arpa(str(tmp_path / "old"))[:7], model[:7])


@pytest.mark.parametrize(
    ("offset", "value", "message"),
    [(2, 2**30, "runs past its end"), (2, -1, "runs past"), (1, 0x7FC00000, "not a number")],
)
def test_a_damaged_node(offset, value, message):
    model = read_const_arpa(G_CARPA)
    nodes = model.nodes.copy()
    nodes[model.unigram_nodes[BOS] - 1 + offset] = value
    with pytest.raises(NnetkitError, match=f"G.carpa is damaged: .*{message}"):
        add_lm_costs(from_text("0 1 1 0,0,;0 1 2 0,0,;0 1 3 0,0,;0;1"), model._replace(nodes=nodes))


def test_a_const_arpa_file_that_is_cut_anywhere_is_said_to_be(tmp_path):
    whole = Path(G_CARPA).read_bytes().rstrip()
    for size in range(16, len(whole), 7):
        (tmp_path / "cut").write_bytes(whole[:size])
        with pytest.raises(NnetkitError, match="cut short"):
            read_const_arpa(str(tmp_path / "cut"))


def test_files_of_another_model_are_refused():
    names = {number: f"w{number}" for number in range(13)}
    Rescorer(G_FST, G_CARPA, Symbols(names, "words.txt"))
    with pytest.raises(NnetkitError, match="has <s> as word 13, which is 'x' in words"):
        Rescorer(G_FST, G_CARPA, Symbols(names | {13: "x", 20: "<s>"}, "words.txt"))
    with pytest.raises(NnetkitError, match=r"has the word 4, which words\.txt lacks"):
        Rescorer(G_FST, G_CARPA, Symbols({1: "a"}, "words.txt"))
    with pytest.raises(NnetkitError, match="allows none of the word sequences"):
        Rescorer(G_FST, G_CARPA).rescore(from_text("0 1 9 0,0,;1"))


def test_an_utterance_is_not_lost_to_a_word_that_the_big_model_lacks(model_of, tmp_path):
    model = to_const_arpa(model_of(reference.random_ngrams(0, words=2)), BOS, EOS)
    write_const_arpa(str(tmp_path / "few"), model)
    lattice = from_text("0 1 3 1,2,5;1")
    assert Rescorer(G_FST, str(tmp_path / "few")).rescore(lattice) is lattice


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("arpa-to-const-arpa model.arpa out", "give --bos-symbol"),
        (
            "arpa-to-const-arpa --bos-symbol=9 --eos-symbol=14 model.arpa out",
            "no unigram for word 9",
        ),
        (f"arpa-to-const-arpa {SPECIAL_WORDS}99 model.arpa out", "unknown word must be"),
        ("lattice-lmrescore-const-arpa ark:13.ark model.arpa ark:out", "see arpa-to-const-arpa"),
        ("lattice-lmrescore-const-arpa ark:13.ark G.fst ark:out", "this file is an OpenFst"),
        ("lattice-lmrescore-const-arpa ark:13.ark G.carpa ark:out", "13, which is <s> in"),
        ("lattice-lmrescore ark:13.ark G.fst ark:out", "all 1 entries were skipped"),
        ("lattice-lmrescore --lm-scale=inf ark:13.ark G.fst ark:out", "must be finite"),
    ],
)
def test_mistakes(error_of, tmp_path, line, message):
    for path in DATA.iterdir():
        (tmp_path / path.name).symlink_to(path)
    (tmp_path / "13.ark").write_text("a \n0 1 13 0,0,\n1\n\n")
    assert message in error_of(*line.split())
    assert not (tmp_path / "out").exists()
