import subprocess
import sys

import numpy as np
import pytest
import soundfile


def live(folder, *options):
    command = [sys.executable, "-m", "nnetkit", "nnet-transcribe", "--live", *options, folder]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@pytest.fixture
def digits(shared):
    """The model, and ten strings of its test set as one recording, with Kaldi's words."""
    pytest.importorskip("kaldi_decoder", reason="needs the decode extra")
    corpus, model = shared / "corpora/fsdd", shared / "digits-model"
    names, words = (
        [word for line in path.read_text().splitlines()[:10] for word in line.split()[1:]]
        for path in (corpus / "strings-test.txt", model / "hyp-strings.txt")
    )
    parts = [soundfile.read(corpus / f"recordings/{name}.wav", dtype="int16")[0] for name in names]
    return model, np.concatenate(parts), words


def test_words_come_before_the_audio_ends(digits):
    model, samples, words = digits
    with live(model) as process:
        process.stdin.write(samples[:40_000].tobytes())
        process.stdin.flush()
        start = process.stdout.read(len(words[0]))
        rest, _ = process.communicate(samples[40_000:].tobytes())
    assert (start + rest).decode().split() == words
    assert process.returncode == 0


def test_live_audio_is_resampled(digits):
    model, samples, words = digits
    upsampled = pytest.importorskip("soxr").resample(samples, 8000, 16000)
    assert (
        live(model, "--sample-rate=16000").communicate(upsampled.tobytes())[0].decode().split()
        == words
    )


def test_no_audio_gives_no_words_and_a_wav_file_an_error(folder):
    for data, code in ((b"", 0), (b"RIFF....WAVE", 1)):
        process = live(folder)
        assert (process.communicate(data)[0], process.returncode) == (b"", code)
