"""nnet-adapt from start to end: what it learns, what it reports, and what it refuses."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from nnetkit.adapt import adaptation
from nnetkit.decode.error_rate import word_errors
from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableReader
from nnetkit.nnet.config import apply_config, random_generator
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.train.trainer import Trainer
from tests.support import chain_toy
from tests.support import toy_recognizer as toy
from tests.support.audio_files import read_wav, write_wav
from tests.support.networks import nnet_from_config
from tests.support.speech_folders import lookahead_layout


@pytest.fixture(autouse=True)
def files(tool):
    chain_toy.write_folder("m")
    chain_toy.write_data("d")


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def errors_of(tool, model, data, keys=None):
    """As a user would count them."""
    found = tool("nnet-transcribe", model, f"scp:{data}/wav.scp").stdout
    wanted, found = (
        {key: words for key, *words in map(str.split, text.splitlines())}
        for text in (Path(data, "text").read_text(), found)
    )
    return sum(sum(word_errors(wanted[key], found[key])) for key in keys or wanted)


def reported_errors(stdout):
    return [int(count) for count in re.findall(r"errors (?:before|after): (\d+)", stdout)]


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def make_used_to(tool, data):
    """The toy model gets a batch norm for this data, and takes quieter sound for silence."""
    tool("compute-fbank-feats", "--config=m/fbank.conf", f"scp:{data}/wav.scp", "ark:feats")
    with TableReader("ark:feats", MATRIX) as reader:
        features = np.concatenate([values for _, values in reader]).astype(float)
    model = load_model("m/final.mdl")
    lines = """component name=norm type=BatchNormComponent dim=3
        component-node name=norm component=norm input=input
        component-node name=a component=a input=norm"""
    apply_config(model.nnet, lines, "lines", random_generator(0))
    layer, norm = model.nnet.components
    norm.count, norm.stats_sum = len(features), features.sum(0)
    norm.stats_sumsq = np.square(features).sum(0)
    layer.weights = layer.weights / norm.test_scale
    layer.bias = layer.bias - layer.weights @ norm.test_offset
    layer.weights[0] = -50
    save_model(model, "m/final.mdl", True)


def test_it_learns_quiet_speech_and_keeps_the_loud(tool):
    chain_toy.write_data("d", gain=0.01)
    new, old = chain_toy.write_data("new", seed=1, gain=0.01), chain_toy.write_data("old")
    make_used_to(tool, old)
    untouched = snapshot("m")
    stdout = tool("nnet-adapt", "--held-out=0.3", "--steps=80", "m", "d", "out").stdout
    assert snapshot("m") == untouched
    assert errors_of(tool, "m", new) >= 10
    assert errors_of(tool, "out", new) == errors_of(tool, "out", old) == 0

    held_out = re.findall("Held out: (.*)", Path("out/adaptation.txt").read_text())
    assert len(held_out) == 3 and "7 trained on" in stdout
    assert reported_errors(stdout) == [errors_of(tool, m, "d", held_out) for m in ("m", "out")]


def test_held_out_utterances_are_not_trained_on(tool, monkeypatch):
    seen, step = set(), Trainer.step

    def noting(trainer, minibatch, name):
        seen.update(name.split())
        return step(trainer, minibatch, name)

    monkeypatch.setattr(Trainer, "step", noting)
    tool("nnet-adapt", "--steps=20", "m", "d", "out")
    held_out = re.findall("Held out: (.*)", Path("out/adaptation.txt").read_text())
    assert sorted([*seen, *held_out]) == [f"u{n}" for n in range(10)]


def test_a_model_that_training_made_worse_is_not_handed_back(tool, monkeypatch):
    def wrecked(model, original, *_):
        nnet = load_model("m/final.mdl").nnet
        nnet.components[0].scale(-20)
        return nnet

    monkeypatch.setattr(adaptation, "tuned_network", wrecked)
    done = tool("nnet-adapt", "m", "d", "out")
    assert reported_errors(done.stdout) == [0, 0]
    assert re.search("WARNING.* unchanged", done.stderr)
    assert Path("out/final.mdl").read_bytes() == Path("m/final.mdl").read_bytes()


def test_a_folder_as_users_type_it_gives_the_same_model_on_any_number_of_threads(tool):
    tool("nnet-adapt", "--steps=5", "--num-threads=1", "m", "d", "plain")
    lines = Path("d/text").read_text().splitlines()[::-1]
    typed = [
        line.replace(" ", "\t", 1).replace("low", "Low,").replace("high", "HIGH") for line in lines
    ]
    Path("d/text").write_text("\ufeff" + " .\r\n\r\n".join(typed), "utf-8")
    tool("nnet-adapt", "--steps=5", "--num-threads=2", "m", "d", "typed")
    for name in ("final.mdl", "adaptation.txt"):
        assert Path("typed", name).read_bytes() == Path("plain", name).read_bytes()
    assert Path("typed/final.mdl").read_bytes() != Path("m/final.mdl").read_bytes()


def test_each_utterance_that_is_not_used_is_named(tool):
    write_wav("tiny.wav", np.zeros(900), 8000)
    append("d/text", f"odd low shrill\nlong {'low ' * 99}\ntiny low\nblank\n")
    append("d/wav.scp", "odd d/u0.wav\nlong d/u0.wav\ntiny tiny.wav\nblank d/u0.wav\n")
    done = tool("nnet-adapt", "--steps=1", "m", "d", "out")
    causes = {
        "odd": "lacks 'shrill'",
        "long": "cannot be aligned",
        "tiny": "too short",
        "blank": "has no words",
    }
    for key, cause in causes.items():
        assert re.search(rf"Not used: d/text, line \d+, key '{key}': .*{cause}", done.stderr)
        assert re.search(f"Not used: {key}: .*{cause}", Path("out/adaptation.txt").read_text())
    assert "4 not used" in done.stdout


def test_nothing_is_learned_from_the_frames_of_an_unknown_word(tool, monkeypatch):
    chain_toy.make_chain(lookahead_layout(Path("vosk")))
    chain_toy.write_data("d", count=2)
    Path("d/text").write_text("u0 low shrill\nu1 shrill low\n")
    takes = []
    monkeypatch.setattr(adaptation, "usual_steps", lambda found: takes.extend(found) or 1)
    assert "lacks 'shrill'" in tool("nnet-adapt", "vosk", "d", "out").stderr
    assert "Words not learned from: u1: 'shrill'" in Path("out/adaptation.txt").read_text()
    (take,) = takes
    first = {"u0": 30, "u1": 10}[take.speech.key]  # a word lasts ten frames
    unweighted = np.flatnonzero(take.weights == 0)
    np.testing.assert_allclose(unweighted[[0, -1]], [first, first + 9], atol=1)


def test_all_faults_of_the_data_folder_are_named_before_training(tool):
    append("d/text", "lost low\nmute low\n")
    append("d/wav.scp", "lost no.wav\nuntold d/u0.wav\n")
    stderr = tool("nnet-adapt", "m", "d", "out", code=1).stderr
    for key in ("lost", "mute", "untold"):
        assert re.search(f"ERROR.*'{key}'", stderr)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("m d m", "never changed"),
        ("m d link/new", "never changed"),
        ("m d d", "exists already"),
        ("m d d/text", "exists already"),
        ("m one out", "only 1 of the utterances can be used"),
        ("hybrid d out", "no chain model"),
        ("--held-out=0 m d out", "--held-out must be above 0"),
        ("--learning-rate=0 m d out", "--learning-rate must be above 0"),
        ("--steps=-1 m d out", "--steps cannot be negative"),
    ],
)
def test_a_refusal_changes_nothing(error_of, words, cause):
    Path("link").symlink_to("m")
    chain_toy.write_data("one", count=1)
    toy.write_folder(Path("hybrid"))
    before, names = snapshot("."), os.listdir()
    assert cause in error_of("nnet-adapt", *words.split())
    assert snapshot(".") == before and os.listdir() == names


def test_an_interrupted_run_leaves_nothing(tool, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(adaptation, "tuned_network", interrupted)
    tool("nnet-adapt", "m", "d", "out", code=130)
    assert sorted(os.listdir()) == ["d", "m"]


def test_only_the_parameters_of_the_decoding_branch_change(tool, monkeypatch):
    """The network has a recurrence, batch norm, dropout and a cross-entropy branch."""
    model = load_model("m/final.mdl")
    (toy_layer,) = model.nnet.components
    model.nnet = nnet_from_config(
        """input-node name=input dim=3
        component name=norm type=BatchNormComponent dim=3
        component name=drop type=DropoutComponent dim=3 dropout-proportion=0.01
        component name=a type=NaturalGradientAffineComponent input-dim=3 output-dim=3
        component name=memory type=LinearComponent input-dim=3 output-dim=3 param-stddev=0.01
        component name=xent type=AffineComponent input-dim=3 output-dim=3
        component-node name=norm component=norm input=input
        component-node name=drop component=drop input=norm
        component-node name=a component=a input=Sum(drop, IfDefined(Offset(memory, -3)))
        component-node name=memory component=memory input=a
        component-node name=xent component=xent input=drop
        output-node name=output input=a
        output-node name=output-xent input=xent"""
    )
    norm, _, layer, _, _ = model.nnet.components
    layer.weights, layer.bias = 8 * toy_layer.weights, toy_layer.bias
    norm.count, norm.stats_sum, norm.stats_sumsq = 1.0, np.full(3, 16.0), np.full(3, 320.0)
    save_model(model, "m/final.mdl", True)
    monkeypatch.setattr(adaptation, "chosen_share", lambda *_: 1.0)
    tool("nnet-adapt", "--steps=2", "m", "d", "out")

    old, new = (load_model(f"{folder}/final.mdl") for folder in ("m", "out"))
    for name, ours, theirs in zip(
        old.nnet.component_names, new.nnet.components, old.nnet.components
    ):
        for tensor in ours.parameter_names:
            assert np.array_equal(ours.tensor(tensor), theirs.tensor(tensor)) == (name == "xent")
            ours.set_tensor(tensor, theirs.tensor(tensor))
    save_model(new, "restored.mdl", True)
    assert Path("restored.mdl").read_bytes() == Path("m/final.mdl").read_bytes()


def test_the_digits_model_learns_a_channel_that_leaves_it_deaf(tool, shared):
    corpus, model = shared / "corpora/fsdd", shared / "digits-model"
    words = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    for part, step in (("train", 22), ("test", 8)):
        lines = (corpus / f"strings-{part}.txt").read_text().splitlines()[::step][:60]
        Path(part).mkdir()
        for key, *names in map(str.split, lines):
            samples = np.concatenate([read_wav(corpus / f"recordings/{n}.wav") for n in names])
            muffled = np.convolve(samples / 32768, np.hanning(8) / np.hanning(8).sum())
            write_wav(f"{part}/{key}.wav", muffled, 8000)
            append(f"{part}/wav.scp", f"{key} {part}/{key}.wav\n")
            append(f"{part}/text", f"{key} {' '.join(words[int(n[0])] for n in names)}\n")
    tool("nnet-adapt", "--steps=60", "--num-threads=1", model, "train", "out")
    before, after = (errors_of(tool, each, "test") for each in (model, "out"))
    assert before > 60 and after < before / 2
