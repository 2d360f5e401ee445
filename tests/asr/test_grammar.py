import gzip
import math
from pathlib import Path

import pytest

import nnetkit
from nnetkit import NnetkitError
from nnetkit.asr.grammar import grammar_decoder
from nnetkit.lm.phrases import phrase_fst
from tests.support import toy_recognizer as toy
from tests.support.speech_folders import lookahead_layout, tones

ARPA = "preface\n\\data\\\nngram 1=4\n\n\\1-grams:\n-99 <s>\n-1 </s>\n-1 <unk>\n-1 {}\n\n\\end\\\n"


@pytest.fixture(scope="module", params=[False, True], ids=["acceptor", "relabeled"])
def model(request, tmp_path_factory):
    return nnetkit.load_speech_model(lookahead_layout(tmp_path_factory.mktemp("m"), request.param))


def heard(model, grammar, spoken="low high"):
    return nnetkit.transcribe(model, tones(spoken), 8000, grammar=grammar).text


def test_the_probabilities_are_those_of_vosk():
    fst = phrase_fst([[7, 9], [7]])
    arcs = {
        (source, arc["input"], arc["target"]): math.exp(-arc["cost"])
        for source, arc in zip(fst.sources(), fst.arcs())
    }
    # Half of each state's probability goes by the counts: 7, 7, 9 and two ends for the unigrams.
    expected = {(0, 7, 1): 0.2, (0, 9, 2): 0.1, (1, 9, 2): 0.25, (1, 0, 0): 0.5, (2, 0, 0): 0.5}
    assert arcs == pytest.approx(expected)
    assert [math.exp(-cost) for cost in fst.states["final_cost"]] == pytest.approx([0.2, 0.25, 0.5])


def test_each_stream_has_its_own_phrases(model):
    grammars = [["low"], ["high"], ["low high"], None]
    streams = [nnetkit.Recognizer(model, grammar=grammar) for grammar in grammars]
    segments = [stream.push(tones("low high")) for stream in streams]
    words = [
        {word.text for segment in early + stream.finish() for word in segment.words}
        for early, stream in zip(segments, streams)
    ]
    assert words == [{"low"}, {"high"}, {"low", "high"}, {"low", "high"}]


def test_unk_takes_the_other_speech(model):
    assert heard(model, ["low", "[unk]"]) == "low <UNK>"


@pytest.mark.parametrize(
    "saved",
    [
        b"low\n[unk]",
        b"[unk]\nlow\n",
        b"\xef\xbb\xbf# not high\r\n\r\n  LOW \r\n<unk>\r\n",
        "Low.\r\n[UNK]\r\n".encode("utf-16"),
        b'"low";"[unk]"\n',
        b"low,[unk],,\n",
        b"- low\n- [unk]\n",
        b'[\n  "low",\n  "[unk]"\n]\n',
    ],
)
def test_files_as_people_save_them(model, tmp_path, saved):
    (tmp_path / "phrases").write_bytes(saved)
    assert heard(model, tmp_path / "phrases") == "low <UNK>"


@pytest.mark.parametrize("save", [str.encode, lambda text: gzip.compress(text.encode())])
def test_an_arpa_file(model, tmp_path, save):
    (tmp_path / "lm").write_bytes(save(ARPA.format("low")))
    assert heard(model, tmp_path / "lm") == "low <UNK>"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("low\n\nlow loud <s>\n", r"lacks 'loud' \(line 3\), '<s>' \(line 3\)"),
        (ARPA.format("loud"), r"lacks 'loud' \(line 9\)$"),
        ("\n# nothing\n", "has no phrases"),
        ("['low']", "expected a JSON list of phrases"),
        ('["low", 3]', "expected a JSON list of phrases"),
    ],
)
def test_bad_files(model, tmp_path, text, message):
    (tmp_path / "g.txt").write_text(text)
    with pytest.raises(NnetkitError, match=f"g.txt.*{message}"):
        heard(model, tmp_path / "g.txt")


def test_missing_words_may_be_only_a_warning(model, capsys):
    stream = nnetkit.Recognizer(model, decoder=grammar_decoder(model, ["loud"], strict=False))
    assert "missing in vocabulary: 'loud'" in capsys.readouterr().err
    assert not any(segment.words for segment in stream.push(tones("low")) + stream.finish())


def test_the_tool(folder, tool, error_of):
    lookahead_layout(Path("two-parts"))
    toy.write_audio("a.wav", "low high")
    Path("g.txt").write_text("low\n[unk]\n")
    assert (
        tool("nnet-transcribe", "--grammar=g.txt", "two-parts", "a.wav").stdout == "a low <UNK> \n"
    )
    assert "no.txt" in error_of("nnet-transcribe", "--grammar=no.txt", "two-parts", "a.wav")
    assert "compiled into HCLG.fst" in error_of("nnet-transcribe", "--grammar=g.txt", "m", "a.wav")
