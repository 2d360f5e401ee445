"""The tools that generate lattices."""

import os
from pathlib import Path

import numpy as np
import pytest

from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.lattice.edits import scale
from nnetkit.lattice.files import COMPACT_LATTICE
from nnetkit.lattice.paths import best_paths, only_path
from tests.support import toy_recognizer as toy
from tests.support.fsts import compile_fst, fst_bytes

DATA = Path(__file__).parents[1] / "fst" / "data"
LOOKAHEAD = f"{DATA}/HCLr.fst {DATA}/Gr.fst {DATA}/disambig_tid.int"
FLAGS = "--acoustic-scale=0.5 --lattice-beam=5"


@pytest.fixture
def inputs(tmp_path):
    """The matrices serve as features and as scores: the toy network has 3 inputs and outputs."""
    toy.write_model(tmp_path / "final.mdl", priors=[0.7, 0.2, 0.1])
    rng = np.random.default_rng(0)
    with TableWriter(f"ark:{tmp_path}/in.ark", MATRIX) as table:
        for number in range(9):
            table.write(f"u{number}", rng.normal(0, 3, (20 + 9 * number, 3)).astype(np.float32))
    return tmp_path


def best_of_each(archive):
    """The five best paths of each lattice: their words, and their two costs."""
    found = {}
    for key, lattice in TableReader(f"ark:{archive}", COMPACT_LATTICE):
        paths = [only_path(each) for each in best_paths(scale(lattice, acoustic=0.5), 5)]
        costs = [(path.graph_cost, path.acoustic_cost) for path in paths]
        found[key] = [list(path.words) for path in paths], np.array(costs)
    return found


def assert_same_lattices(found, wanted):
    found, wanted = best_of_each(found), best_of_each(wanted)
    assert list(found) == list(wanted) and len(found) == 9
    assert max(len(words) for words, _ in wanted.values()) == 5
    for key, (words, costs) in wanted.items():
        assert found[key][0] == words
        np.testing.assert_allclose(found[key][1], costs, atol=0.06)  # OpenFst rounds lookaheads


def test_the_three_tools_agree(inputs, tool):
    tool("nnet-compute", "--use-priors", "final.mdl", "ark:in.ark", "ark:scores.ark")
    for name, rest in {
        "latgen-faster-mapped": f"{DATA}/HCLG.fst ark:scores.ark ark:1.lats ark,t:1.words",
        "nnet-latgen-faster": f"{DATA}/HCLG.fst ark:in.ark ark:2.lats ark,t:2.words",
        "nnet-latgen-faster-lookahead": f"{LOOKAHEAD} ark:in.ark ark:3.lats ark,t:3.words",
    }.items():
        log = tool(name, *f"{FLAGS} final.mdl {rest}".split()).stderr
        assert "Done 9 utterances, failed for 0" in log
    assert (inputs / "1.lats").read_bytes() == (inputs / "2.lats").read_bytes()
    assert (inputs / "1.words").read_text() == (inputs / "3.words").read_text()
    assert_same_lattices(inputs / "3.lats", inputs / "1.lats")


def test_threads_change_nothing(inputs, tool):
    for threads in (1, 3):
        line = f"--num-threads={threads} final.mdl {LOOKAHEAD} ark:in.ark ark:{threads}.lats"
        tool("nnet-latgen-faster-lookahead", *line.split())
    assert (inputs / "1.lats").read_bytes() == (inputs / "3.lats").read_bytes()


@pytest.mark.parametrize(
    ("name", "graph"),
    [
        ("latgen-faster-mapped", f"{DATA}/HCLG.fst"),
        ("nnet3-latgen-faster", f"{DATA}/HCLG.fst"),
        ("nnet3-latgen-faster-lookahead", LOOKAHEAD),
    ],
    ids=["mapped", "whole", "lookahead"],
)
def test_results_are_kaldis(inputs, tool, kaldi, name, graph):
    def arguments(side):
        return (
            f"{FLAGS} final.mdl {graph} ark:in.ark ark:{side}.lats ark:{side}.words ark:{side}.ali"
        )

    libraries = Path(os.environ["KALDI_BIN"]).parent / "lib" / "fst"
    kaldi(f"LD_LIBRARY_PATH={libraries} {name} {arguments('kaldi')}")
    tool(name.replace("nnet3", "nnet"), *arguments("our").split())
    for kind in ("words", "ali"):
        assert (inputs / f"our.{kind}").read_bytes() == (inputs / f"kaldi.{kind}").read_bytes()
    kaldi("lattice-copy ark:our.lats ark:copied.lats")
    assert_same_lattices(inputs / "copied.lats", inputs / "kaldi.lats")


def test_a_graph_for_each_utterance_and_failed_searches(inputs, tool, error_of):
    graphs = {"u0": "0 0 1 2\n0\n", "u1": "0 0 1 1\n0 1 0 0\n", "u2": "0 1 1 1\n1\n"}
    entries = (
        f"{key} ".encode() + fst_bytes(compile_fst(text), "vector") for key, text in graphs.items()
    )
    (inputs / "graphs.ark").write_bytes(b"".join(entries))
    arguments = ("final.mdl", "ark:graphs.ark", "ark:in.ark", "ark:lats", "ark,t:words")
    log = tool("latgen-faster-mapped", *arguments).stderr
    assert (inputs / "words").read_text() == "u0 " + "2 " * 20 + "\n"
    assert "'u1' is skipped: it reached no final state" in log
    assert "'u2' is skipped: no path through the graph is that long" in log
    assert "'u3' is skipped: the table of graphs has none for it" in log
    assert (
        "Done 2 utterances, failed for 7"
        in tool("latgen-faster-mapped", "--allow-partial", *arguments).stderr
    )
    assert "--lattice-beam" in error_of("latgen-faster-mapped", "--lattice-beam=0", *arguments)
