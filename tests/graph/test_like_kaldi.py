"""Our graphs beside those of prepare_lang.sh, format_lm.sh and mkgraph.sh."""

from pathlib import Path

import numpy as np
import pytest

from nnetkit.asr.alignment import LexiconGraphs
from nnetkit.asr.layouts import open_folder
from nnetkit.cli.graph._inputs import InputOptions, load_inputs
from nnetkit.decode.graph import read_graph
from nnetkit.decode.search import Decoder, SearchOptions
from nnetkit.hmm.transitions import read_transition_model
from nnetkit.io.holders import INT_VECTOR, MATRIX
from nnetkit.io.tables import TableReader, TableWriter
from tests.support.kaldi_graphs import make_model_and_graph

pytest.importorskip("kaldifst")


@pytest.mark.parametrize(
    ("width", "center", "positions", "odd_topology"),
    [(3, 1, True, False), (2, 1, False, True), (4, 1, False, False)],
)
def test_best_paths_and_their_costs(tool, kaldi, tmp_path, width, center, positions, odd_topology):
    make_model_and_graph(kaldi, tmp_path, width, center, positions, odd_topology)
    tool("nnet-make-graph", "--lexicon=dict/lexiconp.txt", "--lm=lm.arpa", "m", "ours")
    tables = ["words.txt", "phones.txt", "num_pdfs", "phones/silence.csl"]
    for name in tables + ["phones/word_boundary.int"] * positions:
        assert Path("ours", name).read_text() == Path("theirs", name).read_text(), name
    lexicons = (Path(each, "phones/align_lexicon.int").read_text() for each in ("ours", "theirs"))
    assert len({frozenset(text.splitlines()) for text in lexicons}) == 1

    model = read_transition_model("m/final.mdl")
    assert len(model.tuples) > len(np.unique(model.tuples[:, :2], axis=0)), "context must count"
    ours, theirs = (
        Decoder(read_graph(f"{each}/HCLG.fst"), model.pdf_of_transition, SearchOptions(1, 1e4))
        for each in ("ours", "theirs")
    )
    rng, words = np.random.default_rng(1), {}
    with TableWriter("ark:scores.ark", MATRIX) as table:
        for frames in range(10, 90, 4):
            scores = rng.normal(0, 4, (frames, model.num_pdfs)).astype(np.float32)
            found, expected = ours.decode(scores), theirs.decode(scores)
            assert found.words == expected.words
            assert found.cost == pytest.approx(expected.cost, abs=0.02)
            pdfs = model.pdf_of_transition
            assert np.array_equal(pdfs[found.alignment], pdfs[expected.alignment])
            table.write(f"u{frames}", scores)
            words[f"u{frames}"] = found.words
    assert len({word for each in words.values() for word in each}) >= 4

    kaldi(
        "latgen-faster-mapped --acoustic-scale=1 --beam=1000 --lattice-beam=1 m/final.mdl "
        "ours/HCLG.fst ark:scores.ark ark:/dev/null ark:words.ark"
    )
    with TableReader("ark:words.ark", INT_VECTOR) as table:
        assert {key: each.tolist() for key, each in table} == words


@pytest.mark.parametrize(
    ("width", "positions", "odd_topology"), [(3, True, False), (2, False, True)]
)
def test_a_transcripts_graph(kaldi, tmp_path, monkeypatch, width, positions, odd_topology):
    monkeypatch.chdir(tmp_path)
    make_model_and_graph(kaldi, tmp_path, width, 1, positions, odd_topology)
    folder = open_folder(Path("m"))
    hmms, _, lexicon, pause = load_inputs(folder, InputOptions(lexicon="dict/lexiconp.txt"))
    transcripts = {
        key: words for key, *words in map(str.split, Path("text").read_text().splitlines())
    }
    rng, ours = np.random.default_rng(2), {}
    with TableWriter("ark:scores.ark", MATRIX) as table:
        for key, words in transcripts.items():
            graph = LexiconGraphs(hmms, lexicon, pause).graph(list(map(lexicon.find, words)))
            scores = rng.normal(0, 4, (90, hmms.model.num_pdfs)).astype(np.float32)
            decoder = Decoder(graph, hmms.model.pdf_of_transition, SearchOptions(1, 1e4))
            ours[key] = decoder.decode(scores).alignment
            table.write(key, scores)
    kaldi(
        "compile-train-graphs m/tree m/final.mdl lang/L.fst ark:text.int ark:- | "
        "align-compiled-mapped --self-loop-scale=0.1 --beam=1e4 m/final.mdl ark:- ark:scores.ark "
        "ark:ali.ark"
    )
    pdfs = hmms.model.pdf_of_transition
    with TableReader("ark:ali.ark", INT_VECTOR) as table:
        theirs = {key: pdfs[alignment].tolist() for key, alignment in table}
    # Without positions, the word !sil and a pause are the same phone. Kaldi adds up the
    # probabilities of such equal paths, where we take the best.
    compared = [key for key, words in transcripts.items() if positions or "!sil" not in words]
    assert len(compared) >= 8
    for key in compared:
        assert pdfs[ours[key]].tolist() == theirs[key], key


def test_the_digits_model_decodes_with_a_graph_from_its_words(tool, shared):
    folder = shared / "digits-model"
    spoken = dict(map(str.split, (folder / "hyp-isolated.txt").read_text().splitlines()[::10]))
    Path("phrases").write_text("\n".join(set(spoken.values())))
    tool("nnet-make-graph", "--lm=phrases", folder, "g")
    files = [shared / f"corpora/fsdd/recordings/{key}.wav" for key in spoken]
    lines = tool("nnet-transcribe", "--graph=g/HCLG.fst", folder, *files).stdout.splitlines()
    assert dict(map(str.split, lines)) == spoken
