import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnetkit
from nnetkit import NnetkitError, Recognizer, load_speech_model
from nnetkit.asr.recognizer import advance
from nnetkit.features.ivector_stream import IvectorStream
from tests.support import toy_recognizer as toy
from tests.support.audio_files import encoded
from tests.support.speech_folders import tones, vosk_layout


def segments_of(model, pieces, rate=8000, **options):
    recognizer = Recognizer(model, rate, **options)
    return [each for piece in pieces for each in recognizer.push(piece)] + recognizer.finish()


def texts(segments):
    return [each.text for each in segments if each.words]


def test_endpoints_follow_the_folders_rules(tmp_path):
    root, audio = vosk_layout(tmp_path), tones("low high _ low _ _ _ high")
    assert texts(segments_of(load_speech_model(root), [audio])) == ["low high", "low", "high"]
    toy.write_text(root / "conf/model.conf", "--endpoint.rule2.min-trailing-silence=1.5\n")
    assert texts(segments_of(load_speech_model(root), [audio])) == ["low high low", "high"]


def test_partial_words_come_before_the_endpoint(folder):
    recognizer = Recognizer(load_speech_model(folder))
    assert recognizer.partial_words() == recognizer.partial_segment().words == []
    assert recognizer.push(tones("low high")) == []
    assert [word.text for word in recognizer.partial_words()] == ["low", "high"]
    assert recognizer.end_utterance().text == "low high"
    assert texts(recognizer.push(tones("high")) + recognizer.finish()) == ["high"]
    with pytest.raises(NnetkitError, match="has finished"):
        recognizer.push(b"")


def test_without_word_boundaries_a_long_utterance_is_cut_in_a_pause(folder):
    (folder / "phones.txt").unlink()
    model = load_speech_model(folder, **{"endpoint.rule5.min-utterance-length": 2})
    said = " ".join(["low high high"] * 6)
    heard = texts(segments_of(model, [tones(said, pause=0.1)]))
    assert len(heard) > 2 and " ".join(heard) == said


def test_silence_hardly_counts_in_the_ivector(tmp_path, monkeypatch):
    counts, estimate = [], IvectorStream.estimate
    monkeypatch.setattr(
        IvectorStream, "estimate", lambda s: (counts.append(s._speaker.stats[0]), estimate(s))[1]
    )
    segments_of(load_speech_model(vosk_layout(tmp_path)), [tones("low high low", pause=2)])
    speech_frames, posterior_scale = 90, 0.1
    assert counts[-1] == pytest.approx(speech_frames * posterior_scale, rel=0.15)


def test_pushes_other_streams_and_threads_change_nothing(digits):
    rng, model = np.random.default_rng(0), digits.model
    clean = [digits.speech(speaker, 3)[0] for speaker in ("theo", "lucas", "nicolas")]
    audio = [(each + rng.normal(0, 150, len(each))).astype(np.int16) for each in clean]
    alone = [segments_of(model, [each], alternatives=3) for each in audio]
    assert min(word.confidence for each in alone for s in each for word in s.words) < 0.99
    data = audio[0].tobytes()
    in_bytes = [data[start : start + 777] for start in range(0, len(data), 777)]
    assert segments_of(model, in_bytes, alternatives=3) == alone[0]
    recognizers = [Recognizer(model, alternatives=3) for _ in audio]
    with ThreadPoolExecutor(2) as pool:
        for part in range(5):
            for recognizer, samples in zip(recognizers, audio):
                recognizer.feed(np.array_split(samples, 5)[part].astype(np.float32))
            advance(recognizers, pool.map)
    assert [each.finish() for each in recognizers] == alone


def test_alternatives_differ_and_the_first_is_the_best_path(digits):
    samples, _ = digits.speech("theo", 1)
    noisy = (samples + np.random.default_rng(0).normal(0, 200, len(samples))).astype(np.int16)
    (segment,) = nnetkit.transcribe(digits.model, noisy, 8000, alternatives=3).segments
    scores = [each.log_likelihood for each in segment.alternatives]
    assert len({each.text for each in segment.alternatives}) == 3
    assert scores == sorted(scores, reverse=True) and segment.alternatives[0].text == segment.text


def test_speech_without_a_pause_is_cut_between_words(digits):
    samples, words = digits.speech("jackson", 12)
    model = load_speech_model(digits.folder, **{"endpoint.rule5.min-utterance-length": 2})
    segments = segments_of(model, [samples])
    assert len(segments) > 15 and " ".join(texts(segments)).split() == words
    whole = nnetkit.transcribe(digits.model, samples, 8000).words
    cut = [word for each in segments for word in each.words]
    assert [word.middle for word in cut] == pytest.approx([w.middle for w in whole], abs=0.1)


@pytest.mark.parametrize("noise", [0, 8])
def test_pauses_give_no_words(digits, noise):
    samples, words = digits.speech("jackson", 1)
    pause = np.random.default_rng(0).normal(0, noise, 8000 * 12).astype(np.int16)
    segments = segments_of(digits.model, [pause, samples, pause, samples, pause])
    assert " ".join(texts(segments)).split() == words * 2


def live(folder, *options):
    command = [sys.executable, "-m", "nnetkit", "nnet-transcribe", "--live", *options, folder]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def test_live_words_come_before_the_audio_ends(digits):
    samples, words = digits.speech("george", 10)
    with live(digits.folder) as process:
        process.stdin.write(samples[:24_000].tobytes())
        process.stdin.flush()
        start = process.stdout.read1(len(words[0]))
        process.stdin.write(samples[24_000:].tobytes())
        process.stdin.close()
        rest = process.stdout.read()
    assert (start + rest).decode().split() == words
    assert process.returncode == 0


def test_live_takes_raw_samples_at_any_rate_and_audio_files(folder):
    samples = tones("low _ _ high low", 16000)
    in_a_file = encoded(
        [tones("low _ _ high low", 48000)] * 2, 48000, "matroska", "flac", piped=True
    )
    for data, text in (
        (b"", b""),
        (samples.tobytes(), b"low\nhigh low\n"),
        (in_a_file, b"low\nhigh low\n"),
    ):
        process = live(folder, "--sample-rate=16000")
        assert (process.communicate(data)[0], process.returncode) == (text, 0)
