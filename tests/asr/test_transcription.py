import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import nnetkit
from nnetkit import NnetkitError
from nnetkit.asr import batched
from nnetkit.asr.formats import Subtitles
from nnetkit.asr.results import Segment, Word
from tests.support import toy_recognizer as toy
from tests.support.audio_files import encoded, write_wav
from tests.support.speech_folders import tones


def test_formats_rates_order_and_times(folder, tool):
    Path("my talk.flac").write_bytes(encoded(tones("high low low", 44100), 44100, "flac", "flac"))
    write_wav("b.wav", tones("low"), 8000)
    write_wav("tiny.wav", np.zeros(10), 8000)
    done = tool("nnet-transcribe", "m", "tiny.wav", "my talk.flac", "cat tiny.wav |", "b.wav")
    assert done.stdout == "tiny \nmy_talk high low low \naudio-3 \nb low \n"
    assert "44100 Hz, to 8000 Hz" in done.stderr and "2 recordings, failed for 2" in done.stderr
    key, channel, start, length, *rest = tool(
        "nnet-transcribe", "--format=ctm", "m", "b.wav"
    ).stdout.split()
    assert (key, channel, *rest) == ("b", "1", "low", "1.00")
    assert [float(start), float(length)] == pytest.approx([0.3, 0.3], abs=0.031)
    same = tool("nnet-transcribe", "--ctm", "m", "b.wav").stdout
    assert same.split() == [key, channel, start, length, *rest]


def test_files_of_one_name_keep_transcripts_of_their_own(folder, tool):
    said = {"./a/x.wav": "low", "b/x.wav": "high", "a b.wav": "low low", "a_b.wav": "high high"}
    said |= {"y.wav": "low high", "Y.wav": "high low"}
    for name, words in said.items():
        Path(name).parent.mkdir(exist_ok=True)
        write_wav(name, tones(words), 8000)
    keys = [line.split()[0] for line in tool("nnet-transcribe", "m", *said).stdout.splitlines()]
    assert keys == ["./a/x.wav", "b/x.wav", "a_b.wav-3", "a_b.wav-4", "y", "Y"]
    tool("nnet-transcribe", "--format=vtt", "--output-dir=out", "m", *said)
    names = ["a_x.wav", "b_x.wav", "a_b.wav-3", "a_b.wav-4", "y", "Y-2"]
    texts = [Path(f"out/{name}.vtt").read_text().splitlines()[3] for name in names]
    assert texts == list(said.values())


def test_slips_in_the_arguments_are_named(folder, error_of):
    write_wav("a.wav", tones("low"), 8000)
    assert "overwrite WAV audio" in error_of("nnet-transcribe", "--output=a.wav", "m", "a.wav")
    assert Path("a.wav").read_bytes().startswith(b"RIFF")
    assert "scp:m/wav.scp" in error_of("nnet-transcribe", "m", "m")


@pytest.mark.parametrize("threads", [1, 2])
def test_bad_recordings_are_named_and_lose_no_other(folder, tool, threads):
    write_wav("a.wav", tones("low"), 8000)
    write_wav("long.wav", tones("high", pause=20), 8000)
    Path("cut.wav").write_bytes(Path("long.wav").read_bytes()[:-1000])
    Path("notes.wav").write_text("not audio\n")
    Path("wav.scp").write_text("b gone.wav\nc a.wav\n")
    sources = ["a.wav", "notes.wav", "cut.wav", "scp:wav.scp", "long.wav"]
    log = tool("nnet-transcribe", f"--num-threads={threads}", "--output=out", "m", *sources, code=1)
    assert Path("out").read_text() == "a low \nc low \nlong high \n"
    errors = [line for line in log.stderr.splitlines() if line.startswith("ERROR")]
    assert len(errors) == 3
    assert all(name in "".join(errors) for name in ("notes.wav", "cut.wav", "line 1, key 'b'"))


@pytest.mark.parametrize(("pause", "threads"), [(1, 1), (20, 3)])
def test_all_cores_work_unless_the_audio_is_short(folder, tool, monkeypatch, pause, threads):
    write_wav("a.wav", tones("high", pause=pause), 8000)
    monkeypatch.setattr("nnetkit.cli.decode.nnet_transcribe.usable_cores", lambda: 3)
    used = set()

    def advance(tracks, map_, threads):
        used.add(threads)
        batched.advance_batched(tracks, map_, threads)

    monkeypatch.setattr("nnetkit.asr.transcription.advance_batched", advance)
    assert tool("nnet-transcribe", "m", "a.wav").stdout == "a high \n"
    assert used == {threads}


def test_json_and_subtitles(folder, tool, error_of):
    write_wav("a.wav", tones("low high _ _ low"), 8000)
    write_wav("b.wav", tones(""), 8000)
    tool("nnet-transcribe", "--output=a.json", "m", "a.wav")
    described = json.loads(Path("a.json").read_text())
    assert (described["key"], described["text"], described["duration"]) == (
        "a",
        "low high low",
        3.3,
    )
    assert [each["text"] for each in described["segments"]] == ["low high", "low"]
    assert described["segments"][1]["words"][0]["start"] == pytest.approx(2.7, abs=0.031)
    tool("nnet-transcribe", "--format=vtt", "--output-dir=out", "m", "a.wav", "b.wav")
    assert Path("out/b.vtt").read_text() == "WEBVTT\n\n"
    assert Path("out/a.vtt").read_text().splitlines()[3::3] == ["low high", "low"]
    assert "--output-dir" in error_of("nnet-transcribe", "--format=srt", "m", "a.wav", "b.wav")


def test_words_stay_text_in_subtitles():
    words = [Word(text, 3599 + at, 3600.0 + at) for at, text in enumerate(["<unk>", "&", "-->"])]
    srt, vtt = (Subtitles(kind).cues([Segment(words, 0, 0)], 0) for kind in ("srt", "vtt"))
    assert vtt == "00:59:59.000 --> 01:00:02.000\n&lt;unk&gt; &amp; --&gt;\n\n"
    assert srt == "1\n00:59:59,000 --> 01:00:02,000\n<\u2060unk> & --\u2060>\n\n"


def test_long_speech_is_cut_into_cues_that_can_be_read():
    words = [Word(f"word{number}", number / 4, (number + 1) / 4) for number in range(99)]
    cues = [
        cue.splitlines() for cue in Subtitles("vtt").cues([Segment(words, 0, 0)], 0).split("\n\n")
    ]
    lines = [line for cue in cues for line in cue[1:]]
    assert " ".join(lines).split() == [word.text for word in words]
    assert max(map(len, lines)) <= 42 and max(map(len, cues)) == 3


def test_python_takes_audio_in_any_form(folder):
    samples, model = tones("low high"), nnetkit.load_speech_model(folder)
    write_wav(path := folder / "a.wav", samples, 8000)
    expected, raw, wav = nnetkit.transcribe(folder, path), samples.tobytes(), path.read_bytes()
    assert expected.text == "low high"
    for audio in (
        *(samples, samples / 32768, samples.tolist(), np.stack([samples, samples], axis=1)),
        *(raw, bytearray(raw), wav, io.BytesIO(wav), np.array_split(samples, 7)),
        *([data[at : at + 333] for at in range(0, len(data), 333)] for data in (raw, wav)),
    ):
        assert nnetkit.transcribe(model, audio, 8000).segments == expected.segments
    assert [each.text for each in nnetkit.listen(model, io.BytesIO(wav))] == ["low high"]
    for audio, rate, message in (
        (samples, None, "give sample_rate"),
        (samples * 1.0, 8000, "from -1 to 1"),
        (samples * np.nan, 8000, "NaN"),
        ("touch ran |", None, "commands are turned off"),
    ):
        with pytest.raises(NnetkitError, match=message):
            nnetkit.transcribe(model, audio, rate)


def test_chunks_may_have_channels(folder):
    samples = np.stack([tones("_ low"), tones("high _")])
    for chunks in (np.array_split(samples, 9, axis=1), np.split(samples.T, [500, 11999])):
        assert nnetkit.transcribe(folder, chunks, 8000).text == "high low"
    with pytest.raises(NnetkitError, match="follows 2 channels"):
        nnetkit.transcribe(folder, [samples, samples[0]], 8000)


def test_mistaken_arguments_are_named(folder):
    samples = tones("low")
    for call, message in (
        (lambda: nnetkit.transcribe(folder, samples, 8000, channel=-2), "channel must be"),
        (lambda: nnetkit.transcribe(folder, samples, 8000, channel="left"), "channel must be"),
        (lambda: nnetkit.transcribe(folder, samples, 8000, alternatives=-1), "alternatives"),
        (lambda: nnetkit.transcribe(folder, io.StringIO("RIFF")), "open as text"),
        (lambda: nnetkit.transcribe(nnetkit.load(folder / "final.mdl"), [0], 8000), "folder"),
        (lambda: nnetkit.Recognizer(folder), "load_speech_model"),
    ):
        with pytest.raises(NnetkitError, match=message):
            call()


def test_a_model_is_pickled_with_its_options(folder):
    model = pickle.loads(pickle.dumps(nnetkit.load_speech_model(folder, beam=9)))
    assert model.options.search.beam == 9
    assert nnetkit.transcribe(model, tones("high"), 8000).text == "high"


def test_a_search_that_fails_is_named(folder, tool):
    write_wav("a.wav", tones("low"), 8000)
    for graph, message in (("0 1 2 0\n1\n", "no path"), ("0 0 4 1\n1\n", "no final state")):
        toy.write_graph(folder / "HCLG.fst", text=graph)
        log = tool("nnet-transcribe", "m", "a.wav").stderr
        assert "a.wav from 0.00 to 0.88 s" in log and message in log


def test_digits_give_kaldis_words(shared, shell, tmp_path):
    model = shared / "digits-model"
    expected = (model / "hyp-isolated.txt").read_text()
    keys = [line.split()[0] for line in expected.splitlines()]
    lines = [f"{key} {shared}/corpora/fsdd/recordings/{key}.wav\n" for key in keys]
    (tmp_path / "wav.scp").write_text("".join(lines))
    (tmp_path / "d").symlink_to(model)
    assert shell("nnet-transcribe --num-threads=2 d scp:wav.scp").stdout == expected
    piped = """compute-mfcc-feats --config=d/mfcc.conf scp:wav.scp ark:- |
        nnet-compute --frame-subsampling-factor=3 d/final.mdl ark:- ark:- |
        nnet-decode --acoustic-scale=1 --word-symbol-table=d/words.txt d/final.mdl d/HCLG.fst \\
          ark:- ark,t:-"""
    assert shell(piped).stdout == expected


def test_the_windows_of_a_long_recording_change_nothing(digits, monkeypatch):
    samples, words = digits.speech("george", 30)
    in_windows_of_a_minute = nnetkit.transcribe(digits.model, samples, 8000)
    assert in_windows_of_a_minute.duration > 65 and in_windows_of_a_minute.text.split() == words
    monkeypatch.setattr(batched, "_WINDOW_FRAMES", 500)
    in_short_ones = nnetkit.transcribe(digits.model, samples, 8000)
    assert [word[:3] for word in in_short_ones.words] == [
        word[:3] for word in in_windows_of_a_minute.words
    ]


def words_by_channel(model, *channels, **options):
    length = max(map(len, channels))
    audio = np.array([np.pad(each, (0, length - len(each))) for each in channels]) / 32768
    heard = {}
    for segment in nnetkit.transcribe(model, audio, 8000, **options).segments:
        heard.setdefault(segment.channel, []).extend(segment.text.split())
    return heard


def test_one_speaker_on_several_channels_is_heard_once(digits):
    samples, words = digits.speech("jackson", 3)
    hiss = np.random.default_rng(0).normal(0, 8, len(samples))
    for other in (samples, -1.0 * samples, 0.1 * samples, np.pad(samples, (4, 0)), [0], hiss):
        assert words_by_channel(digits.model, samples, other) == {0: words}
    assert words_by_channel(digits.model, [0], [0], samples) == {2: words}


def test_a_voice_on_one_side_of_a_stereo_recording_is_heard(digits):
    (main, main_words), (aside, aside_words) = (
        digits.speech("jackson", 4),
        digits.speech("lucas", 1),
    )
    heard = words_by_channel(digits.model, main, np.concatenate([main, [0] * 4000, aside * 0.5]))
    assert heard == {0: main_words + aside_words}


@pytest.mark.parametrize("leak", [0, 0.02])
def test_two_speakers_are_heard_apart_even_at_once(digits, leak):
    (one, ones_words), (other, others_words) = (digits.speech(s, 4) for s in ("jackson", "george"))
    one, other = np.pad(one, (0, len(other))), np.pad(other, (len(one) - 30_000, 30_000))
    channels = one + leak * other, other + leak * one
    assert words_by_channel(digits.model, *channels) == {0: ones_words, 1: others_words}
    if not leak:
        assert words_by_channel(digits.model, *channels, channel=1) == {1: others_words}


def test_a_speaker_who_joins_late_is_heard_at_the_right_time(folder):
    early, late = tones("low", pause=20), np.pad(tones("high"), (35 * 8000, 0))
    audio = np.stack([early, np.pad(late, (0, len(early) - len(late)))])
    heard = [
        (s.channel, s.text, round(s.start, 1))
        for s in nnetkit.transcribe(folder, audio, 8000).segments
    ]
    assert heard == [(0, "low", 20.0), (1, "high", 35.3)]
