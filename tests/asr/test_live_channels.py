import io

import numpy as np
import pytest

import nnetkit
from tests.support.audio_files import encoded, write_wav
from tests.support.speech_folders import tones


def together(*channels):
    length = max(map(len, channels))
    return np.array([np.pad(each, (0, length - len(each))) for each in channels]).astype(np.int16)


def heard_live(model, *channels):
    heard = {}
    for segment in nnetkit.listen(model, together(*channels), 8000):
        heard.setdefault(segment.channel, []).extend(segment.text.split())
    return heard


def test_one_speaker_on_several_channels_is_heard_once(digits):
    samples, words = digits.speech("jackson", 3)
    hiss = np.random.default_rng(0).normal(0, 1000, len(samples))
    hum = 3000 * np.sin(np.arange(len(samples)) * 2 * np.pi * 50 / 8000)
    for other in (samples, -0.9 * samples, 0.1 * samples, np.pad(samples, (8, 0)), [0], hiss, hum):
        assert heard_live(digits.model, samples, other) == {0: words}
    assert heard_live(digits.model, hiss, [0], samples) == {2: words}


@pytest.mark.parametrize("leak", [0, 0.02])
def test_two_speakers_are_heard_apart_even_at_once(digits, leak):
    (one, ones_words), (other, others_words) = (digits.speech(s, 4) for s in ("jackson", "george"))
    one, other = np.pad(one, (0, len(other))), np.pad(other, (len(one) - 30_000, 30_000))
    heard = heard_live(digits.model, one + leak * other, other + leak * one)
    assert heard == {0: ones_words, 1: others_words}


def call():
    return together(tones("low _ _ _ _ low"), np.pad(tones("high"), (2 * 8000, 0)))


def test_each_speaker_has_lines_and_a_channel_of_their_own(folder, shell, tmp_path):
    write_wav(tmp_path / "call.wav", call().T, 8000)
    assert shell("nnet-transcribe --live m <call.wav").stdout == "low\nhigh\nlow\n"
    for options, expected in (("", ["1", "2", "1"]), ("--channel=1", ["2"])):
        lines = shell(f"nnet-transcribe --live --ctm {options} m <call.wav").stdout.splitlines()
        assert [line.split()[1] for line in lines] == expected
        assert float(lines[expected.index("2")].split()[2]) == pytest.approx(2.3, abs=0.04)


def test_the_pieces_in_which_channels_arrive_change_nothing(folder):
    data, model = encoded(call(), 8000, "wav", "pcm_s16le"), nnetkit.load_speech_model(folder)
    pieces = [data[at : at + 333] for at in range(0, len(data), 333)]
    assert list(nnetkit.listen(model, pieces)) == list(nnetkit.listen(model, call(), 8000))


def test_words_before_a_break_in_the_audio_are_not_lost(folder):
    data = encoded(tones("low high"), 8000, "wav", "pcm_s16le")
    segments = nnetkit.listen(folder, io.BytesIO(data[:-1000]))
    assert next(segments).text == "low high"
    with pytest.raises(nnetkit.NnetkitError, match="cut short"):
        next(segments)


@pytest.mark.parametrize("delay", [0.06, 0.25])
def test_the_echo_of_a_line_repeats_no_word(digits, delay):
    (one, ones_words), (other, others_words) = (digits.speech(s, 4) for s in ("jackson", "george"))
    echo = np.pad(0.1 * one, (int(delay * 8000), 0))
    reply = np.concatenate([echo, np.zeros(8000), other])
    assert heard_live(digits.model, one, reply) == {0: ones_words, 1: others_words}
    whole = nnetkit.transcribe(digits.model, together(one, reply), 8000)
    assert whole.text.split() == ones_words + others_words
