import contextlib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from nnetkit import seq2seq as s2s
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.cli.main import run
from nnetkit.io.holders import MATRIX
from nnetkit.io.tables import TableWriter
from nnetkit.recipe.checkpoints import Checkpoints
from nnetkit.recipe.tasks.translation.batches import epoch_batches
from nnetkit.recipe.tasks.translation.settings import TranslationExperiment

WORDS = {"eins": "one", "zwei": "two", "drei": "three", "fünf": "five"}
YAML = """
model: {embedding-dim: 16, encoder-units: 8, decoder-units: 16, max-length: 6}
train: {epochs: 12, batch-size: 16, learning-rate: 0.03, dropout: 0.05}
"""
XCONFIG = """
input name=input dim=4
relu-batchnorm-layer name=tdnn dim=16 input=Append(-1,0,1)
output name=output input=tdnn
"""


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """The target is the source, in English and backwards."""
    folder, random = tmp_path_factory.mktemp("task"), np.random.default_rng(0)
    lines = [random.choice(list(WORDS), random.integers(1, 4)) for _ in range(200)]
    texts = [" ".join(line) for line in lines], [" ".join(map(WORDS.get, x[::-1])) for x in lines]
    for name, text in zip(("a.yaml", "de", "en"), (YAML, *map("\n".join, texts))):
        (folder / name).write_text(text, "utf-8")
    return [folder / name for name in ("a.yaml", "de", "en")]


@pytest.fixture(scope="module")
def model(task):
    assert run("nnet-seq-train", [*map(str, task), str(task[0].parent)]) == 0
    log.configure("nnetkit", -1)
    return task[0].parent / "final.model"


def test_it_learns_whatever_the_batches_and_threads(tool, task, model):
    for option in ("--beam=1", "--batch-size=7", "--num-threads=2"):
        done = tool("nnet-translate", option, model, task[1], "-")
        assert done.stdout.splitlines() == task[2].read_text().splitlines()
        assert "Translated 200 sentences" in done.stderr and "tokens/s" in done.stderr


def test_odd_lines_keep_the_output_aligned(tool, model):
    lines = [
        "\ufeffeins\tzwei ",
        "",
        "  ",
        "sieben ÿ",
        "drei " * 40,
        "eins\x0c\u2028eins",
        "fünf",
    ]
    Path("in").write_bytes("\r\n".join(lines).encode("utf-8", "surrogateescape"))
    done = tool("nnet-translate", model, "in", "-")
    output = done.stdout.split("\n")
    assert output[:3] + output[5:] == ["two one", "", "", "one one", "five", ""]
    assert output[4].count("three") >= 7 and "in, line 5: its length 40 exceeds 6" in done.stderr


def test_n_best_lists(tool, model):
    Path("in").write_text("eins zwei\n\n")
    lines = tool("nnet-translate", "--n-best=3", "--length-penalty=0", model, "in", "-").stdout
    numbers, texts, scores = zip(*(line.split(" ||| ") for line in lines.splitlines()))
    assert numbers == tuple("000111") and texts[0] == "two one" and len(set(texts[:3])) == 3
    assert 0 > float(scores[0]) > float(scores[1]) > float(scores[2])
    assert (texts[3:], scores[3:]) == (("", "", ""), ("0.0000", "-inf", "-inf"))


def test_the_search_step_can_be_listed(tool, task, model):
    tool("nnet-translate", "--write-programs=shown", model, task[1], "out")
    assert "propagate decoder.0.table(" in tool("nnet-show", "shown/search.program").stdout


def test_attention_has_a_row_for_each_token(tool, model):
    best, weights = s2s.Translator(s2s.load_model(model)).attention("eins zwei drei")
    assert best.text == "three two one" and weights.shape == (4, 4)
    np.testing.assert_allclose(weights.sum(1), 1, 1e-5)
    Path("in").write_text("eins zwei\n")
    tool("nnet-translate", "--attention=map.svg", model, "in", "-")
    labels = [each.text for each in ElementTree.parse("map.svg").getroot() if each.text]
    assert labels == ["eins", "zwei", "</s>", "two", "one", "</s>"]


def test_a_stopped_run_resumes_to_the_same_model(tool, error_of, task, monkeypatch):
    settings, save = ("--train.epochs=3", "--train.threads=2"), Checkpoints.commit

    def save_and_stop(checkpoints, number, *position, **more):
        save(checkpoints, number, *position, **more)
        if number == 1:
            raise NnetkitError("stopped")

    tool("nnet-seq-train", "--num-threads=1", *settings, *task, "whole")
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "commit", save_and_stop)
        tool("nnet-seq-train", "--num-threads=3", *settings, *task, "broken", code=1)
    held_out = f"--valid-source={task[1]}", f"--valid-target={task[2]}"
    logged = tool("nnet-seq-train", *held_out, *settings, *task, "broken").stderr
    assert "resuming from broken/checkpoints/1" in logged and "validation perplexity" in logged
    assert Path("broken/final.model").read_bytes() == Path("whole/final.model").read_bytes()
    assert "differs in train.threads;" in error_of("nnet-seq-train", *task, "broken")


def test_subwords_stacked_layers_and_an_untied_projection(tool, task):
    pytest.importorskip("sentencepiece")
    changes = "source-subwords=60 target-subwords=60 decoder-layers=2 tie-projection=false"
    tool("nnet-seq-train", *(f"--model.{each}" for each in changes.split()), *task, "exp")
    Path("in").write_text("eins zwei\n☃ einsa\n", "utf-8")
    output = tool("nnet-translate", "exp/final.model", "in", "-").stdout.splitlines()
    assert len(output) == 2 and output[0] == "two one"


def test_a_model_of_features(tool, error_of, task):
    random, lines = np.random.default_rng(0), []
    with TableWriter("ark:feats.ark", MATRIX) as writer:
        for number in range(100):
            ids = random.permutation(4)[: random.integers(1, 3)]
            frames = np.eye(4)[ids.repeat(3)] + random.normal(0, 0.1, (3 * len(ids), 4))
            writer.write(f"u{number}", frames.astype(np.float32))
            lines.append(" ".join([f"u{number}", *("abcd"[each] for each in ids)]))
    Path("text").write_text("\n".join([*lines, "lonely a"]))
    Path("a.xconfig").write_text(XCONFIG)
    settings = "--model.network=a.xconfig", "--model.subsampling=2"
    logged = tool("nnet-seq-train", *settings, task[0], "ark:feats.ark", "text", "exp").stderr
    assert "skipped 1 that lack features or a transcript: 'lonely'" in logged
    Path("a.xconfig").write_text(XCONFIG.replace("dim=16", "dim=8"))
    again = error_of("nnet-seq-train", *settings, task[0], "ark:feats.ark", "text", "exp")
    assert "differs in model.network;" in again
    Path("a.xconfig").unlink()
    command = "nnet-translate", "exp/final.model"
    assert tool(*command, "ark:feats.ark", "-").stdout.splitlines() == lines
    assert "is features" in error_of(*command, "text", "-")
    Path("wide.ark").write_text("u [ 1 2 3 4 5 ]\n")
    assert "'u': the features have dim 5" in error_of(*command, "ark:wide.ark", "-")


def test_trimming_cuts_up_to_its_share_off_each_end():
    experiment, frames = TranslationExperiment(), np.arange(100, dtype=np.float32)[:, None]
    experiment.augment.trim = 0.2
    batches = epoch_batches([(frames, np.array([1]))] * 200, experiment, 1)
    ends = np.array([source[[0, -1], 0] for batch in batches for source, _ in batch])
    assert (ends.min(0).tolist(), ends.max(0).tolist()) == ([0, 80], [19, 99])


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("train: {epoch: 3}", "did you mean 'train.epochs'"),
        ("train: {epochs: abc}", "expected an integer"),
        ("train: {dropout: 1.5}", "expected 0 to 0.9"),
        ("model: {decoder-units: {}}", "plain value"),
        ("model: [", "not YAML"),
        ("- 1", "expected lines"),
    ],
)
def test_bad_settings(error_of, task, yaml, message):
    Path("bad.yaml").write_text(yaml)
    line = error_of("nnet-seq-train", "bad.yaml", *task[1:], "exp")
    assert "bad.yaml" in line and message in line


def test_bad_files(error_of, task, model):
    Path("short").write_text("one\n")
    assert "short has 1" in error_of("nnet-seq-train", *task[:2], "short", "exp")
    data = model.read_bytes()
    for content, message in [
        (b"", "empty"),
        (data[:5000], "bad"),
        (data.replace(b"<Version> \4\1", b"<Version> \4\2"), "format version 2"),
        (data.replace(b"decoder_units=16", b"decoder_units=17"), "no layer 'bridge.hidden'"),
    ]:
        Path("bad").write_bytes(content)
        assert message in error_of("nnet-translate", "bad", "short", "out")
    assert not Path("out").exists()
    assert "n_best" in error_of("nnet-translate", "--n-best=6", model, "short", "out")


def test_a_damaged_model_is_refused_or_runs(model, tmp_path):
    data, random, outcomes = model.read_bytes(), np.random.default_rng(0), []
    places = [n for n in range(len(data)) if n < 500 or b"> " in data[max(n - 14, 0) : n]]
    for place in random.choice(places, 150):
        (tmp_path / "m").write_bytes(data[:place] + random.bytes(1) + data[place + 1 :])
        with contextlib.suppress(NnetkitError):
            outcomes += s2s.Translator(s2s.load_model(str(tmp_path / "m")), 2).translate(["eins"])
    assert 0 < len(outcomes) < 150


def test_the_first_format_is_still_read(tool):
    Path("in").write_text("eins zwei fünf\n", "utf-8")
    frozen = Path(__file__).with_name("data") / "version1.model"
    assert tool("nnet-translate", frozen, "in", "-").stdout == "five two one\n"
