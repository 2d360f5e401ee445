"""Whole runs of training, and the decoder loop, on a GPU and on the CPU."""

import json
from pathlib import Path

import numpy as np
import pytest

import nnetkit
from nnetkit.seq2seq.run.best_words import best_words
from tests.support.tones import write_task

pytestmark = pytest.mark.usefixtures("cupy")

MODEL = "model: {embedding-dim: 8, encoder-units: 8, decoder-units: 8, max-length: 6%s}\n"
TRAIN = "train: {epochs: 2, batch-size: 16, learning-rate: 0.03, dropout: 0.05}\n"
# A bias before a batch norm may have a gradient of pure rounding, which Adam would magnify.
FRONT = """input name=input dim=4
batchnorm-component name=norm
relu-layer name=tdnn dim=8 input=Append(-1,0,1)
output name=output input=tdnn
"""


def losses(folder):
    lines = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
    return [(each["train_loss"], each.get("valid_loss", 0)) for each in lines]


@pytest.mark.parametrize("source", ["text", "ark:feats"])
def test_an_attention_model_trains_and_translates(tool, source):
    rng, audio = np.random.default_rng(0), source != "text"
    lines = [rng.integers(4, size=rng.integers(1, 4)) for _ in range(40)]
    texts = [" ".join(map("abcd".__getitem__, line)) for line in lines]
    Path("text").write_text("".join(f"u{n} " * audio + f"{x}\n" for n, x in enumerate(texts)))
    Path("front.xconfig").write_text(FRONT)
    Path("a.yaml").write_text(MODEL % (", network: front.xconfig" * audio) + TRAIN)
    with nnetkit.TableWriter("feats") as writer:
        for number, line in enumerate(lines):
            writer.write(f"u{number}", np.eye(4, dtype="f4")[line].repeat(3, 0))
    said, held_out = [], (f"--valid-source={source}", "--valid-target=text")
    for choice in ("no", "yes"):
        flag = f"--use-gpu={choice}"
        log = tool("nnet-seq-train", flag, *held_out, "a.yaml", source, "text", choice).stderr
        done = tool(
            "nnet-translate",
            flag,
            "--beam=3",
            f"{choice}/final.model",
            source,
            "-",
        )
        assert (log + done.stderr).count("Using GPU") == 2 * (choice == "yes")
        said.append(done.stdout)
    np.testing.assert_allclose(losses("yes"), losses("no"), 1e-3)
    assert said[0] == said[1]


def test_the_best_of_many_words(cupy):
    scores = np.random.default_rng(0).standard_normal((3, 1000), np.float32)
    columns, _ = best_words(cupy.asarray(scores), 5)
    assert columns.tolist() == np.argsort(-scores)[:, :5].tolist()


def test_finding_the_best_words_does_not_wait_for_the_device(cupy, machine):
    scores = cupy.asarray(np.random.default_rng(0).standard_normal((3, 1000), np.float32))
    machine.counts.clear()
    best_words(scores, 5)
    assert machine.counts["launches"] and not machine.counts["waits"]


def test_the_ctc_recipe(tool, tmp_path, monkeypatch):
    monkeypatch.setattr("nnetkit.recipe.driver.draw_curves", lambda runs, path: None)
    write_task(tmp_path / "task")
    for choice in ("no", "yes"):
        options = f"--use-gpu={choice}", "--train.epochs=1", "--nj=1"
        log = tool("nnet-train-recipe", *options, "task/task.yaml", "task/data", choice).stderr
        assert log.count("Using GPU") == (choice == "yes")
    np.testing.assert_allclose(losses("yes"), losses("no"), 1e-2)
