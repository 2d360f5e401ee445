import gzip
from pathlib import Path

import numpy as np
import pytest

from nnetkit.lm.mixing import with_addition
from nnetkit.lm.phrases import phrase_fst
from tests.support import toy_recognizer as toy
from tests.support.audio_files import write_wav
from tests.support.speech_folders import lookahead_layout, tones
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


@pytest.mark.parametrize("relabeled", [False, True])
def test_a_lookahead_folder_keeps_its_language_model(tool, relabeled):
    lookahead_layout(Path("vosk"), relabeled)
    Path("more").write_text("wail H SIL L SIL H\n")
    Path("new").write_text("wail\n")
    words = ["nnet-make-graph", "--extra-lexicon=more", "--add=new", "--add-share=1", "vosk", "g"]
    toy.write_text(Path("vosk/graph/phones.txt"), toy.PHONES.replace("_S", ""))
    tool(*words)
    write_wav("a.wav", tones("low high low high low"), 8000)
    found = tool("nnet-transcribe", "--graph=g/HCLr.fst", "vosk", "a.wav").stdout
    assert found.split() == ["a", "low", "wail", "low"]


def test_words_are_added_to_the_language_model_of_a_whole_graph(tool):
    toy.write_graph(Path("m/G.fst"), text="0 0 1 1 3\n0 0 2 2 9\n0\n")
    Path("more").write_text("top H\n")
    tool("nnet-make-graph", "--extra-lexicon=more", "m", "g")
    found = tool("nnet-transcribe", "--graph=g/HCLG.fst", "m", "a.wav").stdout
    assert found.split() == ["a", "low", "top", "top"]


def test_a_folder_without_a_language_model_cannot_be_added_to(error_of):
    assert "lacks Gr.fst or G.fst" in error_of("nnet-make-graph", "--add=m/lexicon.txt", "m", "g")


def test_an_addition_changes_no_cost_of_the_base():
    base = phrase_fst([[1, 2], [2]])
    mixed = with_addition(base, phrase_fst([[3, 4]]), 0.1)
    assert cost_of(mixed, [1, 2]) == pytest.approx(cost_of(base, [1, 2]))
    assert cost_of(base, [1, 3, 4, 2]) == np.inf
    assert cost_of(mixed, [1, 3, 4, 2]) < cost_of(mixed, [1, 4, 3, 2]) < np.inf
    again = with_addition(mixed, phrase_fst([[5, 6]]), 0.1)
    assert cost_of(again, [1, 5, 6, 2]) == pytest.approx(cost_of(mixed, [1, 3, 4, 2]))


def cost_of(fst, words, state=None):
    """Of the best path."""
    state = fst.start if state is None else state
    ways = [np.inf if words else fst.states["final_cost"][state]]
    for _, word, cost, target in fst.arcs()[fst.sources() == state].tolist():
        if not word or words[:1] == [word]:
            ways.append(cost + cost_of(fst, words[1:] if word else words, target))
    return min(ways)


def test_a_lookahead_graph_is_not_spoiled(error_of):
    toy.write_text(Path("g/HCLr.fst"), "")
    assert "not fit g/HCLr.fst" in error_of("nnet-make-graph", "--lm=m/lexicon.txt", "m", "g")
