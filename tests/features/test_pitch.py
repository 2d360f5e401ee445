import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nnetkit import TableReader, TableWriter
from nnetkit.features._pitch import Lags, LagSearch
from nnetkit.features.pitch.stream import ModelPitch
from nnetkit.io.conf_file import ConfFile
from tests.support.audio_files import read_wav, write_wav

DATA = Path(__file__).parent / "data/pitch"
CASES = dict(line.split(" ", 1) for line in (DATA / "cases.txt").read_text().splitlines())
KALDI = dict(TableReader(DATA / "kaldi.ark"))
VOICE = read_wav(DATA / "voice.wav").astype(np.float32)


def computed(tool, command, samples=VOICE):
    write_wav("a.wav", samples / 32768, 8000)
    Path("wav.scp").write_text("a a.wav\n")
    tool(*command.split(), "--sample-frequency=8000", "scp:wav.scp", "ark:out")
    return TableReader("out")["a"]


def assert_as_kaldi(ours, name):
    """Where two paths cost the same, rounding picks one, and the pitch is a step or two off."""
    assert_allclose(ours, KALDI[name], rtol=0.02, atol=0.05)
    assert (abs(ours - KALDI[name]).max(axis=1) < 5e-4).mean() >= 0.97


@pytest.mark.parametrize("name", CASES)
def test_kaldis_numbers(tool, name):
    assert_as_kaldi(computed(tool, CASES[name]), name)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("plain", "no-recompute"),
        ("chunks", "no-recompute"),
        ("early-recompute", "no-recompute"),
        ("plain", "online-ballast"),
        ("chunks", "first-pass"),
        ("latency", "first-pass"),
    ],
)
def test_the_comparison_tells_the_options_apart(one, other):
    with pytest.raises(AssertionError):
        assert_as_kaldi(KALDI[one], other)


def test_processing_and_its_noise(tool):
    with TableWriter("raw") as writer:
        writer["a"] = writer["b"] = KALDI["plain"]

    def processed(*options):
        tool("process-kaldi-pitch-feats", *options, "ark:raw", "ark:out")
        return dict(TableReader("out"))

    exact, noisy = processed("--delta-pitch-noise-stddev=0"), processed()
    assert_allclose(exact["a"], KALDI["processed"], atol=2e-5)
    assert_allclose((noisy["a"] - exact["a"]).std(axis=0), [0, 0, 0.05], rtol=0.2)
    np.testing.assert_equal(processed(), noisy)
    assert (noisy["a"] != noisy["b"]).any() and (processed("--srand=1")["a"] != noisy["a"]).any()


def test_silence_and_the_shortest_audio(tool):
    silent = computed(tool, "compute-kaldi-pitch-feats", np.zeros(4000))
    assert silent.tolist() == [[0, 400]] * 48
    for length, frames in [(0, 0), (198, 0), (199, 1), (280, 2)]:
        for name in ("plain", "live"):
            assert len(computed(tool, CASES[name], VOICE[:length])) == frames


@pytest.mark.parametrize("num_states", [1, 7, 8, 9, 64, 65, 417, 600])
def test_the_search_finds_the_best_path(num_states):
    random = np.random.default_rng(num_states)
    nccf = random.uniform(-1, 1, (30, num_states)).astype(np.float32)
    seconds = 1 / np.arange(1, num_states + 1, dtype=np.float32)
    search = LagSearch(Lags(seconds, np.eye(num_states, dtype=np.float32)), 0, 0.001)
    search.add_frames(nccf, nccf)
    states = np.arange(num_states)
    costs = np.zeros(num_states)
    for row in nccf:
        costs = (costs + 0.001 * (states - states[:, None]) ** 2).min(axis=1) + 1 - row
    found, pitch = search.trace_back(30).T
    assert (1 - found).sum() + 0.001 * (np.diff(pitch) ** 2).sum() == pytest.approx(
        costs.min(), abs=1e-3
    )


def model_pitch(*lines, is_live=True):
    return ModelPitch(ConfFile.parse(["--sample-frequency=8000", *lines], "pitch.conf"), is_live)


def in_pieces(stream, cuts):
    return np.concatenate([*map(stream.feed, np.split(VOICE, cuts)), stream.flush()])


@pytest.mark.parametrize(("name", "is_live"), [("live", True), ("processed", False)])
def test_a_stream_gives_kaldis_numbers_however_it_is_cut(name, is_live):
    exact = pickle.loads(pickle.dumps(model_pitch("--delta-pitch-noise-stddev=0", is_live=is_live)))
    assert_as_kaldi(in_pieces(exact.new_stream(), []), name)
    pitch = model_pitch(is_live=is_live)
    whole = in_pieces(pitch.new_stream(), [])
    for longest in (7, 801, 5000):
        cuts = np.random.default_rng(longest).integers(0, longest, 5000).cumsum()
        assert_array_equal(in_pieces(pitch.new_stream(), cuts[cuts < len(VOICE)]), whole)


def test_a_long_stream_keeps_up_and_keeps_little():
    stream, count = model_pitch().new_stream(), 0
    tracemalloc.start()
    for _ in range(20):
        count += len(stream.feed(VOICE))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 200_000
    assert 0 <= 20 * len(VOICE) // 80 - 75 - count < 20
    with pytest.raises(ValueError, match="dropped"):
        stream._tracker.track(count - 100)


@pytest.mark.parametrize(
    "option",
    [
        "--min-f0=0",
        "--max-f0=3000",
        "--delta-pitch=0",
        "--frame-shift=0.1",
        "--lowpass-cutoff=3000",
        "--sample-frequency=16000",
        "--simulate-first-pass-online=true",
    ],
)
def test_bad_options_are_named(tool, option):
    Path("wav.scp").write_text(f"a {DATA}/voice.wav\n")
    words = ["--sample-frequency=8000", option, "scp:wav.scp", "ark:out"]
    done = tool("compute-kaldi-pitch-feats", *words, code=1)
    assert option.split("=")[0] in done.stderr.splitlines()[-1]
