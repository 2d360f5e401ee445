import gzip
from pathlib import Path

import pytest

from tests.support import toy_recognizer as toy
from tests.tool_files.graphs import ARPA

pytest.importorskip("kaldifst")


@pytest.fixture(autouse=True)
def files(tool):
    toy.write_folder(Path("m"))
    Path("m/lexicon.txt").write_text("low L\nhigh H\n")
    toy.write_audio("a.wav", "low high high")


def words_with(tool, lm, *flags):
    Path("lm").write_bytes(lm if isinstance(lm, bytes) else lm.encode())
    tool("nnet-make-graph", "--lm=lm", *flags, "m", "g")
    return tool("nnet-transcribe", "--graph=g/HCLG.fst", "m", "a.wav").stdout.strip()


@pytest.mark.parametrize(
    "lm",
    [
        ARPA,
        gzip.compress(ARPA.encode()),
        ARPA.replace("low", "LOW"),
        ARPA.replace("1=4", "1=6").replace("-1 low", "-1 low\n-2 Low\n-1 <unk>"),
        "Low, high!\r\n\r\nhigh\r\n",
        '["low high"]',
    ],
    ids=["arpa", "gzip", "capitals", "two spellings", "sentences", "json"],
)
def test_any_language_model_gives_a_graph_that_decodes(tool, lm):
    assert words_with(tool, lm) == "a low high high"


def test_added_words_are_recognized_and_context_tells_homophones_apart(tool):
    Path("more").write_text("deep L\ntop H\n")
    lm = "deep top high\nhigh low\n" * 5
    assert words_with(tool, lm, "--extra-lexicon=more") == "a deep top high"


@pytest.mark.parametrize(
    ("lm", "line"),
    [("low\nhigh loud\n", 2), (ARPA.replace("high", "loud"), 8)],
    ids=["text", "arpa"],
)
def test_a_word_without_a_pronunciation_is_named(tool, error_of, lm, line):
    Path("lm").write_text(lm)
    error = error_of("nnet-make-graph", "--lm=lm", "m", "g")
    assert f"lm: m/lexicon.txt lacks 'loud' (line {line})" in error and not Path("g").exists()
    assert "'loud'" in tool("nnet-make-graph", "--lm=lm", "--skip-missing-words", "m", "g").stderr
    assert "low" in tool("nnet-transcribe", "--graph=g/HCLG.fst", "m", "a.wav").stdout.strip()


def test_what_the_folder_lacks_is_named(error_of):
    Path("lm").write_text("low\n")
    Path("other.txt").write_text(toy.PHONES + "X_S 4\n")
    error = error_of("nnet-make-graph", "--lm=lm", "--phones=other.txt", "m", "g")
    assert "other.txt does not belong to m/final.mdl" in error
    for name in ("phones.txt", "lexicon.txt"):
        Path("m", name).unlink()
    error = error_of("nnet-make-graph", "--lm=lm", "m", "g")
    assert "m lacks phones.txt (--phones names one); lexicon.txt" in error


def test_a_lookahead_graph_is_not_spoiled(error_of):
    toy.write_text(Path("g/HCLr.fst"), "")
    assert "lookahead" in error_of("nnet-make-graph", "--lm=m/lexicon.txt", "m", "g")
