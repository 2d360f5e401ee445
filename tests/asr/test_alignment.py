import re
from pathlib import Path

import numpy as np
import pytest

from nnetkit.asr.results import Word
from nnetkit.asr.textgrid import textgrid
from tests.support import toy_recognizer as toy
from tests.support.audio_files import read_wav, write_wav
from tests.support.speech_folders import lookahead_layout


@pytest.fixture(autouse=True)
def files(tool):
    """The model has no graph. In a.wav, the words run from 0.3 to 0.6 s and from 0.9 to 1.2 s."""
    toy.write_folder(Path("m"))
    Path("m/HCLG.fst").unlink()
    Path("m/lexicon.txt").write_text("low L\nhigh H\n")
    toy.write_audio("a.wav", "low high")
    write_data("a low high\n", "a a.wav\n")


def write_data(text, wav_scp):
    toy.write_text(Path("d/text"), text)
    toy.write_text(Path("d/wav.scp"), wav_scp)


def assert_ctm(path, *expected):
    lines = [line.split() for line in Path(path).read_text().splitlines()]
    assert [(key, word) for key, _, _, _, word in lines] == [each[:2] for each in expected]
    times = [(float(start), float(start) + float(length)) for _, _, start, length, _ in lines]
    np.testing.assert_allclose(times, [each[2:] for each in expected], atol=0.035)


@pytest.mark.parametrize("phones", [toy.PHONES, toy.PHONES.replace("_S", "")])
def test_words_phones_and_transitions(tool, phones):
    Path("m/phones.txt").write_text(phones)
    write_data("a Low, - HIGH!\r\n", "a a.wav\n")
    tool("nnet-align", "--phone-ctm=phones", "--alignments=ark:ali", "m", "d", "out")
    assert_ctm("out", ("a", "Low,", 0.3, 0.6), ("a", "HIGH!", 0.9, 1.2))
    names = ["SIL", "L", "SIL", "H", "SIL"]
    assert_ctm("phones", *(("a", name, 0.3 * n, 0.3 * n + 0.3) for n, name in enumerate(names)))
    found = tool("ali-to-phones", "m/final.mdl", "ark:ali", "ark,t:-").stdout
    assert found.split() == ["a", "1", "2", "1", "3", "1"]


def test_a_lookahead_model_needs_no_lexicon(tool):
    lookahead_layout(Path("vosk"), relabeled=True)
    write_data("a low shrill\n", "a a.wav\n")
    assert "lacks 'shrill'; aligned as the unknown" in tool("nnet-align", "vosk", "d", "out").stderr
    assert_ctm("out", ("a", "low", 0.3, 0.6), ("a", "shrill", 0.9, 1.2))


@pytest.mark.parametrize("word", ["low-high", "저는."])
def test_a_word_may_be_made_of_the_lexicons_words(tool, word):
    Path("m/lexicon.txt").write_text("low L\nhigh H\n저 L\n는 H\n", "utf-8")
    Path("d/text").write_text(f"a {word}\n", "utf-8")
    tool("nnet-align", "m", "d", "out")
    assert_ctm("out", ("a", word, 0.3, 1.2))


def test_segments(tool):
    write_data("one low\ntwo high\n", "a a.wav\n")
    Path("d/segments").write_text("one a 0.1 0.7\ntwo a 0.7 -1\n")
    tool("nnet-align", "m", "d", "out")
    assert_ctm("out", ("a", "low", 0.3, 0.6), ("a", "high", 0.9, 1.2))
    tool("nnet-align", "--use-segments=false", "m", "d", "out")
    assert_ctm("out", ("one", "low", 0.2, 0.5), ("two", "high", 0.2, 0.5))


def test_each_failure_is_named_and_the_others_are_kept(tool):
    write_wav("tiny.wav", np.zeros(10), 8000)
    write_data(
        f"long {'low ' * 200}\nodd low lowhigh\nlost low\nmute low\ntiny low\na low high\nquiet\n",
        "long a.wav\nodd a.wav\nlost no.wav\nuntold a.wav\ntiny tiny.wav\na a.wav\nquiet a.wav\n",
    )
    stderr = tool("nnet-align", "m", "d", "out", code=1).stderr
    causes = {
        "long": "200 words cannot be aligned",
        "odd": "lacks 'lowhigh'",
        "lost": "no.wav",
        "mute": "wav.scp has no line",
        "untold": "text has no line",
        "tiny": "shorter than one frame",
    }
    for key, cause in causes.items():
        assert re.search(f"Not aligned: .*'{key}'.*{cause}", stderr), key
    assert "6 of 8 utterances" in stderr
    assert_ctm("out", ("a", "low", 0.3, 0.6), ("a", "high", 0.9, 1.2))


def test_nothing_is_written_if_all_fail(error_of):
    write_data("a loud\n", "a a.wav\n")
    assert "no utterance" in error_of("nnet-align", "m", "d", "out") and not Path("out").exists()


def test_a_key_cannot_lead_a_textgrid_out_of_its_folder(tool):
    write_data("../a low high\n", "../a a.wav\n")
    tool("nnet-align", "--textgrid-dir=grids", "m", "d", "out")
    labels = re.findall(r'text = "(.*)"', Path("grids/..%2Fa.TextGrid").read_text())
    assert labels[:10] == ["", "low", "", "high", "", "SIL", "L", "SIL", "H", "SIL"]


def test_a_tier_covers_the_audio_exactly():
    text = textgrid({"words": [Word('"a"', 0.5, 1), Word("b", 1, 2.02)]}, 2)
    intervals = re.findall(r"\]:\s+xmin = (.*)\s+xmax = (.*)\s+text = (.*)", text)
    assert intervals == [("0", "0.5", '""'), ("0.5", "1", '"""a"""'), ("1", "2", '"b"')]


def test_each_digit_lies_in_its_own_recording(tool, shared):
    names = [f"{digit}_theo_0" for digit in (3, 3, 0, 8, 7, 1)]
    parts = [read_wav(shared / f"corpora/fsdd/recordings/{name}.wav") for name in names]
    write_wav("a.wav", np.concatenate(parts) / 32768, 8000)
    write_data("a three three zero eight seven one\n", "a a.wav\n")
    tool("nnet-align", shared / "digits-model", "d", "out")
    starts, lengths = np.loadtxt("out", usecols=(2, 3)).T
    ends = np.cumsum([len(part) / 8000 for part in parts])
    assert ends.searchsorted(starts + lengths / 2).tolist() == list(range(6))
