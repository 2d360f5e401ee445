import io
import json
import re

import numpy as np
import pytest

from nnetkit import NnetkitError, vosk
from nnetkit.vosk import EndpointerMode, KaldiRecognizer, Model
from tests.support.speech_folders import lookahead_layout, speaker_layout, tones, vosk_layout

TWO_UTTERANCES = tones("low high _ _ _ _ high low").tobytes()
NOTHING = '{"text": ""}'


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Model(str(lookahead_layout(tmp_path_factory.mktemp("m"))))


def results(recognizer, data=TWO_UTTERANCES, size=4000):
    pushes = (data[start : start + size] for start in range(0, len(data), size))
    found = [recognizer.Result() for push in pushes if recognizer.AcceptWaveform(push)]
    return [json.loads(each) for each in [*found, recognizer.FinalResult()]]


def texts(*arguments):
    return [each["text"] for each in results(*arguments) if each["text"]]


def with_words(model, *extras):
    recognizer = KaldiRecognizer(model, 8000, *extras)
    recognizer.SetWords(True)
    return recognizer


def test_results_do_not_depend_on_the_pushes(model):
    expected = results(with_words(model))
    assert [each["text"] for each in expected] == ["low high", "high low"]
    assert expected[0]["result"][0] == pytest.approx(
        {"word": "low", "start": 0.3, "end": 0.6, "conf": 1}, abs=0.035
    )
    assert results(with_words(model), size=333) == expected
    words = [word for each in results(with_words(model), size=40000) for word in each["result"]]
    assert words == expected[0]["result"] + expected[1]["result"]


def test_no_word_is_lost_if_endpoints_are_ignored(model):
    recognizer = KaldiRecognizer(model, 8000)
    pushes = (TWO_UTTERANCES[at : at + 4000] for at in range(0, len(TWO_UTTERANCES), 4000))
    assert sum(map(recognizer.AcceptWaveform, pushes)) == 1
    assert json.loads(recognizer.PartialResult()) == {"partial": "low high high low"}
    assert recognizer.FinalResult()[14:-3] == "low high high low"


def test_a_whole_recording_in_one_push(model):
    recognizer = KaldiRecognizer(model, 8000)
    assert recognizer.AcceptWaveform(TWO_UTTERANCES) == 0
    assert json.loads(recognizer.Result()) == {"text": "low high high low"}
    assert recognizer.Result() == recognizer.PartialResult() == recognizer.FinalResult() == NOTHING


def test_times_count_on_after_the_final_result(model):
    recognizer = with_words(model)
    assert recognizer.FinalResult() == NOTHING
    first, second = (results(recognizer)[0]["result"][0]["start"] for _ in range(2))
    assert second - first == pytest.approx(len(TWO_UTTERANCES) / 16000)


def test_reset_and_partial_words(model):
    recognizer = KaldiRecognizer(model, 8000)
    recognizer.SetPartialWords(True)
    recognizer.AcceptWaveform(tones("low").tobytes())
    (word,) = json.loads(recognizer.PartialResult())["partial_result"]
    assert (word["word"], sorted(word)) == ("low", ["conf", "end", "start", "word"])
    recognizer.Reset()
    assert texts(recognizer, tones("high").tobytes()) == ["high"]


def test_alternatives_and_nlsml(model):
    recognizer = KaldiRecognizer(model, 8000)
    recognizer.SetMaxAlternatives(2)
    best, other = results(recognizer)[0]["alternatives"]
    assert best["text"] == "low high" != other["text"] and best["confidence"] > other["confidence"]
    recognizer.SetNLSML(True)
    assert "<noinput/>" in recognizer.Result()
    recognizer.AcceptWaveform(tones("low").tobytes())
    assert "<instance>low</instance>" in recognizer.FinalResult()


def test_endpoint_settings_are_each_streams_own(model):
    patient, hasty = KaldiRecognizer(model, 8000), KaldiRecognizer(model, 8000)
    patient.SetEndpointerMode(EndpointerMode.VERY_LONG)
    hasty.SetEndpointerDelays(5, 0.3, 20)
    audio = tones("low high", pause=0.6).tobytes() + tones("_ low").tobytes()
    assert texts(patient, audio) == ["low high low"]
    assert texts(hasty, audio) == ["low", "high", "low"]
    assert model.speech.options.endpoint.rule2.min_trailing_silence == 0.5


def test_phrase_lists_change_between_utterances(model, capsys):
    recognizer = KaldiRecognizer(model, 8000, '["low loud", "[unk]"]')
    assert "missing in vocabulary: 'loud'" in capsys.readouterr().err
    recognizer.AcceptWaveform(tones("low high").tobytes())
    recognizer.SetGrammar("[]")
    assert texts(recognizer, tones("high").tobytes()) == ["low <UNK> high"]
    with pytest.raises(NnetkitError, match="JSON list"):
        recognizer.SetGrammar('["low"')


def test_a_whole_graph_ignores_phrases_with_a_warning(tmp_path, capsys):
    recognizer = KaldiRecognizer(Model(vosk_layout(tmp_path)), 8000, '["low"]')
    assert "compiled into HCLG.fst" in capsys.readouterr().err
    assert texts(recognizer, tones("high").tobytes()) == ["high"]


def test_each_utterance_has_its_own_speaker_vector(model, tmp_path):
    speakers = vosk.SpkModel(str(speaker_layout(tmp_path)))
    audio = tones("low high _ _ _ _ high high _ _ _ _ low high _ _ _ _ low").tobytes()
    first, other, again, short = results(KaldiRecognizer(model, 8000, speakers), audio)
    assert first["spk_frames"] == pytest.approx(60, abs=7) and "spk" not in short
    assert np.mean(np.square(first["spk"])) == pytest.approx(1, abs=1e-4)
    assert again["spk"] == pytest.approx(first["spk"], abs=0.01)
    assert other["spk"] != pytest.approx(first["spk"], abs=0.01)


def test_subtitles(model):
    cues = KaldiRecognizer(model, 8000).SrtResult(io.BytesIO(TWO_UTTERANCES), 1).split("\n\n")
    assert re.fullmatch(r"1\n00:00:00,[23]\d\d --> 00:00:00,[56]\d\d\nlow", cues[0])
    assert [cue.split("\n")[-1] for cue in cues] == ["low", "high", "high", "low", ""]


def test_batches(tmp_path):
    model = vosk.BatchModel(lookahead_layout(tmp_path))
    streams = {words: vosk.BatchRecognizer(model, 8000) for words in ("low", "high low")}
    for words, stream in streams.items():
        stream.AcceptWaveform(tones(words).tobytes())
        stream.FinishStream()
    model.Wait()
    for words, stream in streams.items():
        assert (json.loads(stream.Result())["text"], stream.Result()) == (words, "")


def test_models_are_found_where_vosk_keeps_them(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("VOSK_MODEL_PATH", str(tmp_path / "own"))
    lookahead_layout(tmp_path / ".cache/vosk/vosk-model-small-xx-yy-0.1")
    vosk_layout(tmp_path / "own/vosk-model-zz-0.2")
    (tmp_path / "own/vosk-model-xx-yy-0.3.zip").touch()
    assert Model(lang="xx-yy").vosk_model_find_word("<UNK>") == 3
    assert Model(model_name="vosk-model-zz-0.2").vosk_model_find_word("<UNK>") == -1
    vosk.list_languages()
    assert {"xx-yy", "zz"} <= set(capsys.readouterr().out.split())
    with pytest.raises(NnetkitError, match=r"language 'x'.*/own.*alphacephei.com/vosk/models"):
        Model(lang="x")
