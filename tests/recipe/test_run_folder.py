"""An experiment's folder holds one run, whichever task it is of."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableWriter
from nnetkit.nnet.loading import load_model
from nnetkit.nnet.weights import get_weights
from nnetkit.recipe.checkpoints import Checkpoints
from tests.support.runs import change_features, metrics, result
from tests.support.tones import write_task, write_wav

FROZEN = Path(__file__).with_name("data")
TINY = "model: {embedding-dim: 4, encoder-units: 2, decoder-units: 4}\ntrain: {epochs: 2}\n"


@pytest.fixture
def translate(task, tool):
    """Trains the other task, in the same working folder."""
    for name, text in {"tiny.yaml": TINY, "de": "eins\nzwei\n", "en": "one\ntwo\n"}.items():
        (task / name).write_text(text)

    def call(exp, *options, code=0):
        return tool("nnet-seq-train", *options, "tiny.yaml", "de", "en", exp, code=code).stderr

    return call


@pytest.fixture
def from_audio(tool, tmp_path):
    write_task(tmp_path, count=6)

    def call(exp, *options, code=0):
        words = ["--nj=1", "--train.epochs=1", *options, "task.yaml", "data", exp]
        return tool("nnet-train-recipe", *words, code=code).stderr

    return call


def files_in(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}


def rewrite(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new, 1))


def test_other_settings_transcripts_or_features_do_not_resume(task, train):
    train("exp")
    assert "finished already" in train("exp")
    assert "differs in train.epochs;" in train("exp", "--train.epochs=1", code=1)
    assert "differs in seed;" in train("exp", "--train.epochs=9", "--seed=1", code=1)
    rewrite("data/text", "low", "mid")
    assert "differs in data.text;" in train("exp", code=1)
    change_features(task, lambda key, values: values)
    train("exp", "--restart")
    with open("changed.ark", "r+b") as archive:  # the same scp and lengths, and one other value
        archive.seek(-4, 2)
        archive.write(b"\0\0\0\0")
    assert "differs in data.features;" in train("exp", code=1)


def test_features_that_change_during_a_run_stop_it(task, train, monkeypatch):
    change_features(task, lambda key, values: values)
    commit = Checkpoints.commit

    def commit_and_recompute(checkpoints, number, *position, **more):
        commit(checkpoints, number, *position, **more)
        if number == 0:
            change_features(task, lambda key, values: values + 1)

    monkeypatch.setattr(Checkpoints, "commit", commit_and_recompute)
    assert "has changed since training began" in train("exp", code=1)


@pytest.mark.parametrize("entry", ["data/u00.wav", "cat 'data/u00.wav'|"])
def test_other_audio_of_the_same_size_does_not_resume(from_audio, tmp_path, entry):
    rewrite("data/wav.scp", str(tmp_path / "data/u00.wav"), entry)
    write_wav(Path("data/u00.wav"), np.full(2000, 5))
    from_audio("exp")
    write_wav(Path("data/u00.wav"), np.full(2000, 6))
    assert "differs in data.audio;" in from_audio("exp", code=1)


def test_a_restart_leaves_what_a_new_run_does_and_the_users_files(from_audio):
    mfcc = "--features.type=mfcc", "--features.config=mfcc.conf", "--augment.gain=0"
    Path("mfcc.conf").write_text("--sample-frequency=8000\n")
    from_audio("reused", "--nj=2")
    Path("reused/log/notes.txt").write_text("mine")
    from_audio("reused", "--restart", *mfcc)
    from_audio("fresh", *mfcc)
    assert files_in("reused") == files_in("fresh") | {"log/notes.txt"}
    assert result(Path("reused")) == result(Path("fresh"))


def test_a_restart_keeps_a_config_that_it_reads_from_the_folder(from_audio):
    from_audio("exp")
    from_audio("exp", "--restart", "--features.config=exp/fbank.conf")
    assert Path("exp/fbank.conf").read_text() == Path("fbank.conf").read_text()


def test_a_folder_with_an_odd_name_is_moved_continued_and_fine_tuned(from_audio):
    from_audio("|touch ran #", code=1)
    from_audio("$(touch ran)")
    Path("$(touch ran)").rename("moved")
    assert "resuming" in from_audio("moved", "--train.epochs=2")
    assert not Path("ran").exists()
    Path("task.yaml").write_text("units: words\ninit: {model: moved/final.raw}\n")
    from_audio("tuned")
    assert Path("tuned/fbank.conf").read_text() == Path("fbank.conf").read_text()


def test_the_tasks_do_not_share_a_folder(train, translate):
    train("exp")
    assert "holds a run of the task 'ctc'" in translate("exp", code=1)
    translate("exp", "--restart")
    translate("fresh")
    assert files_in("exp") == files_in("fresh")
    assert "holds a run of the task 'translation'" in train("exp", code=1)


def test_files_of_no_run_are_not_overwritten(train):
    Path("exp/checkpoints/best").mkdir(parents=True)
    Path("exp/checkpoints/best/weights").touch()
    assert "exp holds another checkpoints;" in train("exp", code=1)
    assert Path("exp/checkpoints/best/weights").exists()


def test_a_finished_run_without_its_checkpoints_is_kept(train):
    train("exp")
    shutil.rmtree("exp/checkpoints")
    assert "finished already" in train("exp")
    assert "differs in train.epochs" in train("exp", "--train.epochs=4", code=1)


def test_a_run_that_learned_nothing_needs_no_restart(translate):
    Path("de").write_text("eins eins\nzwei zwei\n")
    assert "no pair" in translate("exp", "--model.max-length=1", code=1)
    assert "wrote exp/final.model" in translate("exp")


def test_more_epochs_continue_a_ctc_run(train):
    train("exp", "--train.average-epochs=3")
    model, first_metrics = result(Path("exp"))
    assert "resuming" in train("exp", "--train.average-epochs=3", "--train.epochs=4")
    assert Path("exp/final.epoch3.raw").read_bytes() == model
    assert metrics(Path("exp"))[: len(first_metrics)] == first_metrics
    assert metrics(Path("exp"))[-1]["epoch"] == 4
    (last,) = Path("exp/checkpoints").glob("*/model.raw")  # the only epoch to be averaged
    final, latest = (get_weights(load_model(str(path)).nnet) for path in ("exp/final.raw", last))
    assert all((final[name] == latest[name]).all() for name in final)


def test_more_epochs_continue_a_translation_run(translate):
    translate("exp")
    model = Path("exp/final.model").read_bytes()
    translate("exp", "--train.epochs=4")
    assert [line["epoch"] for line in metrics(Path("exp"))] == [1, 2, 3, 4]
    assert Path("exp/final.epoch2.model").read_bytes() == model
    assert Path("exp/final.model").read_bytes() != model
    Path("en").write_text("one\ntoo\n")
    assert "differs in data.target;" in translate("exp", "--train.epochs=4", code=1)


def test_validating_writes_nothing_and_knows_the_folder(task, train, translate):
    before = files_in(task)
    for run in (train, translate):
        assert "ready for training" in run("new/exp", "--validate-only")
    assert files_in(task) == before and not list(task.glob("validate-only*"))
    train("exp")
    model = result(task / "exp")
    assert "differs in seed" in train("exp", "--validate-only", "--seed=1", code=1)
    train("exp", "--validate-only", "--seed=1", "--restart")
    assert result(task / "exp") == model


def test_validating_catches_what_only_running_shows(task, train):
    def refusal(*options):
        return train("exp", "--validate-only", *options, code=1)

    assert "long enough" in refusal("--frame-subsampling-factor=100", "--units=characters")
    assert "not on PATH" in refusal("--train.jobs=2", "--cmd=no-such-queue")
    rewrite("net.xconfig", "0,1)", "0,1,ReplaceIndex(ivector,t,0))")
    rewrite("net.xconfig", "", "input name=ivector dim=2\n")
    with TableWriter("ark,scp:iv.ark,iv.scp", MATRIX) as writer:
        for number in range(60):
            writer.write(f"u{number:02}", np.ones((2, 3), np.float32))
    assert "ivector" in refusal("--features.ivectors=iv.scp").splitlines()[-1]
    assert not (task / "exp").exists()


def test_validating_runs_the_commands_of_wav_scp(from_audio, tmp_path):
    rewrite("data/wav.scp", str(tmp_path / "data/u03.wav"), "cat absent.wav |")
    assert "u03" in from_audio("exp", "--validate-only", code=1).splitlines()[-1]


@pytest.mark.parametrize(
    ("sample", "command"),
    [
        ("version1", "nnet-train-recipe frozen.yaml frozen exp"),
        ("version2", "nnet-train-recipe frozen.yaml frozen exp"),
        ("translation1", "nnet-seq-train frozen.yaml de en exp"),
        ("translation2", "nnet-seq-train frozen.yaml de en exp"),
    ],
)
def test_a_stored_run_resumes_with_its_own_inputs_only(tool, error_of, tmp_path, sample, command):
    shutil.copytree(FROZEN / sample, tmp_path, dirs_exist_ok=True)
    name, *arguments = command.split()
    text = "en" if name == "nnet-seq-train" else "frozen/text"
    original = Path(text).read_text()
    first, second, *others = original.splitlines()
    Path(text).write_text("\n".join([f"{first} {second.split()[-1]}", second, *others]))
    assert "--restart" in error_of(name, *arguments)
    Path(text).write_text(original)
    assert "resuming from exp/checkpoints/1" in tool(name, *arguments).stderr
    tool(name, "--train.epochs=3", *arguments)
    assert [line["epoch"] for line in metrics(Path("exp"))] == [1, 2, 3]
    assert json.loads(Path("exp/settings.json").read_text())["version"] == 2


def test_a_translation_run_of_version_1_ends_as_it_did_then(tool, tmp_path):
    """Its vocabulary is in decomposed Unicode. It has no dropout, whose masks vary by release."""
    shutil.copytree(FROZEN / "translation1_no_dropout", tmp_path, dirs_exist_ok=True)
    assert "resuming from" in tool("nnet-seq-train", "frozen.yaml", "de", "en", "exp").stderr
    assert metrics(Path("exp"))[-1]["train_loss"] == pytest.approx(1.613401, abs=1e-5)


@pytest.mark.parametrize("name", ["exp/settings.json", "exp/checkpoints/latest.json"])
def test_a_run_of_a_newer_version_is_refused(error_of, tmp_path, name):
    shutil.copytree(FROZEN / "version1", tmp_path, dirs_exist_ok=True)
    rewrite(name, '"version": 1', '"version": 3')
    line = error_of("nnet-train-recipe", "frozen.yaml", "frozen", "exp")
    assert f"{name} has format version 3, and this nnetkit reads 1 to 2" in line
