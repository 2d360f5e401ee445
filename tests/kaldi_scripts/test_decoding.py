"""Kaldi's scripts for decoding and scoring run unchanged, on the toy recognizer of two tones."""

import pytest

from tests.support import toy_recognizer as toy
from tests.tool_files.lattices import WORD_FILES

GRAPH, DECODE = "exp/toy/graph", "exp/toy/decode"
# Each script tries one weight and one penalty, since every command starts a Python.
SCORING = "--min-lmwt 10 --max-lmwt 10 --word-ins-penalty 0.5"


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
        "mkdir -p data/test local; cp data/train/{wav.scp,utt2spk,spk2utt} data/test; "
        "awk 'NR == 1 { $2 = \"<unk>\" } 1' data/train/text > data/test/text; "
        "ln -s ../steps/score_kaldi.sh local/score.sh; "
        "steps/make_fbank.sh --nj 1 data/test; steps/compute_cmvn_stats.sh data/test; "
        "steps/nnet3/decode.sh --nj 2 --acwt 1.0 --post-decode-acwt 10.0 "
        f"--scoring-opts '{SCORING}' {GRAPH} data/test {DECODE}"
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
