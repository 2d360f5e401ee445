"""Kaldi's scripts for scoring lattices run unchanged, on the toy recognizer of two tones."""

import pytest

from nnetkit.decode.graph import read_graph
from nnetkit.decode.search import Decoder, Search, SearchOptions
from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.lattice.determinize import determinize
from nnetkit.lattice.edits import scale
from nnetkit.lattice.files import COMPACT_LATTICE
from tests.support import toy_recognizer as toy
from tests.tool_files.lattices import WORD_FILES

GRAPH, DECODE = "exp/toy/graph", "exp/toy/decode"
# Each script tries one weight and one penalty, since every command starts a Python.
SCORING = "--min-lmwt 10 --max-lmwt 10 --word-ins-penalty 0.5"


def write_lattices(recipe):
    graph, pdfs = read_graph(str(recipe / GRAPH / "HCLG.fst")), toy.transitions().pdf_of_transition
    decoder = Decoder(graph, pdfs, SearchOptions(acoustic_scale=1.0))
    with TableWriter(f"ark:{recipe / DECODE}/lat.1", COMPACT_LATTICE) as writer:
        for key, scores in TableReader(f"ark:{recipe / 'scores.ark'}", MATRIX):
            search = Search(decoder, lattice_beam=8)
            search.accept(scores)
            writer.write(key, scale(determinize(search.lattice(), 8).lattice, acoustic=10))


@pytest.fixture(scope="module")
def decoded(recipe):
    """One word of the 24 in its transcripts is wrong."""
    toy.write_model(recipe / "exp/toy/final.mdl")
    toy.write_graph(recipe / GRAPH / "HCLG.fst")
    for name, text in {
        "conf/fbank.conf": toy.FBANK_CONF,
        "exp/toy/phones.txt": toy.PHONES,
        f"{GRAPH}/phones.txt": toy.PHONES,
        f"{GRAPH}/words.txt": toy.WORDS + "<unk> 3\n",
        f"{GRAPH}/oov.txt": "<unk>\n",
        f"{GRAPH}/oov.int": "3\n",
        f"{GRAPH}/phones/optional_silence.int": "1\n",
        f"{GRAPH}/phones/silence.csl": "1\n",
        f"{GRAPH}/phones/word_boundary.int": WORD_FILES["word_boundary.int"],
    }.items():
        recipe.write(name, text)
    recipe.run(
        "mkdir data/test; cp data/train/{wav.scp,utt2spk,spk2utt} data/test; "
        "awk 'NR == 1 { $2 = \"<unk>\" } 1' data/train/text > data/test/text; "
        "steps/make_fbank.sh --nj 1 data/test; "
        "nnet3-compute exp/toy/final.mdl scp:data/test/feats.scp ark:scores.ark"
    )
    recipe.write(f"{DECODE}/num_jobs", "1\n")
    write_lattices(recipe)
    recipe.run(
        f"gzip {DECODE}/lat.1; steps/diagnostic/analyze_lats.sh {GRAPH} {DECODE}; "
        f"steps/score_kaldi.sh {SCORING} data/test {GRAPH} {DECODE}"
    )
    return recipe


def test_decoding_is_scored_and_analyzed(decoded):
    def read(name):
        return (decoded / DECODE / name).read_text()

    assert read("scoring_kaldi/best_wer").startswith("%WER 4.17 [ 1 / 24, 0 ins, 0 del, 1 sub ]")
    assert "substitution <unk>" in " ".join(read("scoring_kaldi/wer_details/ops").split())
    assert read("scoring_kaldi/wer_details/wer_bootci").startswith("Set1: %WER 4.")
    assert "Overall, lattice depth" in read("log/analyze_lattice_depth_stats.log")
    assert "The optional-silence phone SIL occupies" in read("log/analyze_alignments.log")


def test_scoring_by_least_risk(decoded):
    decoded.run(
        f"cp -r {DECODE} {DECODE}_mbr; rm -r {DECODE}_mbr/scoring_kaldi; steps/score_kaldi.sh "
        f"{SCORING} --decode-mbr true --stats false data/test {GRAPH} {DECODE}_mbr"
    )
    assert (decoded / f"{DECODE}_mbr/scoring_kaldi/best_wer").read_text().startswith("%WER 4.17")


def test_the_oracle_error_rate(decoded):
    output = decoded.run(f"steps/oracle_wer.sh data/test {GRAPH} {DECODE}")
    assert "4.17% [ 1 / 24, 0 insertions, 0 deletions, 1 substitutions ]" in output
