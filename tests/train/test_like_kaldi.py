"""Trains the same model on the same examples here and in real Kaldi."""

import re
from functools import partial

import numpy as np
import pytest

from nnetkit.fst.acceptor_file import write_acceptor
from nnetkit.io.tokens import Writer
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.train.egs.editing import with_weight
from tests.support import training as make

RATE = "learning-rate=0.02"
CONVOLUTION = (
    "type=TimeHeightConvolutionComponent num-filters-in=2 num-filters-out=4 height-in=6 "
    "height-out=3 height-subsample-out=2 height-offsets=-1,0,1 time-offsets=-1,0,1"
)
COMPOSITE = (
    "type=CompositeComponent num-components=3 max-rows-process=30 "
    "component1='type=NaturalGradientAffineComponent input-dim=12 output-dim=7 learning-rate=0.01' "
    "component2='type=TanhComponent dim=7' "
    "component3='type=AffineComponent input-dim=7 output-dim=12 learning-rate=0.03'"
)
LAYERS = [
    (f"type=LinearComponent input-dim=12 output-dim=1 {RATE}", 12, 1),
    (f"type=NaturalGradientPerElementScaleComponent dim=12 rank=3 {RATE}", 12, 12),
    (f"type=PerElementOffsetComponent dim=12 block-dim=6 {RATE}", 12, 12),
    (f"type=ScaleAndOffsetComponent dim=12 rank=4 {RATE}", 12, 12),
    (f"type=BlockAffineComponent input-dim=12 output-dim=12 num-blocks=3 {RATE}", 12, 12),
    (
        "type=NaturalGradientRepeatedAffineComponent input-dim=12 output-dim=24 "
        f"num-repeats=3 {RATE}",
        12,
        24,
    ),
    (f"{CONVOLUTION} rank-in=3 rank-out=2 {RATE}", 12, 12),
    (f"type=GruNonlinearityComponent cell-dim=4 recurrent-dim=3 self-repair-scale=0 {RATE}", 18, 8),
    (f"type=OutputGruNonlinearityComponent cell-dim=4 self-repair-scale=0 {RATE}", 12, 8),
    (
        "type=LstmNonlinearityComponent cell-dim=3 self-repair-scale=0.05 "
        f"sigmoid-self-repair-threshold=0.25 tanh-self-repair-threshold=1 {RATE}",
        15,
        6,
    ),
    (COMPOSITE, 12, 12),
]


def prepare(tmp_path, text, examples):
    save_model(StoredModel(make.network(text)), str(tmp_path / "0.raw"), True)
    make.write_examples(f"ark:{tmp_path}/egs", examples)


def change(tmp_path, name):
    before, after = (load_model(str(tmp_path / each)).nnet for each in ("0.raw", name))
    return make.parameters(after) - make.parameters(before)


def distance(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


def numbers(log, start):
    lines = [line.partition(start)[2] for line in log.replace("]\n", "]").splitlines()]
    return [float(n) for line in lines for n in re.findall(r"-?[0-9][-0-9.e]*", line)]


@pytest.mark.parametrize(("layer", "dim_in", "dim_out"), LAYERS, ids=[e[0][5:30] for e in LAYERS])
def test_each_kind_of_natural_gradient(tool, kaldi, tmp_path, layer, dim_in, dim_out):
    # On samples of low rank, Kaldi's own result moves by a percent with the rounding of its input.
    layers = f"type=TanhComponent dim={dim_in}", layer, f"type=TanhComponent dim={dim_out}"
    text = make.config(*layers, dim_in=dim_in, dim_out=dim_out)
    text = text.replace("NaturalGradientAffineComponent learning", "AffineComponent learning")
    prepare(tmp_path, text, make.minibatches(16))
    tool("nnet-train", "0.raw", "ark:egs", "ours.raw")
    kaldi("nnet3-train 0.raw ark:egs theirs.raw")
    assert distance(change(tmp_path, "ours.raw"), change(tmp_path, "theirs.raw")) < 1e-3


def test_natural_gradient_where_few_of_many_classes_occur(tool, kaldi, tmp_path):
    prepare(tmp_path, make.WIDE_CLASSIFIER, make.minibatches(4, make=make.wide_example))
    tool("nnet-train", "0.raw", "ark:egs", "ours.raw")
    kaldi("nnet3-train 0.raw ark:egs theirs.raw")
    assert distance(change(tmp_path, "ours.raw"), change(tmp_path, "theirs.raw")) < 5e-3


REPAIRED = "dim=12 self-repair-scale=0.05 self-repair-lower-threshold"


@pytest.mark.parametrize(
    "layer",
    [
        f"type=RectifiedLinearComponent {REPAIRED}=0.5 self-repair-upper-threshold=0.6",
        f"type=SigmoidComponent {REPAIRED}=0.21",
        f"type=TanhComponent {REPAIRED}=0.6",
        "type=ClipGradientComponent dim=12 norm-based-clipping=true clipping-threshold=0.3",
        "type=LinearComponent input-dim=12 output-dim=12 orthonormal-constraint=-1",
        "type=AffineComponent input-dim=12 output-dim=12 orthonormal-constraint=0.8",
    ],
)
def test_random_corrections_have_kaldis_two_outcomes(tool, kaldi, tmp_path, layer):
    prepare(tmp_path, make.config(layer), make.minibatches(1))
    ours, theirs = [], []
    for seed in range(10):
        tool("nnet-train", f"--srand={seed}", "0.raw", "ark:egs", "ours.raw")
        kaldi(f"nnet3-train --srand={seed} 0.raw ark:egs theirs.raw")
        ours.append(change(tmp_path, "ours.raw"))
        theirs.append(change(tmp_path, "theirs.raw"))
    distances = np.array([[distance(a, b) for b in theirs] for a in ours])
    assert distances.max() > 0.01
    assert max(distances.min(0).max(), distances.min(1).max()) < 1e-3


@pytest.mark.parametrize("name", ["train", "chain-train", "chain-compute-prob", "chain-combine"])
def test_every_flag_of_kaldis_is_accepted(tool, kaldi, name):
    helps = tool(f"nnet-{name}", "--help").stdout, kaldi(f"nnet3-{name} --help").stderr
    ours, theirs = (set(re.findall(r"^  (--\S+) +:", each, re.MULTILINE)) for each in helps)
    assert theirs and not theirs - ours


def test_scores_and_combination(tool, kaldi, tmp_path):
    prepare(tmp_path, make.config(*make.TDNNF), make.minibatches(4))
    for n in range(3):
        tool("nnet-train", "--learning-rate=0.2", f"{n}.raw", "ark:egs", f"{n + 1}.raw")
    make.write_examples("ark:one", make.minibatches(1))  # Kaldi's classes count only the last one
    words = "--compute-per-dim-accuracy 3.raw ark:one"
    ours, theirs = tool("nnet-compute-prob", *words.split()), kaldi(f"nnet3-compute-prob {words}")
    assert len(numbers(ours.stderr, "Overall")) == 10
    assert numbers(ours.stderr, "Overall") == pytest.approx(numbers(theirs.stderr, "Overall"), 1e-4)
    words = "3.raw 2.raw 1.raw ark:egs"
    tool("nnet-combine", *words.split(), "ours.raw")
    kaldi(f"nnet3-combine {words} theirs.raw")
    assert distance(change(tmp_path, "ours.raw"), change(tmp_path, "theirs.raw")) < 1e-5


@pytest.mark.parametrize("end_to_end", [False, True])
def test_chain_with_weights_and_more_sequences_than_lanes(tool, kaldi, tmp_path, end_to_end):
    examples = make.minibatches(3, 19, partial(make.chain_example, end_to_end=end_to_end))
    prepare(tmp_path, make.config() + "output-node name=output-xent input=c1\n", examples)
    write_denominator(kaldi, tmp_path)
    words = "--xent-regularize=0.2 --l2-regularize=0.01 --leaky-hmm-coefficient=0.1 0.raw den.fst"
    tool("nnet-chain-train", *words.split(), "ark:egs", "ours.raw")
    kaldi(f"nnet3-chain-train {words} ark:egs theirs.raw")
    assert distance(change(tmp_path, "ours.raw"), change(tmp_path, "theirs.raw")) < 1e-3
    if end_to_end:  # there Kaldi leaves the weight out of the numerator's reported value
        make.write_examples("ark:egs", [with_weight(each, 2) for each in examples])
    ours = tool("nnet-chain-compute-prob", *words.split(), "ark:egs").stderr
    theirs = kaldi(f"nnet3-chain-compute-prob {words} ark:egs").stderr
    for start in ("for 'output' is", "for 'output-xent' is"):
        assert numbers(ours, start) == pytest.approx(numbers(theirs, start), 1e-4) != []


def write_denominator(kaldi, tmp_path):
    with open(tmp_path / "den.txt", "wb") as file:
        write_acceptor(Writer(file, False), make.denominator_graph(np.random.default_rng(1)))
    kaldi("fstcompile den.txt den.fst")


@pytest.mark.parametrize(
    ("end_to_end", "kind", "option"),
    [
        (True, "raw", "--lwf-scale=0.7"),
        (True, "den", "--lwf-den-scale=0.6"),
        (False, "den", "--lwf-den-scale=0.6"),
        (True, "raw", "--lwf-scale=0"),
    ],
)
def test_learning_without_forgetting(tool, error_of, kaldi, tmp_path, end_to_end, kind, option):
    examples = make.minibatches(12, 1, partial(make.chain_example, end_to_end=end_to_end))
    prepare(tmp_path, make.config(), examples)
    write_denominator(kaldi, tmp_path)
    kaldi(f"nnet3-chain-add-post-to-egs --type={kind} 0.raw den.fst ark:egs ark:posts")
    tool("nnet-chain-merge-egs", "--minibatch-size=4", "ark:posts", "ark:merged")
    tool("nnet-chain-train", option, "0.raw", "den.fst", "ark:merged", "ours.raw")
    kaldi(f"nnet3-chain-train {option} 0.raw den.fst ark:merged theirs.raw")
    assert distance(change(tmp_path, "ours.raw"), change(tmp_path, "theirs.raw")) < 1e-3
    line = error_of("nnet-chain-train", "--lwf-scale=1", "0.raw", "den.fst", "ark:egs", "x")
    assert "nnet3-chain-add-post-to-egs" in line


def test_chain_combination_gives_the_xent_branch_statistics(tool, kaldi, tmp_path):
    branch = (
        f"component name=norm type=BatchNormComponent dim={make.CLASSES}\n"
        "component-node name=norm component=norm input=c1\n"
        "output-node name=output-xent input=norm\n"
    )
    prepare(tmp_path, make.config() + branch, make.minibatches(2, 3, make.chain_example))
    write_denominator(kaldi, tmp_path)
    tool("nnet-chain-combine", "den.fst", "0.raw", "ark:egs", "ours.raw")
    kaldi("nnet3-chain-combine den.fst 0.raw ark:egs theirs.raw")
    ours, theirs = (
        load_model(f"{tmp_path}/{name}.raw").nnet.components[-1] for name in ("ours", "theirs")
    )
    assert ours.count == theirs.count == 2 * 3 * make.FRAMES
    for name in ours.statistic_names:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-4, 1e-4)


@pytest.mark.parametrize(
    "words",
    [
        "shuffle-egs --srand=7 ark:egs",
        "merge-egs --minibatch-size=10=2/100=3 --compress=true ark:egs",
        "copy-egs --frame=2 --left-context=1 --frame-shift=-2 ark:egs",
        "chain-merge-egs --minibatch-size=1:4 ark:cegs",
        "chain-copy-egs --frame-shift=1 --left-context=2 ark:cegs",
    ],
)
def test_examples_have_kaldis_bytes(tool, kaldi, tmp_path, words):
    make.write_examples("ark:egs", make.minibatches(11, 1))
    make.write_examples("ark:cegs", make.minibatches(11, 1, make.chain_example))
    tool(*f"nnet-{words}".split(), "ark:ours")
    kaldi(f"nnet3-{words} ark:theirs")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()
