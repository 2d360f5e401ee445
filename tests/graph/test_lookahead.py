"""Adding words and sentences to lookahead graphs.

data/lookahead has two from Kaldi's mkgraph_lookahead.sh --self-loop-scale 1.0, with the lexicon
and language model of tests/support/kaldi_graphs.py, and as deployed: without tree or lexicon.
The triphone graph was made without the last fstdeterminizestar, which never ends for it.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from nnetkit.asr.vocabulary import Vocabulary
from nnetkit.cli.graph._inputs import read_tree
from nnetkit.decode.graph import read_lookahead_graph, whole_graph
from nnetkit.decode.search import Decoder, SearchOptions
from nnetkit.fst.acceptor import Acceptor
from nnetkit.fst.reading import load_fst
from nnetkit.fst.symbols import read_symbols
from nnetkit.graph.hmms import HmmSet
from nnetkit.graph.lexicon import read_lexicon
from nnetkit.graph.lexicon_fst import Pause
from nnetkit.graph.phones import PhoneSet
from nnetkit.graph.transcript import transcript_graph
from nnetkit.hmm.transitions import read_transition_model
from nnetkit.io.holders import INT_VECTOR, MATRIX
from nnetkit.io.tables import TableReader, TableWriter
from tests.support import toy_recognizer as toy
from tests.support.kaldi_graphs import LEXICON

DATA = Path(__file__).parent / "data"
TREES = {"biphone": DATA / "flat_start/biphone.tree", "triphone": DATA / "lookahead/triphone.tree"}
# Two that start alike, a homophone of an old word, and another way to say an old word.
NEW_WORDS = "cabba C A B A\ncabab C A B A B\nabe A B\nbee B A B\n"
WIDE_BEAM = SearchOptions(1, 1e4)


@pytest.fixture(autouse=True)
def files(tool):
    shutil.copytree(DATA / "lookahead", ".", dirs_exist_ok=True)
    Path("new").write_text(NEW_WORDS)
    Path("all").write_text(LEXICON + NEW_WORDS)


def graph_in(folder):
    names = (f"{folder}/{name}" for name in ("HCLr.fst", "Gr.fst", "disambig_tid.int"))
    return read_lookahead_graph(*names)


def decode(kind, graph, scores):
    pdfs = read_transition_model(f"{kind}/final.mdl").pdf_of_transition
    path = Decoder(graph, pdfs, WIDE_BEAM).decode(scores)
    return path, pdfs[path.alignment].tolist()


def true_graph(kind, text):
    """Of the transcript, from the real tree and the whole lexicon."""
    model = read_transition_model(f"{kind}/final.mdl")
    hmms = HmmSet(model, read_tree(str(TREES[kind]), model, kind), 1, 1)
    lexicon = read_lexicon(["all"], PhoneSet(read_symbols(f"{kind}/graph/phones.txt")))
    words = [lexicon.pronunciations[lexicon.find(word)] for word in text.split()]
    return whole_graph(transcript_graph(hmms, words, Pause(1, 0.5)), "the transcript")


def forced_graph(folder, text):
    """The folder's HCL with a G of only this transcript."""
    graph = graph_in(folder)
    vocabulary, count = Vocabulary(graph.words, Path(folder, "Gr.fst")), len(text.split())
    labels = vocabulary.lexicon_labels(np.array(list(map(vocabulary.find, text.split()))))
    arcs = range(count), range(1, count + 1), labels, [0] * count
    line = Acceptor.from_arcs(0, [np.inf] * count + [0], *arcs)
    return graph.lexicon.with_grammar(line.as_fst(), "the transcript")


def random_scores(seed):
    return np.random.default_rng(seed).normal(0, 4, (40, 40)).astype(np.float32)


def speech(kind, text):
    """Scores that favour one way to say it."""
    scores = random_scores(0)[:, : read_transition_model(f"{kind}/final.mdl").num_pdfs]
    _, pdfs = decode(kind, true_graph(kind, text), scores)
    return 30 * np.eye(scores.shape[1], dtype=np.float32)[pdfs]


def recognized(kind, folder, scores):
    numbers = decode(kind, graph_in(folder), scores)[0].words
    return " ".join(read_symbols(f"{folder}/words.txt").look_up(numbers))


@pytest.mark.parametrize("flags", [[], [f"--tree={TREES['biphone']}"]], ids=["read back", "tree"])
def test_new_words_have_the_paths_and_costs_of_a_graph_built_with_them(tool, flags):
    tool("nnet-make-graph", "--extra-lexicon=new", *flags, "biphone", "g")
    texts = "cabba", "a cabab cab", "cabba cabab abe", "ab bee bee a", "cab abe ab", "a cab"
    for seed, text in enumerate(texts * 3):
        scores = random_scores(seed)
        found, pdfs = decode("biphone", forced_graph("g", text), scores)
        expected, true_pdfs = decode("biphone", true_graph("biphone", text), scores)
        assert found.is_complete and pdfs == true_pdfs, text
        assert found.cost == pytest.approx(expected.cost, abs=0.02), text


@pytest.mark.parametrize("kind", TREES)
def test_new_words_are_recognized_among_old_ones(tool, kind):
    Path("new").write_text("caccab C A C C A B\n")
    Path("all").write_text(LEXICON + "caccab C A C C A B\n")
    tool("nnet-make-graph", "--extra-lexicon=new", f"--tree={TREES[kind]}", kind, "g")
    for text in ("caccab", "cab caccab cab", "caccab caccab"):
        assert recognized(kind, "g", speech(kind, text)) == text
    old = speech(kind, "cab a cab")
    before, after = (decode(kind, graph_in(each), old)[0] for each in (f"{kind}/graph", "g"))
    assert before.words == after.words and before.cost == pytest.approx(after.cost, abs=1e-3)


@pytest.mark.parametrize("kind", TREES)
def test_the_lookahead_data_holds_every_word_that_can_come_next(tool, kind):
    tool("nnet-make-graph", "--extra-lexicon=new", f"--tree={TREES[kind]}", kind, "g")
    hcl = load_fst("g/HCLr.fst")
    reach, arcs, sources = hcl.reach, hcl.arcs(), hcl.sources()
    sets = [
        {label for begin, end in intervals for label in range(begin, end)}
        for intervals in np.split(reach.intervals, reach.set_starts[1:-1])
    ]
    ahead = [sets[number] for number in reach.set_of_state]
    for source, (_, word, _, target) in zip(sources, arcs.tolist()):
        assert word in ahead[source] if word else ahead[target] <= ahead[source]
    assert (np.diff(arcs["output"])[np.diff(sources) == 0] >= 0).all()
    assert sum(len(each) == 1 for each in ahead[-30:]) > 3, "inside a word, little can follow"


def test_sentences_need_no_tree_and_leave_the_hcl_alone(tool):
    scores = speech("triphone", "cab ab cab")
    (other,) = {"ab", "bee"} - set(recognized("triphone", "triphone/graph", scores).split())
    Path("sentences").write_text(f"Cab {other} cab.\n")
    tool("nnet-make-graph", "--add=sentences", "--add-share=1", "triphone", "g")
    assert recognized("triphone", "g", scores) == f"cab {other} cab"
    assert Path("g/HCLr.fst").read_bytes() == Path("triphone/graph/HCLr.fst").read_bytes()
    tool("nnet-make-graph", "--lm=sentences", "triphone", "g")
    assert recognized("triphone", "g", scores) == f"cab {other} cab"
    assert set(recognized("triphone", "g", speech("triphone", "a")).split()) <= {"cab", other}


def test_words_are_added_in_place_time_after_time(tool):
    entries = {"cac": "C A C", "cacca": "C A C C A", "bac": "B A C"}
    Path("all").write_text(LEXICON + "".join(f"{w} {phones}\n" for w, phones in entries.items()))
    Path("sentences").write_text("cab\n")
    for word, phones in entries.items():
        Path("new").write_text(f"{word} {phones}\n")
        flags = "--extra-lexicon=new", "--add=sentences", f"--tree={TREES['biphone']}"
        tool("nnet-make-graph", *flags, "biphone", "biphone/graph")
    text = "bac cab cacca cac"
    assert recognized("biphone", "biphone/graph", speech("biphone", text)) == text


def test_a_dictionary_gives_only_the_words_that_are_missing(tool):
    Path("sentences").write_text("a Cabab\n")
    tool("nnet-make-graph", "--lexicon=all", "--add=sentences", "biphone", "g")
    assert {"cabab", "cabba"} & set(Path("g/words.txt").read_text().split()) == {"cabab"}


@pytest.mark.parametrize("kind", TREES)
def test_pronunciations_are_read_back(tool, error_of, kind):
    lines = tool("nnet-pronounce", kind, "A", "bee", "cab", "!sil").stdout.splitlines()
    assert lines == ["A A", "A B A", "bee A B", "cab C A B C", "!sil SIL"]
    assert "HCLr.fst lacks 'dog', '#0'" in error_of("nnet-pronounce", kind, "dog", "a", "#0")


@pytest.mark.parametrize("table", [None, toy.PHONES], ids=["no phones.txt", "another model's"])
def test_words_are_spelled_by_known_words_or_by_numbered_phones(tool, table):
    Path("new").write_text("cabab = cab bee\ncc p14 p14\n")
    phones = Path("biphone/graph/phones.txt")
    phones.write_text(table) if table else phones.unlink()
    done = tool("nnet-make-graph", "--extra-lexicon=new", "biphone", "biphone/graph")
    assert "phones go by their numbers" in done.stderr and "p14_B p14_E" in done.stderr
    lines = tool("nnet-pronounce", "biphone", "cabab", "cc").stdout.splitlines()
    assert lines == ["cabab p14 p6 p10 p14 p6 p10", "cc p14 p14"]


def test_what_cannot_be_read_back_is_named(error_of):
    error = error_of("nnet-make-graph", "--extra-lexicon=new", "triphone", "g")
    assert "triphone lacks tree" in error and "depend on more than the phone before" in error
    Path("sentences").write_text("a\ncab dog\n")
    error = error_of("nnet-make-graph", "--add=sentences", "biphone", "g")
    assert "HCLr.fst lacks 'dog' (line 2); give a pronunciation with --extra-lexicon" in error
    Path("new").write_text("x = cab dog\n")
    error = error_of("nnet-make-graph", "--extra-lexicon=new", "biphone", "g")
    assert "new, line 1, word 'x': biphone/graph/HCLr.fst lacks 'dog'" in error
    for name, message in (
        ("phones.txt phones/word_boundary.int", "lacks phones.txt"),
        ("words.txt", "lacks words.txt"),
        ("Gr.fst", "lacks biphone/graph/Gr.fst"),
    ):
        for each in name.split():
            Path("biphone/graph", each).unlink()
        assert message in error_of("nnet-make-graph", "--extra-lexicon=new", "biphone", "g")
    assert not Path("g").exists()
    toy.write_text(Path("g/HCLG.fst"), "")
    assert "would hide" in error_of("nnet-make-graph", "--add=sentences", "triphone", "g")


@pytest.mark.parametrize("kind", TREES)
def test_openfst_composes_the_new_pair_to_the_same_words(tool, kaldi, kind):
    tool("nnet-make-graph", "--extra-lexicon=new", f"--tree={TREES[kind]}", kind, "g")
    expected = {}
    with TableWriter("ark:scores", MATRIX) as table:
        for number, text in enumerate(["cabab", "a cabba cab", "cabba cabab bee", "cab a"]):
            table.write(f"u{number}", speech(kind, text))
            expected[f"u{number}"] = decode(kind, graph_in("g"), speech(kind, text))[0].words
    kaldi(
        'LD_LIBRARY_PATH="$KALDI_BIN/../lib/fst" fstcompose g/HCLr.fst g/Gr.fst | '
        "fstrmsymbols g/disambig_tid.int > HCLG.fst; latgen-faster-mapped --acoustic-scale=1 "
        f"--beam=1000 --lattice-beam=1 {kind}/final.mdl HCLG.fst ark:scores ark:/dev/null ark:words"
    )
    with TableReader("ark:words", INT_VECTOR) as table:
        assert {key: words.tolist() for key, words in table} == expected
    assert max(map(max, expected.values())) > 8, "new words must be among them"
