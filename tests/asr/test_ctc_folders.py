import json
from pathlib import Path

import numpy as np
import pytest

import nnetkit
from nnetkit.asr import transcription
from tests.support.audio_files import write_wav

ROOT = Path(__file__).parents[2]
LAYERS = {
    "tdnn": "relu-layer name=top dim=16 input=Append(-3,0,3)",
    "lstm": "fast-lstm-layer name=top cell-dim=16 delay=-3",
    "blstm": "fast-lstm-layer name=a cell-dim=8 delay=-3 input=input\n"
    "fast-lstm-layer name=b cell-dim=8 delay=3 input=input\n"
    "no-op-component name=top input=Append(a,b)",
}


def write_experiment(root, layers):
    """The files of a finished run that decoding reads, with random weights."""
    root.mkdir()
    xconfig = root / "n.xconfig"
    xconfig.write_text(f"input name=input dim=23\n{layers}\noutput-layer name=output dim=4\n")
    model, rng = nnetkit.load(xconfig), np.random.default_rng(0)
    weights = model.get_weights().items()
    model.set_weights(
        {name: rng.normal(0, 2, each.shape) for name, each in weights if "output.affine.w" in name}
    )
    model.save(root / "final.raw")
    (root / "units.txt").write_text("<blank> 0\n<space> 1\na 2\nb 3\n")
    (root / "frame_subsampling_factor").write_text("3\n")
    (root / "fbank.conf").write_text("--sample-frequency=8000\n--dither=0\n--subtract-mean=true\n")


def write_data(folder, keys):
    folder.mkdir(parents=True)
    rng = np.random.default_rng(1)
    for key in keys:
        loudness = rng.uniform(0, 1, 40).repeat(800) ** 4
        write_wav(folder / f"{key}.wav", rng.normal(0, 0.2, len(loudness)) * loudness, 8000)
    (folder / "wav.scp").write_text("".join(f"{key} {folder}/{key}.wav\n" for key in keys))


@pytest.mark.parametrize("kind", LAYERS)
def test_an_experiment_decodes_each_utterance_in_one_pass(tmp_path, tool, kind, monkeypatch):
    monkeypatch.setattr(transcription, "_SINGLE_STREAMS", 1)
    write_experiment(tmp_path / "exp", LAYERS[kind])
    write_data(tmp_path / "data", ["u1", "u2", "u3"])
    tool("compute-fbank-feats", "--config=exp/fbank.conf", "scp:data/wav.scp", "ark:feats")
    whole = ["--frame-subsampling-factor=3", "--frames-per-chunk=1000"]
    tool("nnet-compute", *whole, "exp/final.raw", "ark:feats", "ark:scores")
    expected = tool("nnet-ctc-decode", "exp/units.txt", "ark:scores", "ark,t:-").stdout
    assert len(expected) > 30
    assert tool("nnet-transcribe", "exp", "scp:data/wav.scp").stdout == expected


def test_the_runs_settings_choose_between_two_feature_configs(tmp_path, tool, error_of):
    write_experiment(exp := tmp_path / "exp", LAYERS["tdnn"])
    (exp / "mfcc.conf").write_text("--num-ceps=23\n")
    (exp / "settings.json").write_text(json.dumps({"version": 1, "features.type": "mfcc"}))
    assert nnetkit.load_speech_model(exp).pipeline.rate == 16000
    (exp / "settings.json").write_text(json.dumps({"version": 1, "features.type": "existing"}))
    assert "trained on existing features" in error_of("nnet-transcribe", "exp", "a.wav")


def test_the_script_takes_paths_as_text(tmp_path, tool, shell):
    name = "$(touch ran) JOB's"
    write_experiment(tmp_path / name, LAYERS["tdnn"])
    write_data(tmp_path / "a & b", ["u1"])
    expected = tool("nnet-transcribe", name, "scp:a & b/wav.scp").stdout
    (tmp_path / "a & b/text").write_text(expected)
    scored = shell(f"'{ROOT}/recipes/common/decode.sh' *JOB* 'a & b' 'hyp |'").stdout
    assert scored.startswith("%WER 0.00") and (tmp_path / "hyp |").read_text() == expected
    assert sorted(each.name for each in tmp_path.iterdir()) == [name, "a & b", "hyp |"]
