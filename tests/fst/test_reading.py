from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.fst.fst import ARC, Fst
from nnetkit.fst.reading import load_fst
from tests.support.fsts import fst_bytes

DATA = Path(__file__).with_name("data")


def assert_same(found, wanted):
    assert found.start == wanted.start
    assert found.states["final_cost"].tolist() == wanted.states["final_cost"].tolist()
    assert found.sources().tolist() == wanted.sources().tolist()
    assert found.arcs().tolist() == wanted.arcs().tolist()


def test_ngram_has_the_arcs_that_openfst_gives_it():
    ngram = load_fst(str(DATA / "Gr.fst"))
    assert_same(ngram, load_fst(str(DATA / "G.fst")))
    assert len(ngram.arcs()) == 12
    assert sorted(ngram.output_symbols.names.values()) == ["<eps>", "<s>", "both", "high", "low"]


def test_lookahead_sets_hold_the_next_words():
    hcl, words = load_fst(str(DATA / "HCLr.fst")), load_fst(str(DATA / "Gr.fst")).output_symbols
    reach, names = hcl.reach, {**words.names, hcl.reach.final_label: "end"}

    def next_words(state):
        first, end = reach.set_starts[reach.set_of_state[state] :][:2]
        return {names[label] for pair in reach.intervals[first:end] for label in range(*pair)}

    assert next_words(2) == {"low", "both"}
    assert next_words(0) == next_words(3) == {"low", "high", "both", "end"}
    assert len(reach.set_starts) - 1 == 2


@pytest.mark.parametrize("kind", ["vector", "const"])
def test_large_file_is_mapped_and_a_pipe_gives_the_same(tmp_path, kind):
    rng = np.random.default_rng(0)
    arcs = np.zeros(50_000, ARC)
    arcs["input"], arcs["output"], arcs["target"] = rng.integers(0, 5000, (3, len(arcs)))
    sources = rng.integers(0, 5000, len(arcs)) * (rng.random(len(arcs)) < 0.8)
    fst = Fst.from_arcs(3, rng.random(5000), sources, arcs)
    (tmp_path / "g").write_bytes(fst_bytes(fst, kind, [f"w{n}" for n in range(20_000)]))
    mapped, piped = load_fst(f"{tmp_path}/g"), load_fst(f"cat {tmp_path}/g |")
    assert not mapped.arc_bytes.flags.writeable
    for found in (mapped, piped):
        assert_same(found, fst)
        assert found.output_symbols.look_up([19_999, 0]) == ["w19999", "w0"]


@pytest.mark.parametrize("name", ["HCLr.fst", "Gr.fst", "G.fst", "HCLG.fst"])
def test_file_cut_short_is_refused(tmp_path, name):
    whole = (DATA / name).read_bytes()
    for size in range(0, len(whole), 5):
        (tmp_path / "cut.fst").write_bytes(whole[:size])
        with pytest.raises(NnetkitError, match=r"cut\.fst"):
            load_fst(f"{tmp_path}/cut.fst")
