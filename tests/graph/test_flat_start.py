"""The steps from a topology to chain examples, beside what Kaldi's tools made of the same files.

data/flat_start has the lexicon of tests/support/kaldi_graphs.py. Its triphone model has that
module's odd topology. Each other file there is Kaldi's output for the command that is tested here,
and aligned.cegs is from its chain-get-supervision and nnet3-chain-get-egs.
"""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from nnetkit.fst.acceptor import Acceptor
from nnetkit.fst.acceptor_file import load_acceptor
from nnetkit.fst.reading import FST
from nnetkit.fst.symbols import read_symbols
from nnetkit.fst.weights import pushed_evenly
from nnetkit.hmm.flat_start import Tying
from nnetkit.hmm.tree import Tree
from nnetkit.io.tables import TableReader
from nnetkit.io.tokens import read_object
from nnetkit.train.egs.formats import CHAIN_EXAMPLE
from nnetkit.train.objectives.graph_sums import aligned_sum, sequence_sums
from tests.support.kaldi_graphs import LEXICON

pytest.importorskip("kaldifst")

KALDIS = Path(__file__).parent / "data/flat_start"
MODELS = {"biphone": "biphone.mdl", "triphone": "triphone.trans_mdl"}
EGS_OPTIONS = [
    *("--compress=false", "--num-frames=150,120", "--frame-subsampling-factor=3"),
    *("--left-context=2", "--right-context=1"),
]


@pytest.fixture(autouse=True)
def files(tmp_path):
    shutil.copytree(KALDIS, tmp_path, dirs_exist_ok=True)


def log_probability(graph, frames, seed=0):
    """Of random scores, over all the paths of that length."""
    scores = np.random.default_rng(seed).normal(0, 3, (frames, 60)).astype(np.float32)
    return sequence_sums([graph], [frames], scores, None)


def table(name, holder=CHAIN_EXAMPLE):
    with TableReader(f"ark:{name}", holder) as reader:
        return dict(reader)


def make_graphs(tool, kind):
    tool("compile-train-graphs", f"{kind}.tree", MODELS[kind], "L.fst", "ark:text.int", "ark:fsts")


def get_examples(tool, kind, *normalization, options=EGS_OPTIONS, code=0):
    arguments = *normalization, "ark:feats.ark", "ark:fsts", MODELS[kind], "ark:ours.cegs"
    return tool("nnet-chain-e2e-get-egs", *options, *arguments, code=code)


def test_biphone_trees_and_the_model_are_kaldis(tool):
    tool("gmm-init-biphone", "--shared-phones=sets.int", "topo", 2, "0.mdl", "tree")
    assert Path("tree").read_bytes() == Path("biphone.tree").read_bytes()
    assert Path("0.mdl").read_bytes() == Path("biphone.mdl").read_bytes()
    tying = "--phone-counts=counts.txt", "--min-biphone-count=40", "--min-monophone-count=100"
    options = "--shared-phones=sets.int", "--ci-phones=1:2:3:4:5", *tying
    tool("gmm-init-biphone", *options, "topo", 2, "0.mdl", "tree")
    assert Path("tree").read_bytes() == Path("tied.tree").read_bytes()


def test_the_monophone_tree_has_kaldis_pdfs(tool):
    tool("gmm-init-mono", "--binary=false", "--shared-phones=sets.int", "topo", 2, "0.mdl", "tree")
    with read_object("tree") as ours, read_object("monophone.tree") as theirs:
        trees = Tree.read(ours), Tree.read(theirs)
    for phone, pdf_class in product(range(1, 18), (0, 1)):
        assert trees[0].pdf([phone], pdf_class) == trees[1].pdf([phone], pdf_class) is not None


def test_tying_counts_whole_sets():
    tying = Tying.of_sequences([[1, 3, 4], [2, 4]], [[2, 1], [3, 4]])
    assert (tying.biphone_counts, tying.phone_counts) == ({(1, 3): 2, (3, 3): 1}, {1: 2, 3: 3})


def test_the_phone_language_model_is_kaldis(tool):
    tool("chain-est-phone-lm", "--num-extra-lm-states=10", "ark:phones.int", "lm.fst")
    ours, theirs = load_acceptor("lm.fst"), load_acceptor("phone_lm.fst")
    for our_values, their_values in zip(ours[:6], theirs[:6]):
        np.testing.assert_allclose(our_values, their_values, atol=1e-6)


@pytest.mark.parametrize("kind", MODELS)
def test_the_denominator_has_kaldis_weights(tool, kind):
    tool("chain-make-den-fst", f"{kind}.tree", MODELS[kind], "phone_lm.fst", "den", "normalization")
    for name in ("den", "normalization"):
        ours, theirs = load_acceptor(name), load_acceptor(f"{kind}.{name}.fst")
        assert len(ours.labels) <= 1.1 * len(theirs.labels) and not ours.has_epsilons
        for frames in (20, 30, 40):  # both sides round each cost to a hundredth, several times
            expected = log_probability(theirs, frames, seed=frames)
            assert log_probability(ours, frames, seed=frames) == pytest.approx(expected, abs=0.1)


def test_pushing_keeps_the_paths_and_evens_the_states():
    arcs = [0, 0, 1, 2], [1, 2, 2, 0], [1, 2, 3, 4], [0.5, 3, -1, 2]
    graph = Acceptor.from_arcs(0, [np.inf, 1, 0], *arcs)
    pushed = pushed_evenly(graph)
    sums = np.bincount(pushed.sources, np.exp(-pushed.costs)) + np.exp(-pushed.final_costs)
    np.testing.assert_allclose(sums, sums[0], 1e-4)
    assert log_probability(pushed, 7) == pytest.approx(log_probability(graph, 7), abs=1e-4)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("normalized_later", [False, True])
def test_examples_are_kaldis(tool, kind, normalized_later):
    make_graphs(tool, kind)
    if normalized_later:
        get_examples(tool, kind)
        Path("ours.cegs").rename("plain")
        tool("nnet-chain-normalize-egs", f"{kind}.normalization.fst", "ark:plain", "ark:ours.cegs")
    else:
        get_examples(tool, kind, f"{kind}.normalization.fst")
    ours, theirs = table("ours.cegs"), table(f"{kind}.cegs")
    assert list(ours) == list(theirs) and len(ours) >= 2
    for our, their in zip(ours.values(), theirs.values()):
        np.testing.assert_equal(our.ios, their.ios)
        (our,), (their,) = our.supervisions, their.supervisions
        np.testing.assert_equal(our._replace(graphs=()), their._replace(graphs=()))
        expected = log_probability(their.graphs[0], their.num_frames)
        assert our.graphs[0].start == 0 and np.isfinite(expected)
        assert log_probability(our.graphs[0], our.num_frames) == pytest.approx(expected, abs=0.01)


def test_aligned_examples_are_normalized_as_by_kaldi(tool):
    tool("nnet-chain-normalize-egs", "biphone.normalization.fst", "ark:aligned.cegs", "ark:ours")
    ours, theirs = table("ours"), table("aligned-normalized.cegs")
    assert list(ours) == list(theirs) != []
    scores = np.random.default_rng(0).normal(0, 3, (10, 40)).astype(np.float32)
    for key in theirs:
        found, expected = (
            aligned_sum(each[key].supervisions[0].graphs[0], 1, scores, None)
            for each in (ours, theirs)
        )
        assert found == pytest.approx(expected, abs=0.01)


def test_a_lang_folder_gives_the_graphs_of_kaldis(tool):
    Path("lexicon.txt").write_text(LEXICON)
    tool("nnet-prepare-lang", "lexicon.txt", "lang")
    tool("gmm-init-biphone", "--shared-phones=lang/phones/sets.int", "lang/topo", 2, "mdl", "tree")
    assert Path("tree").read_bytes() == Path("biphone.tree").read_bytes()
    Path("text").write_text("u00 Cab bee, ab a a\nu01 cab dog\nu02 bee-cab , ab bee cab\n")
    options = "--edge-silprob=1", "--between-silprob=0"
    done = tool("chain-text-to-phones", *options, "lang", "ark:text", "ark,t:-", "ark:words")
    assert "'u01': lang has no pronunciation for 'dog'" in done.stderr
    names = read_symbols("lang/phones.txt").look_up(list(map(int, done.stdout.split()[1:8])))
    assert names == ["SIL", "C_B", "A_I", "B_I", "C_E", "A_B", "B_E"]

    tool("compile-train-graphs", "tree", "mdl", "lang/L.fst", "ark:words", "ark:fsts")
    get_examples(tool, "biphone")
    ours = table("ours.cegs")
    make_graphs(tool, "biphone")
    get_examples(tool, "biphone")
    assert list(ours) == ["u00", "u02"]
    for key, example in ours.items():
        graphs = (each.supervisions[0].graphs[0] for each in (example, table("ours.cegs")[key]))
        found, expected = (log_probability(graph, 40) for graph in graphs)
        assert found == pytest.approx(expected, abs=0.01)


def test_graphs_survive_their_text_form(tool):
    make_graphs(tool, "triphone")
    tool("fstcopy", "ark:fsts", "ark,t:text")
    for before, after in zip(table("fsts", FST).values(), table("text", FST).values(), strict=True):
        for field in ("input", "output", "cost", "target"):
            np.testing.assert_allclose(before.arcs()[field], after.arcs()[field], 1e-6)


def test_utterances_that_cannot_be_used_are_named(tool):
    Path("text.int").write_text("u00 5 5\nu01 99\nu02 " + "5 " * 30 + "\nu03 2\n")
    arguments = "biphone.tree", "biphone.mdl", "L.fst", "ark:text.int", "ark:fsts"
    assert "'u01': L.fst has no word number 99" in tool("compile-train-graphs", *arguments).stderr
    log = get_examples(tool, "biphone").stderr
    assert "'u02': its transcript needs 120 output frames, and it has 40" in log and "'u03'" in log
    assert list(table("ours.cegs")) == ["u00"]
    log = get_examples(tool, "biphone", options=["--num-frames=140"], code=1).stderr
    assert "'u00': it has 150 frames, but the nearest of --num-frames is 140" in log

    Path("phones.int").write_text("silence 1\n")
    tool("chain-est-phone-lm", "ark:phones.int", "lm.fst")
    tool("chain-make-den-fst", "biphone.tree", "biphone.mdl", "lm.fst", "den", "silence.fst")
    log = get_examples(tool, "biphone", "silence.fst", code=1).stderr
    assert "'u00': silence.fst has none of its phone sequences" in log


@pytest.mark.parametrize(
    ("text", "command", "message"),
    [
        ("1 2\n3 x\n", "gmm-init-mono --shared-phones=bad topo 2 m t", "bad, line 2: expected"),
        ("1 2\n", "gmm-init-biphone --shared-phones=bad topo 2 m t", "bad: phone 3 is 0 times"),
        ("7\n", "gmm-init-biphone --phone-counts=bad topo 2 m t", "bad, line 1: expected one or"),
        ("", "gmm-init-biphone --ci-phones=99 topo 2 m t", "phone 99 is not in the topology"),
        ("a 1 0\n", "chain-est-phone-lm ark:bad lm", "key 'a': phones are numbered from 1"),
        ("", "chain-est-phone-lm ark:bad lm", "it is empty"),
        ("", "chain-make-den-fst tied.tree biphone.mdl phone_lm.fst d n", "does not belong to"),
        ("", "chain-make-den-fst biphone.tree biphone.mdl biphone.den.fst d n", "not among the"),
    ],
)
def test_bad_input(error_of, text, command, message):
    Path("bad").write_text(text)
    assert message in error_of(*command.split())


@pytest.mark.parametrize("kind", MODELS)
def test_kaldi_finds_the_same_objective_with_our_files(tool, kaldi, kind):
    tool("chain-make-den-fst", f"{kind}.tree", MODELS[kind], "phone_lm.fst", "den", "normalization")
    make_graphs(tool, kind)
    get_examples(tool, kind, "normalization")
    (example, *_) = table("ours.cegs").values()
    Path("config").write_text(
        "input-node name=input dim=2\ncomponent name=affine type=AffineComponent input-dim=2 "
        f"output-dim={example.supervisions[0].num_pdfs}\n"
        "component-node name=affine component=affine input=input\n"
        "output-node name=output input=affine\n"
    )
    kaldi("nnet3-init config 0.raw")
    logs = [
        kaldi(f"nnet3-chain-compute-prob 0.raw {den} ark:{examples}").stderr
        for den, examples in (("den", "ours.cegs"), (f"{kind}.den.fst", f"{kind}.cegs"))
    ]
    ours, theirs = (float(log.split("for 'output' is ")[1].split()[0]) for log in logs)
    assert ours == pytest.approx(theirs, abs=1e-3) and ours < -0.1

    arguments = f"normalization ark:feats.ark ark:fsts {MODELS[kind]} ark:from-our-graphs"
    kaldi(f"nnet3-chain-e2e-get-egs {' '.join(EGS_OPTIONS)} {arguments}")
    log = kaldi("nnet3-chain-compute-prob 0.raw den ark:from-our-graphs").stderr
    assert float(log.split("for 'output' is ")[1].split()[0]) == pytest.approx(ours, abs=1e-3)
