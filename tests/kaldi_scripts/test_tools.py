"""The small tools that Kaldi's scripts call: known values, and the results of Kaldi's own."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

from nnetkit.io import holders
from nnetkit.io.tables import TableReader
from nnetkit.io.tokens import read_object
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.train.lda import read_lda_stats
from tests.robustness.workspace import write_table
from tests.support import toy_recognizer as toy
from tests.support import training as make
from tests.tool_files.old_recipes import TREE

KEYS = ("a", "b", "c")
SPLICE = (
    "input-node name=input dim=4\noutput-node name=output input=Append(Offset(input,-1),input)\n"
)
NUMBER = r"-?\d+\.?\d*(?:e[-+]?\d+)?"


@pytest.fixture
def files(tool):
    rng = np.random.default_rng(0)
    for name in ("m", "m2"):
        write_table(
            f"ark:{name}", holders.MATRIX, *rng.normal(2, 1, (3, 9, 4)).astype("f4"), keys=KEYS
        )
    write_table("ark:v", holders.VECTOR, *rng.normal(size=(3, 5)).astype("f4"), keys=KEYS)
    write_table("ark:ali", holders.INT_VECTOR, [1] * 400 + [2], [3, 3, 4, 1], [3, 4] * 3, keys=KEYS)
    Path("spk2utt").write_text("ann a b missing\nbob c\nnobody gone\n")
    Path("calls").write_text("a 1 A\nb 1 B\nc 2 A\n")
    Path("one.vec").write_text("[ 1 2.5 ]\n")
    Path("one.mat").write_text("[ 1 2\n 3 4 ]\n")
    Path("tree").write_text(TREE)
    Path("splice.config").write_text(SPLICE)
    toy.write_model(Path("final.mdl"))
    make.write_examples("ark:egs", make.minibatches(70, 1))
    make.write_examples("ark:merged", make.minibatches(2, 5))
    make.write_examples("ark:cegs", make.minibatches(70, 1, make.chain_example))
    save_model(
        StoredModel(make.network(make.config("type=BatchNormComponent dim=12"))), "0.raw", True
    )
    tool("nnet-init", "splice.config", "init.raw")
    tool("nnet-train", "0.raw", "ark:merged", "1.raw")
    tool("nnet-acc-lda-stats", "init.raw", "ark:egs", "stats")
    tool("compute-cmvn-stats", "ark:m", "ark:cmvn")
    tool("ali-to-post", "ark:ali", "ark:post")


def assert_same_text(ours, theirs, tolerance=1e-5):
    assert ours.strip() and re.sub(NUMBER, "0", ours).split() == re.sub(NUMBER, "0", theirs).split()
    found, wanted = (np.array(re.findall(NUMBER, each), float) for each in (ours, theirs))
    np.testing.assert_allclose(found, wanted, tolerance, tolerance)


@pytest.mark.parametrize(
    "line",
    [
        "ali-to-post ark:ali ark,t:-",
        "am-info final.mdl",
        "compute-cmvn-stats-two-channel --quieter-channel-weight=0.2 calls ark:m ark,t:-",
        "copy-transition-model --binary=false final.mdl -",
        "ivector-mean ark:spk2utt ark:v ark,t:-",
        "ivector-mean ark:spk2utt ark:v ark:/dev/null ark,t:-",
        "ivector-mean ark:v -",
        "matrix-dim ark:m",
        "matrix-dim one.mat",
        "matrix-sum --scale1=2 --scale2=-1 ark:m ark:m2 ark:m ark,t:-",
        "matrix-sum --average ark:m ark:m2 ark,t:-",
        "matrix-sum --binary=false ark:m -",
        "matrix-sum --binary=false --average one.mat one.mat -",
        "matrix-sum-rows ark:m ark,t:-",
        "modify-cmvn-stats 1:3 ark:cmvn ark,t:-",
        "modify-cmvn-stats --convert-to-mean-and-var ark:cmvn ark,t:-",
        "nnet3-acc-lda-stats --binary=false init.raw ark:egs -",
        "nnet3-acc-lda-stats --binary=false 0.raw ark:egs -",
        "nnet3-am-train-transitions --binary=false final.mdl ark:ali -",
        "nnet3-am-train-transitions --binary=false --share-for-pdfs final.mdl ark:ali -",
        "nnet3-chain-acc-lda-stats --binary=false init.raw ark:cegs -",
        "nnet3-compute-batch --minibatch-size=4 --frames-per-chunk=4 1.raw ark:m ark,t:-",
        "nnet3-compute-from-egs --apply-exp 1.raw ark:merged ark,t:-",
        "post-to-tacc --binary=false final.mdl ark:post -",
        "post-to-tacc --binary=false --per-pdf final.mdl ark:post -",
        "sum-lda-accs --binary=false - stats stats",
        "tree-info tree",
        "vector-sum ark:v ark:v ark,t:-",
        "vector-sum --binary=false --average ark:v -",
        "vector-sum --binary=false one.vec one.vec -",
    ],
)
def test_the_output_is_kaldis(kaldi, tool, files, line):
    ours = tool(*line.replace("nnet3-", "nnet-").split()).stdout
    assert_same_text(ours, kaldi(line).stdout, 2e-4)


def read_matrix(name, packed=False):
    with read_object(name) as reader:
        return reader.packed_matrix() if packed else reader.matrix()


@pytest.mark.parametrize(
    "options",
    ["", "--dim=3 --within-class-factor=1 --remove-offset=false", "--max-singular-value=0.5"],
)
def test_the_transform_is_kaldis_up_to_the_signs_of_its_axes(kaldi, tool, files, options):
    words = f"{options} --write-cholesky=NAME.l --write-within-covar=NAME.w NAME.mat stats"
    tool("nnet-get-feature-transform", *words.replace("NAME", "ours").split())
    kaldi(f"nnet-get-feature-transform {words.replace('NAME', 'theirs')}")
    ours, theirs = read_matrix("ours.mat"), read_matrix("theirs.mat")
    # The axes along which the classes do not differ can be any, so the products are compared.
    np.testing.assert_allclose(ours.T @ ours, theirs.T @ theirs, atol=1e-4)
    np.testing.assert_allclose(abs(ours[:3]), abs(theirs[:3]), atol=1e-3)
    for kind in "lw":
        found, wanted = (read_matrix(f"{name}.{kind}", True) for name in ("ours", "theirs"))
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_progress_is_logged_as_kaldi_logs_it(kaldi, tool, files):
    words = "--num-segments=2 0.raw 1.raw ark:merged"
    logs = tool("nnet-show-progress", *words.split()), kaldi(f"nnet3-show-progress {words}")
    wanted = r"\) ((?:At position|Total objf|Parameter diff|Norms of|Relative param).*)"
    ours, theirs = (re.findall(wanted, each.stderr) for each in logs)
    assert len(ours) == 6
    assert_same_text("\n".join(ours), "\n".join(theirs), 1e-4)


def test_plain_lda_makes_the_classes_round_and_centers_them(tool, files):
    tool("nnet-get-feature-transform", "--within-class-factor=1", "lda.mat", "stats")
    Path("lda.config").write_text(
        "component name=lda type=FixedAffineComponent matrix=lda.mat\n"
        "component-node name=lda component=lda input=Append(Offset(input,-1),input)\n"
        "output-node name=output input=lda\n"
    )
    tool("nnet-init", "init.raw", "lda.config", "lda.raw")
    tool("nnet-acc-lda-stats", "lda.raw", "ark:egs", "after")
    stats = read_lda_stats(["after"])
    frames, between = 70 * make.FRAMES, stats.scatter_of_class_means()
    assert stats.counts.sum() == frames
    np.testing.assert_allclose(stats.sums.sum(0) / frames, 0, atol=1e-5)
    np.testing.assert_allclose((stats.scatter - between) / frames, np.eye(8), atol=1e-4)
    assert (np.diff(between.diagonal()) < 1e-3).all() and between[0, 0] > 0.1 * frames


def test_the_changes_by_component_add_up_to_that_of_the_objective(tool, files):
    def objective(name):
        log = tool("nnet-compute-prob", "--batchnorm-test-mode=false", name, "ark:merged").stderr
        return float(re.search(r"log-likelihood for 'output' is (\S+)", log)[1])

    log = tool("nnet-show-progress", "--num-segments=8", "0.raw", "1.raw", "ark:merged").stderr
    gains = re.findall(r":(\S+)", re.search(r"per component is (.*)", log)[1])
    assert sum(map(float, gains)) == pytest.approx(objective("1.raw") - objective("0.raw"), 0.01)


def test_transitions_and_priors_follow_the_counts(tool, files):
    tool("nnet-am-train-transitions", "final.mdl", "ark:ali", "new.mdl")
    model = load_model("new.mdl")
    probs = np.exp(model.acoustic.transitions.log_probs)
    np.testing.assert_allclose(probs[1:], [0.99, 0.01, 5 / 9, 4 / 9, 1, 1], 1e-3)
    np.testing.assert_allclose(model.priors, [402 / 411, 9 / 411, 5e-6], 1e-4)


def test_every_transition_counts_towards_its_pdf(tool, files):
    Path("last").write_text("a [ 5 0.5 6 1 ] [ 2 1 ]\n")
    assert tool(
        "post-to-tacc", "--binary=false", "--per-pdf", "final.mdl", "ark:last", "-"
    ).stdout.split() == ["[", "1", "0", "1.5", "]"]


def test_a_speakers_mean_names_what_it_lacks(tool, files):
    log = tool("ivector-mean", "ark:spk2utt", "ark:v", "ark:means", "ark,t:counts").stderr
    with (
        TableReader("ark:v", holders.VECTOR) as one,
        TableReader("ark:means", holders.VECTOR) as other,
    ):
        vectors, means = dict(one), dict(other)
    np.testing.assert_allclose(means["ann"], (vectors["a"] + vectors["b"]) / 2, 1e-6)
    assert Path("counts").read_text().split() == ["ann", "2", "bob", "1"]
    assert "'missing'" in log and "'nobody'" in log


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("vector-sum ark:v ark:short ark:out", "it has 1 values, but the first term has 5"),
        ("vector-sum ark:v ark:/dev/null ark:out", "the 3 sums lack 3 terms"),
        ("vector-sum ark:v one.vec out", "is a single file"),
        ("sum-lda-accs out stats other", "other: it has 5 classes of dimension 5"),
        ("sum-lda-accs out one.mat", "LDA statistics"),
        ("nnet-get-feature-transform --dim=9 out stats", "more than the features' dimension, 8"),
        ("nnet-am-train-transitions final.mdl ark:short out", "transition id 7 is not from 1 to 6"),
        ("modify-cmvn-stats 4 ark:cmvn ark:out", "from 0 to 3"),
        ("nnet-chain-acc-lda-stats init.raw ark:e2e out", "end-to-end"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(tool, error_of, files, line, message):
    Path("short").write_text("a [ 7 ]\n" if "vector" in line else "a 7\n")
    make.write_examples("ark:e2e", [make.chain_example(np.random.default_rng(0), True)])
    tool("nnet-acc-lda-stats", "0.raw", "ark:merged", "other")
    assert message in error_of(*line.split())
    assert not Path("out").exists()


def test_cuda_compiled_says_whether_cupy_is_there(tool, error_of, cupy, monkeypatch):
    assert "Usage" not in tool("cuda-compiled").stderr
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "CuPy is not installed" in error_of("cuda-compiled")
