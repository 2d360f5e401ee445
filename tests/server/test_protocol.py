"""What a client of vosk-server can count on."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnetkit
from nnetkit.io.wav import Wave, wav_bytes
from tests.support.serving import (
    EOF,
    PATIENCE,
    answers_to,
    ask,
    client,
    heard,
    served,
    text_in,
    words_in,
)
from tests.support.speech_folders import tones, vosk_layout

ConnectionClosed = pytest.importorskip("websockets").ConnectionClosed

TWO_SENTENCES = "low high _ _ _ _ high low"


def wav_file(samples, rate):
    return wav_bytes(Wave(np.atleast_2d(samples).astype(np.float32), rate))


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(PATIENCE)
    return closed.value.rcvd.code


def test_guesses_come_first_and_a_result_at_each_endpoint(port):
    with client(port) as socket:
        answers = answers_to(socket, tones(TWO_SENTENCES))
        assert close_code(socket) == 1000
    assert [each["text"] for each in answers if each.get("text")] == ["low high", "high low"]
    guesses = [each["partial"] for each in answers if "partial" in each]
    assert list(dict.fromkeys(guesses))[:3] == ["", "low", "low high"]
    first_result = next(n for n, each in enumerate(answers) if "text" in each)
    assert answers[first_result + 1] == {"partial": ""}


@pytest.mark.parametrize("size", [255, 8000, 1 << 20])
def test_the_words_are_the_recognizers_for_any_size_of_message(model, port, size):
    samples, recognizer = tones(TWO_SENTENCES), nnetkit.Recognizer(model)
    segments = recognizer.push(samples) + recognizer.finish()
    with client(port) as socket:
        words = words_in(answers_to(socket, samples, size))
    assert [(each["word"], each["start"], each["end"], each["conf"]) for each in words] == [
        (*word[:3], round(word.confidence, 6)) for each in segments for word in each.words
    ]


def test_streams_at_once_get_what_they_get_alone(port):
    def answers(words):
        with client(port) as socket:
            return answers_to(socket, tones(words))

    sentences = [" ".join(["low", "high"] * count + ["low"]) for count in range(6)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(answers, sentences))
    assert list(map(text_in, together)) == sentences
    assert together == list(map(answers, sentences))


@pytest.mark.parametrize("rate", [16000, "44100", 11127.0])
def test_the_sample_rate_is_the_clients(port, rate):
    with client(port, sample_rate=rate, uuid="a key of a telephone system") as socket:
        words = words_in(answers_to(socket, tones("high low", int(rate))))
    assert [each["word"] for each in words] == ["high", "low"]
    assert words[1]["start"] == pytest.approx(0.9, abs=0.05)


def test_a_wav_file_brings_its_own_rate(port):
    assert heard(port, wav_file(tones("high low", 32000), 32000)) == "high low"


def test_word_times_can_be_left_out(port):
    with client(port, words=0) as socket:
        assert answers_to(socket, tones("low"))[-1] == {"text": "low"}


def test_one_long_message_has_the_alternatives_of_all_its_utterances(port):
    with client(port, max_alternatives=3, phrase_list=["low", "high", "[unk]"]) as socket:
        answer = ask(socket, bytes(tones("low _ _ _ _ high _ _ _ _")))
    assert answer["alternatives"][0]["text"] == "low high"


def test_a_phrase_list_holds_for_its_client_only(port, capsys):
    assert heard(port, tones("low high"), phrase_list=["low", "[unk]", "middle"]) == "low <UNK>"
    assert "'middle'" in capsys.readouterr().err
    assert heard(port, tones("low high"), phrase_list=[]) == "low high"


def test_a_model_that_takes_no_phrase_list_says_so_in_the_log(tmp_path, capsys):
    with served(nnetkit.load_speech_model(vosk_layout(tmp_path))) as port:
        assert heard(port, tones("low high"), phrase_list=["low"]) == "low high"
    assert "phrase_list has no effect" in capsys.readouterr().err


def test_after_a_reset_the_times_go_on(port):
    with client(port) as socket:
        assert ask(socket, '{"reset":1}') == {"text": ""}
        assert text_in(answers_to(socket, tones("low"), last='{"reset" : 1}')) == "low"
        assert ask(socket, b"") == {"partial": ""}
        (word,) = words_in(answers_to(socket, tones("high")))
    assert (word["word"], word["start"]) == ("high", pytest.approx(1.2, abs=0.05))


def test_a_config_in_the_middle_holds_from_there_and_loses_no_word(port):
    with client(port) as socket:
        answers = [ask(socket, bytes(tones("low")))]
        socket.send('{"config": {"sample_rate": 8000}}')
        assert ask(socket, bytes(tones(""))) == {"partial": "low"}
        socket.send('{"config": {"sample_rate": 32000}}')
        answers += answers_to(socket, tones("high", 32000))
    assert text_in(answers) == "low high"


def test_a_client_may_send_everything_before_it_reads(port):
    data = bytes(tones("low high " * 10))
    with client(port) as socket:
        for at in range(0, len(data), 1000):
            socket.send(data[at : at + 1000])
        socket.send(EOF)
        assert text_in(map(json.loads, socket)) == ("low high " * 10).strip()


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"model": "another-model"}, "cannot choose the model"),
        ({"phrase_list": "phrases.txt"}, "must be a list of strings"),
        ({"phrase_list": [["low"]]}, "must be a list of strings"),
        ({"phrase_list": ["low"] * 25_001}, "the limit is 100000"),
        *(({"sample_rate": x}, "4000 to 192000") for x in (0, 1e9, 10**400, "fast", None, 8000.5)),
        ({"sample_rate": float("nan")}, "4000 to 192000"),
        ({"sample_rate": 191_999}, "multiple of 100"),
        *(({"max_alternatives": x}, "0 to 100") for x in (-1, 101, [])),
        ({"words": "false"}, "true or false"),
        ('{"config": 5}', "must be an object"),
        ('{"config": ', "expected {"),
        ("é" * 200, "expected {"),
        ("[" * 100_000, "expected {"),
        (b"\x1aE\xdf\xa3" + bytes(100), "an encoded file"),
        (b"fLaC" + bytes(100), "an encoded file"),
        (wav_file(np.zeros((2, 10)), 8000), "not 16-bit mono"),
        (wav_file(np.zeros(10), 8000)[:30], "WAV header"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_message_is_named_and_ends_only_its_stream(port, message, cause):
    with client(port) as good, client(port) as bad:
        ask(good, bytes(tones("low")))
        text = json.dumps({"config": message}) if isinstance(message, dict) else message
        assert cause in ask(bad, text)["error"]
        assert close_code(bad) == 1008
        assert ask(good, EOF)["text"] == "low"


def test_a_message_past_the_limit_is_refused(port):
    with client(port) as socket:
        assert ask(socket, bytes(1 << 20))["text"] == ""
        with pytest.raises(ConnectionClosed) as closed:
            ask(socket, bytes((1 << 20) + 1))
    assert closed.value.rcvd is None or closed.value.rcvd.code == 1009  # None after a TCP reset
    assert heard(port, tones("low")) == "low"
