from pathlib import Path

import numpy as np
import pytest

import nnetkit
from nnetkit import NnetkitError
from tests.support import toy_recognizer as toy
from tests.support.audio_files import write_wav
from tests.support.speech_folders import speaker_layout, tones

SPEECH = tones("low high low")
VAD = "--vad-energy-threshold=5.5 --vad-frames-context=2 --vad-proportion-threshold=0.12"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def piped(shell, normalizing, extracting):
    """The vector from our tools, which are tested against Kaldi's."""
    write_wav("a.wav", SPEECH, 8000)
    shell(
        "compute-mfcc-feats --config=m/mfcc.conf 'scp:echo a a.wav |' ark:feats\n"
        f"compute-vad {VAD} ark:feats ark:vad\n"
        f"cat feats | {normalizing} | nnet-xvector-compute {extracting} ark:- ark:out"
    )
    with nnetkit.TableReader("ark:out", "vector") as reader:
        return dict(reader)["a"]


CMN = "apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:-"
SELECT = "select-voiced-frames ark:- ark:vad ark:-"


def test_a_kaldi_folder_gives_what_its_script_does(shell, capsys):
    speaker_layout(Path("m"), vosk=False)
    network = "'nnet-copy --nnet-config=m/extract.config m/final.raw - |'"
    expected = piped(shell, f"{CMN} | {SELECT}", f"--min-chunk-size=25 --chunk-size=40 {network}")
    assert nnetkit.speaker_embedding("m", "a.wav") == pytest.approx(expected, rel=1e-3, abs=1e-3)
    assert capsys.readouterr().err == ""


def test_a_vosk_folder_is_centred_transformed_and_scaled(shell):
    speaker_layout(Path("m"))
    raw = piped(shell, f"{SELECT} | {CMN}", "--min-chunk-size=50 m/final.ext.raw")
    expected = (np.eye(4, 6) + 0.5) @ (raw - np.arange(1, 7))
    expected *= 2 / np.linalg.norm(expected)
    assert nnetkit.speaker_embedding("m", "a.wav") == pytest.approx(expected, abs=1e-3)


def test_the_loudest_channel_and_the_recipes_conf(tmp_path):
    folder = speaker_layout(tmp_path / "exp/xvector", vosk=False)
    expected = nnetkit.speaker_embedding(folder, SPEECH, 8000)
    (tmp_path / "conf").mkdir()
    (folder / "mfcc.conf").rename(tmp_path / "conf/mfcc.conf")
    model = nnetkit.load_speaker_model(folder)
    assert (
        nnetkit.speaker_embedding(model, np.stack([0 * SPEECH, SPEECH]), 8000) == expected
    ).all()


@pytest.mark.parametrize("vosk", [True, False])
@pytest.mark.parametrize("samples", [0, 8000])
def test_silence_has_no_embedding(tmp_path, vosk, samples):
    with pytest.raises(NnetkitError, match="the audio: it holds 0 s of speech"):
        nnetkit.speaker_embedding(speaker_layout(tmp_path, vosk), np.zeros(samples), 8000)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("final.ext.raw", None, "not a speaker model's folder"),
        ("mfcc.conf", None, "lacks mfcc.conf"),
        ("mean.vec", None, "lacks mean.vec"),
        ("mean.vec", "[ 1 2 ]", "gives 6 numbers, but mean.vec has 2"),
        ("mfcc.conf", "--num-ceps=9", r"dimension 5, but .*mfcc.conf gives 9"),
    ],
)
def test_parts_that_are_missing_or_do_not_fit(tmp_path, name, text, message):
    (speaker_layout(tmp_path) / name).unlink()
    if text:
        toy.write_text(tmp_path / name, text)
    with pytest.raises(NnetkitError, match=message):
        nnetkit.load_speaker_model(tmp_path)
