import signal
import subprocess

import numpy as np
import pytest

import nnetkit
from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.nnet.loading import load_model
from nnetkit.nnet.weights import get_weights
from nnetkit.recipe import records
from tests.support.processes import ROOT, started, wait_until
from tests.support.runs import change_features, metrics, result
from tests.support.tones import write_task


def weights(path):
    return get_weights(load_model(str(path)).nnet)


def test_from_segmented_audio_to_words_in_an_awkward_folder(tool, shell, tmp_path):
    folder = tmp_path / "my JOB's $HOME, too"
    write_task(folder)
    text = folder / "data/text"  # with a decomposed word, which the model writes composed
    text.write_text(text.read_text().replace("high", "ho\u0308ch"), "utf-8")
    (folder / "data/segments").write_text("".join(f"u{n:02} u{n:02} 0 -1\n" for n in range(60)))
    paths = [folder / name for name in ("task.yaml", "data", "exp")]
    said = tool("nnet-train-recipe", "--nj=2", "--train.epochs=12", *paths).stderr
    assert " left" in said
    assert metrics(folder / "exp")[-1]["valid_wer"] == 0
    scored = shell(f"cd my* && '{ROOT}/recipes/common/decode.sh' --nj 2 exp data hyp").stdout
    assert scored.startswith("%WER 0.00")


def test_the_seed_decides_the_model(task, train):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(name, f"--seed={seed}")
    assert result(task / "a") == result(task / "b")
    assert result(task / "a")[0] != result(task / "c")[0]


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_run_that_stops_at_every_checkpoint_ends_the_same(task, train, monkeypatch, optimizer):
    option = f"--train.optimizer={optimizer}"
    train("whole", option)
    write, stopped_at = records.write_records, set()

    def stop_once(path, lines):
        """Before a checkpoint is named, and again before its metrics are published."""
        if path.name == "latest.json" or path.match("broken/metrics.jsonl"):
            point = path.name, len(lines), lines and lines[0].get("checkpoint")
            if str(point) not in stopped_at:
                stopped_at.add(str(point))
                raise KeyboardInterrupt
        write(path, lines)

    monkeypatch.setattr(records, "write_records", stop_once)
    for _ in range(2 * (len(metrics(task / "whole")) + 1)):
        train("broken", option, code=130)
    assert "resuming" in train("broken", option)
    assert result(task / "broken") == result(task / "whole")


def test_a_killed_run_resumes(task, train, shell, existing):
    words = ["nnet-train-recipe", *existing, "--train.epochs=12", "task.yaml", "data"]
    shell(" ".join([*words, "whole"]))
    log = task / "killed/metrics.jsonl"
    for lines in (2, 7):
        with started([*words, "killed"], task, stderr=subprocess.DEVNULL) as process:
            wait_until(lambda n=lines: log.exists() and log.read_text().count("\n") >= n)
            process.send_signal(signal.SIGSTOP)
            if lines == 2:
                assert "another run is training in killed" in train(
                    "killed", "--train.epochs=12", code=1
                )
    assert "resuming" in shell(" ".join([*words, "killed"])).stderr
    assert result(task / "killed") == result(task / "whole")


def test_a_minibatch_with_nan_is_skipped_and_named(task, train):
    change_features(task, lambda key, values: values * np.nan if key == "u07" else values)
    said = train("exp", "--train.valid-share=0")
    assert "of epoch 1: u07': NaN or infinity" in said
    skipped = [name for line in metrics(task / "exp") for name in line["skipped"]]
    assert {name.partition(" of ")[2] for name in skipped} == {f"epoch {n}: u07" for n in "123"}
    assert all(np.isfinite(each).all() for each in weights(task / "exp/final.raw").values())


def test_a_short_utterance_is_skipped_and_named(task, train):
    change_features(task, lambda key, values: values[:0] if key == "u00" else values)
    said = train("exp", "--train.epochs=1")
    assert "skipping data/text, line 1, key 'u00'" in said and "skipped 1" in said


def test_divergence_keeps_the_last_good_model(task, train):
    network = task / "net.xconfig"
    network.write_text(network.read_text().replace("$num_units", "$num_units max-change=0"))
    said = train("exp", "--train.final-rate=1e9", "--train.max-param-change=0", code=1)
    assert "training diverged in epoch" in said and "exp/last_good.raw" in said
    assert not (task / "exp/final.raw").exists()
    assert all(line["train_loss"] < 30 for line in metrics(task / "exp"))
    assert all(np.abs(each).max() < 1e3 for each in weights(task / "exp/last_good.raw").values())


def test_parallel_jobs_are_averaged(task, train):
    train("exp", "--train.jobs=2", "--train.epochs=2")
    (latest,) = (task / "exp/checkpoints").glob("[0-9]*")
    one, two, mean = (weights(latest / f"{name}.raw") for name in ("job1", "job2", "model"))
    for name in mean:
        assert not np.array_equal(one[name], two[name])
        np.testing.assert_allclose(mean[name], (one[name] + two[name]) / 2, atol=1e-6)
    train("alone", "--train.epochs=2")
    parallel, alone = metrics(task / "exp"), metrics(task / "alone")
    assert sum(x["output_frames"] for x in parallel) == sum(x["output_frames"] for x in alone)
    assert parallel[-1]["train_loss"] < parallel[0]["train_loss"]


def test_fine_tuning_freezes_layers_and_replaces_the_output(task, train):
    train("base")
    start = ["--network=", "--init.model=base/final.raw"]
    assert "did you mean 'first'" in train("x", *start, "--init.freeze=frist", code=1)
    assert "could overwrite base/final.raw" in train("base", *start, "--restart", code=1)
    train("kept", *start, "--init.freeze=norm first")
    base, kept = (weights(task / name / "final.raw") for name in ("base", "kept"))
    changed = {name.partition(".")[0] for name in base if (base[name] != kept[name]).any()}
    assert changed == {"second", "output"}
    features = np.ones((9, 8), np.float32)
    # As in Kaldi, each writing may round a variance anew. A run writes 0.raw and final.raw.
    for source in ("base/final.raw", "copy.raw"):
        nnetkit.load(task / source).save(task / "copy.raw")
    before, after = (nnetkit.load(task / name) for name in ("copy.raw", "kept/final.raw"))
    assert (
        before(features, node="first.batchnorm") == after(features, node="first.batchnorm")
    ).all()

    text = task / "data/text"
    text.write_text(text.read_text().replace("high", "höch").replace("mid", "low"))
    assert "the model has no unit 'höch'" in train("x", *start, code=1)
    train("new", *start, "--init.replace-output", "--train.epochs=8")
    assert (task / "new/units.txt").read_text() == "<blank> 0\nhöch 1\nlow 2\n"
    assert weights(task / "new/final.raw")["output.affine.weights"].shape == (3, 16)
    assert metrics(task / "new")[-1]["valid_wer"] < 10


def test_a_network_with_ivectors_and_a_second_output(task, train):
    network = task / "net.xconfig"
    text = network.read_text().replace("0,1)", "0,1,ReplaceIndex(ivector,t,0))")
    extra = "output-layer name=output-xent input=second dim=5\n"
    network.write_text(f"input name=ivector dim=2\n{text}{extra}")
    assert "since the network takes i-vectors" in train("exp", code=1)
    with TableWriter(f"ark,scp:{task}/iv.ark,{task}/iv.scp", MATRIX) as writer:
        for number in range(60):
            writer.write(f"u{number:02}", np.full((2, 2), number % 2, np.float32))
    train("exp", "--features.ivectors=iv.scp")
    first, last = (weights(task / "exp" / name) for name in ("0.raw", "final.raw"))
    assert (first["first.affine.weights"] != last["first.affine.weights"])[:, -2:].all()
    assert "output-xent.affine.weights" not in last


def test_kaldi_gives_the_same_outputs_for_the_model(task, train, tool, kaldi):
    train("exp")
    words = "--frame-subsampling-factor=3 exp/final.raw scp:data/feats.scp"
    tool("nnet-compute", *words.split(), "ark:ours.ark")
    kaldi(f"nnet3-compute --use-gpu=no {words} ark:kaldi.ark")
    ours, theirs = (all_rows(task / name) for name in ("ours.ark", "kaldi.ark"))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def all_rows(path):
    with TableReader(f"ark:{path}", MATRIX) as reader:
        return np.concatenate([values for _, values in reader])


def test_a_number_too_large_to_draw(tmp_path, error_of):
    (path := tmp_path / "m.jsonl").write_text(f'{{"epoch": 1, "train_loss": {10**400}}}\n')
    assert "'train_loss' is too large" in error_of("nnet-plot-metrics", path, "a.png")


def test_learning_curves(task, train, tool, error_of):
    pytest.importorskip("matplotlib")
    train("exp")
    tool("nnet-plot-metrics", "exp", "curves.svg")
    picture = (task / "curves.svg").read_text()
    assert all(f"<!-- {label} -->" in picture for label in ("loss", "wer", "train", "valid"))
    assert "task.yaml, line 1: expected a JSON" in error_of(
        "nnet-plot-metrics", "task.yaml", "a.png"
    )
