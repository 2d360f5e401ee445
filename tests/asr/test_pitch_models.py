"""Models whose input ends in pitch features."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nnetkit.features.pipeline import FeaturePipeline, OnlineFeatures, spectral_features
from nnetkit.features.pitch.stream import ModelPitch
from nnetkit.io.conf_file import ConfFile
from nnetkit.nnet.loading import save_model
from nnetkit.nnet.model_file import Acoustic, StoredModel
from tests.support import toy_recognizer as toy
from tests.support.audio_files import read_wav, write_wav
from tests.support.networks import nnet_from_config

PITCH_CONF = "--sample-frequency=8000\n--add-raw-log-pitch=true\n"
LAYOUTS = {
    "vosk": ("am/final.mdl", "graph", {"conf/model.conf": "", "conf/pitch.conf": PITCH_CONF}),
    "kaldi": ("final.mdl", ".", {"conf/online_pitch.conf": PITCH_CONF}),
    "cmvn by recording": (
        "final.mdl",
        ".",
        {"pitch.conf": PITCH_CONF, "cmvn_opts": "--skip-dims=0:1:2:3:4:5:6"},
    ),
    "online2": (
        "final.mdl",
        ".",
        {
            "conf/online.conf": "--feature-type=fbank\n--fbank-config=conf/fbank.conf\n"
            "--add-pitch=true\n--online-pitch-config=conf/p.conf\n",
            "conf/p.conf": PITCH_CONF,
        },
    ),
}


def write_folder(layout):
    """`low` is a voice below 170 Hz and `high` one above, which only the last column tells."""
    model, graph, files = LAYOUTS[layout]
    for name, text in {"conf/fbank.conf": toy.FBANK_CONF, **files}.items():
        toy.write_text(Path("m", name), text)
    toy.write_graph(Path("m", graph, "HCLG.fst"))
    toy.write_text(Path("m", graph, "words.txt"), toy.WORDS)
    nnet = nnet_from_config(
        f"""input-node name=input dim={toy.BINS + 4}
        component name=a type=AffineComponent input-dim={toy.BINS + 4} output-dim=3
        component-node name=a component=a input=input
        output-node name=output input=a"""
    )
    (affine,) = nnet.components
    affine.weights[:] = 0
    affine.weights[1:, -1] = -20, 20
    affine.bias[:] = -20, 20 * np.log(170), -20 * np.log(170)
    Path("m", model).parent.mkdir(exist_ok=True)
    save_model(StoredModel(nnet, Acoustic(toy.transitions())), f"m/{model}", True)
    pitch = np.repeat([150, 190, 150], 4000)
    write_wav("talk.wav", 0.3 * np.sin(2 * np.pi * np.cumsum(pitch) / 8000), 8000)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_words_that_only_the_pitch_tells_apart(tool, layout):
    write_folder(layout)
    assert tool("nnet-transcribe", "m", "talk.wav").stdout.split()[-3:] == ["low", "high", "low"]


def test_pitch_for_another_rate_is_refused(tool):
    write_folder("vosk")
    Path("m/conf/pitch.conf").write_text("--add-raw-log-pitch=true\n")
    done = tool("nnet-transcribe", "m", "talk.wav", code=1)
    assert "pitch.conf sets the pitch up for 16000 Hz" in done.stderr


@pytest.mark.parametrize("options", ["", "--delay=5 --normalization-right-context=0"])
def test_each_frame_gets_its_own_pitch_however_the_audio_is_cut(options):
    voice = read_wav(Path(__file__).parents[1] / "features/data/pitch/voice.wav").astype("f4")
    fbank = spectral_features("fbank", ConfFile.parse(toy.FBANK_CONF.split(), ""))
    pitch = ModelPitch(ConfFile.parse((PITCH_CONF + options).split(), ""), is_live=True)
    frames, stream = fbank(voice, 8000), pitch.new_stream()
    expected = np.hstack([frames, np.vstack([stream.feed(voice), stream.flush()])[: len(frames)]])
    for pieces in (1, 9, 300):
        online = OnlineFeatures(FeaturePipeline(fbank, pitch=pitch), 8000)
        for piece in np.array_split(voice, pieces):
            online.accept(piece)
        assert online.available > len(frames) // 2
        online.finish()
        assert_array_equal(online.take(online.available)[0], expected)
