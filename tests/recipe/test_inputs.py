"""Mistakes in the data folder and the YAML file are found before anything is computed."""

import json

import numpy as np
import pytest

from nnetkit.io.audio import WAVE, Wave
from nnetkit.io.tables import TableWriter
from nnetkit.recipe.acoustic.settings import AcousticExperiment, read_experiment
from nnetkit.recipe.data_folder import read_data_folder


@pytest.fixture
def refusal(task, error_of):
    def call(*options):
        line = error_of("nnet-train-recipe", *options, "task.yaml", "data", "exp")
        assert not (task / "exp").exists()
        return line

    return call


def replace_line(path, number, text):
    lines = path.read_text().splitlines()
    lines[number - 1] = text
    path.write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("name", "number", "text", "message"),
    [
        ("data/text", 3, "u00 low", "data/text, line 3: 'u00' is also on line 1"),
        ("data/text", 3, "", "data/utt2spk, line 3, key 'u02': data/text has no line for it"),
        ("data/wav.scp", 2, "", "data/text, line 2, key 'u01': data/wav.scp has no line"),
        ("data/wav.scp", 2, "u01", "data/wav.scp, line 2, key 'u01': expected 'recording audio"),
        ("data/wav.scp", 2, "u01 no.wav", "data/wav.scp, line 2, key 'u01': cannot read no.wav"),
        ("data/wav.scp", 2, "u01 task.yaml", "data/wav.scp, line 2, key 'u01': task.yaml"),
        ("data/utt2spk", 4, "u03 a b", "data/utt2spk, line 4, key 'u03': expected one speaker"),
        ("task.yaml", 6, "  epoch: 3", "line 6: unknown setting 'train.epoch'; did you mean"),
        ("task.yaml", 6, "  epochs: abc", "line 6: bad value 'abc' for train.epochs: expected an"),
        ("task.yaml", 6, "  epochs: 0", "line 6, train.epochs: bad value '0': expected 1 to"),
        ("task.yaml", 7, "  epochs: 4", "line 7: train.epochs is also set on line 6"),
        ("task.yaml", 6, "  epochs: {a: 1}", "line 6: expected a plain value"),
        ("task.yaml", 2, "units: a: b", "task.yaml, line 2: this is not YAML"),
        ("task.yaml", 2, "units: phones", "line 2: bad value 'phones' for units: expected one of"),
        ("task.yaml", 2, "init: 3", "line 2: expected lines of the form 'name: value' under init"),
        ("task.yaml", 2, "seed: " + "[" * 50_000, "nested too deeply"),
        ("task.yaml", 2, "seed: !!python/name:os.getpid", "line 2: bad value '' for seed"),
        ("task.yaml", 1, "network: no.xconfig", "line 1, network: bad value 'no.xconfig'"),
        ("task.yaml", 1, "", "expected an xconfig, unless init.model is set"),
        ("task.yaml", 11, "  dropout-schedule: 0,2", "line 11, train.dropout-schedule: bad drop"),
        ("fbank.conf", 2, "--num-mel-bin=8", "fbank.conf, line 2: unknown option"),
        ("net.xconfig", 1, "input name=input dim=9", "takes 9 features, but they have dimension 8"),
        ("net.xconfig", 5, "output-layer name=output dim=3", "3 outputs, but there are 4 units"),
        ("net.xconfig", 5, "output-layer name=output dmi=3", "net.xconfig, line 5"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_line(task, refusal, name, number, text, message):
    replace_line(task / name, number, text)
    assert message in refusal()


def test_missing_files_and_bad_flags(task, refusal):
    assert "--train.jobs: bad value '0'" in refusal("--train.jobs=0")
    assert "expected 0 unless features are fbank" in refusal("--features.type=mfcc")
    (task / "data/utt2spk").unlink()
    assert "data/utt2spk is missing; it needs lines of the form 'utterance speaker'" in refusal()


@pytest.mark.parametrize(
    ("segment", "message"),
    [
        ("u01 other 0 0.1", "has no recording 'other'"),
        ("u01 u01 0.2 0.1", "it runs from 0.2 to 0.1 seconds"),
        ("u01 u01 0 9", "outside its recording"),
        ("u01 u01 0 1,5", "expected a time in seconds"),
    ],
)
def test_a_bad_segment(task, refusal, segment, message):
    (task / "data/segments").write_text("".join(f"u{n:02} u{n:02} 0 -1\n" for n in range(60)))
    replace_line(task / "data/segments", 2, segment)
    line = refusal()
    assert "data/segments, line 2" in line and message in line


def test_untidy_files_read_as_clean_ones(task):
    def contents():
        data = read_data_folder(task / "data")
        tables = [data.text, data.utt2spk, data.sources]
        words = [[table.words(key) for key in data.keys] for table in tables]
        return words, read_experiment(str(task / "task.yaml"), AcousticExperiment()).values()

    clean = contents()
    for name in ("task.yaml", "data/text", "data/utt2spk", "data/wav.scp"):
        lines = (task / name).read_text().replace("  ", " ").replace(" ", "\t").splitlines()
        lines = lines if name == "task.yaml" else lines[::-1]
        (task / name).write_bytes(("\ufeff" + " \r\n\r\n".join(lines)).encode())
    assert contents() == clean


def test_a_flag_beats_the_file_even_with_its_default_value(task, tool, existing):
    options = ["--train.join-frames=0", "--train.epochs=1", *existing]
    tool("nnet-train-recipe", *options, "task.yaml", "data", "exp")
    stored = json.loads((task / "exp/settings.json").read_text())
    assert (stored["train.join-frames"], stored["train.minibatch-frames"]) == (0, 320)


def test_a_wrong_sample_rate_is_named_with_its_recording(task, refusal):
    with TableWriter("ark,scp:fast.ark,fast.scp", WAVE) as writer:
        writer.write("u06", Wave(np.zeros((1, 2000), np.float32), 16000))
    replace_line(task / "data/wav.scp", 7, (task / "fast.scp").read_text().strip())
    for options in ([], ["--validate-only"]):
        line = refusal(*options)
        assert "data/wav.scp, line 7, key 'u06'" in line and "is 16000 Hz" in line


def test_names_and_choices_may_be_in_any_letter_case(task):
    (task / "loud.yaml").write_text("Network: net.xconfig\nunits: WORDS\nTRAIN: {Optimizer: Adam}")
    experiment = AcousticExperiment()
    read_experiment(str(task / "loud.yaml"), experiment)
    assert (experiment.units, experiment.train.optimizer) == ("words", "adam")


def test_transcripts_in_windows_1252_are_refused(task, refusal):
    text = task / "data/text"
    text.write_bytes(text.read_text().replace("high", "höch").encode("cp1252"))
    line = refusal()
    assert "data/text, line" in line and "Windows-1252" in line
