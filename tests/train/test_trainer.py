import re
from pathlib import Path

import numpy as np
import pytest

from nnetkit.base.errors import UsageError
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.train.egs.making import ctc_example
from nnetkit.train.egs.merging import merge
from nnetkit.train.egs.splitting import ContextOptions
from nnetkit.train.objectives.ctc import CtcObjective
from nnetkit.train.objectives.frames import FrameObjective
from nnetkit.train.schedules import DropoutSchedule
from nnetkit.train.trainer import Diverged, Trainer, TrainOptions
from nnetkit.train.updates.state import load_state
from nnetkit.train.updates.updaters import UpdateOptions
from tests.support import training as make

CONFIG = make.config(*make.TDNNF)


def new_trainer(text=CONFIG, **options):
    nnet = make.network(text)
    return Trainer(nnet, FrameObjective(nnet), TrainOptions(**options))


@pytest.fixture
def files(tool):
    save_model(StoredModel(make.network(CONFIG)), "0.raw", True)
    examples = make.minibatches(8) + make.minibatches(8, 3)
    for name, part in (("all", examples), ("first", examples[:5]), ("rest", examples[5:])):
        make.write_examples(f"ark:{name}", part)


@pytest.mark.parametrize(
    "option", ["--momentum=0.5", "--optimizer=adam", "--backstitch-training-scale=0.3"]
)
def test_a_resumed_run_equals_an_unbroken_one(tool, files, option):
    tool("nnet-train", option, "0.raw", "ark:all", "whole.raw")
    tool("nnet-train", option, "--write-state=state", "0.raw", "ark:first", "1.raw")
    tool("nnet-train", option, "--read-state=state", "1.raw", "ark:rest", "2.raw")
    assert Path("2.raw").read_bytes() == Path("whole.raw").read_bytes()
    tool("nnet-train", option, "--srand=1", "0.raw", "ark:all", "other.raw")
    assert Path("other.raw").read_bytes() != Path("whole.raw").read_bytes()


def test_a_cache_gives_the_same_model(tool, files):
    tool("nnet-train", "--read-cache=c", "--write-cache=c", "0.raw", "ark:all", "1.raw")
    assert "Read 2" in tool("nnet-train", "--read-cache=c", "0.raw", "ark:all", "2.raw").stderr
    assert Path("1.raw").read_bytes() == Path("2.raw").read_bytes()


def test_the_state_of_another_model_is_refused(tool, error_of, files):
    tool("nnet-train", "--write-state=state", "0.raw", "ark:first", "1.raw")
    save_model(StoredModel(make.network(make.config(dim_in=7, dim_out=7))), "other.raw", True)
    assert "does not fit" in error_of(
        "nnet-train", "--read-state=state", "other.raw", "ark:all", "x"
    )
    assert "not a training state" in error_of(
        "nnet-train", "--read-state=0.raw", "0.raw", "ark:all", "x"
    )


def test_the_state_of_another_optimizer_is_refused(tool, error_of, files):
    for own, other in (("sgd", "adam"), ("adam", "sgd")):
        tool("nnet-train", f"--optimizer={own}", "--write-state=s", "0.raw", "ark:first", "1.raw")
        words = f"--optimizer={other}", "--read-state=s", "1.raw", "ark:rest", "x"
        assert f"state of --optimizer={own}" in error_of("nnet-train", *words)


def test_the_frozen_state_of_version_1_is_read_and_a_newer_one_refused(tool, error_of, files):
    frozen = Path(__file__).with_name("data") / "version1.state"
    words = "--momentum=0.5", "--write-state=next", "0.raw", "ark:first", "1.raw"
    tool("nnet-train", f"--read-state={frozen}", *words)
    old, new = load_state(str(frozen)), load_state("next")
    assert old.keys() == new.keys() and (old["steps"], new["steps"]) == (5, 10)
    Path("newer").write_bytes(frozen.read_bytes().replace(b"<Version> \4\1", b"<Version> \4\2"))
    line = error_of("nnet-train", "--read-state=newer", *words)
    assert "format version 2, and this nnetkit reads 1" in line


def test_a_resumed_run_reports_the_limits_on_its_own_steps(tool, files):
    tool("nnet-train", "--write-state=state", "0.raw", "ark:first", "1.raw")
    words = "--read-state=state", "--max-param-change=1e-6", "1.raw", "ark:first", "2.raw"
    assert "global max-change was enforced 100 %" in tool("nnet-train", *words).stderr


def test_a_dropout_schedule_that_matches_nothing_warns(tool, files):
    words = "--dropout-schedule=c3=0,0.1 lstm*=0,0.1", "0.raw", "ark:first", "1.raw"
    (line,) = [x for x in tool("nnet-train", *words).stderr.splitlines() if "WARNING" in x]
    assert "'lstm*' matches no dropout" in line


def test_collapsing_merges_layers_and_keeps_the_score(tool):
    save_model(StoredModel(make.network(make.config())), "0.raw", True)
    make.write_examples("ark:egs", make.minibatches(1))
    merged, apart = (
        tool("nnet-compute-prob", "--debug-computation", option, "0.raw", "ark:egs").stderr
        for option in ("--collapse-model=true", "--collapse-model=false")
    )
    assert "c0.c1" in merged and "c0.c1" not in apart
    scores = [float(re.findall(r"likelihood for 'output' is (\S+)", x)[0]) for x in (merged, apart)]
    assert scores[0] == pytest.approx(scores[1], 1e-5)


def test_combining_stops_before_a_bad_model(tool, files):
    tool("nnet-train", "0.raw", "ark:all", "1.raw")
    bad = load_model("1.raw")
    bad.nnet.components[-2].scale(-30)
    save_model(bad, "bad.raw", True)
    tool("nnet-combine", "1.raw", "1.raw", "bad.raw", "ark:all", "out.raw")
    combined, good = (load_model(name).nnet for name in ("out.raw", "1.raw"))
    np.testing.assert_allclose(make.parameters(combined), make.parameters(good), 1e-6)
    rows = (8 * 6 + 8 * 3) * (make.FRAMES + 2)
    assert combined.components[2].count == rows


def test_compute_prob_reports_the_objective_and_the_accuracy(tool):
    nnet = make.network(make.config())
    nnet.components[1].scale(0)
    nnet.components[1].bias = np.log(np.array([0.4, 0.15, 0.15, 0.15, 0.15], "f4"))
    save_model(StoredModel(nnet), "0.raw", True)
    (minibatch,) = make.minibatches(1)
    make.write_examples("ark:egs", [minibatch])
    share = np.mean(minibatch.ios[1].values.labels == 0)
    log = tool("nnet-compute-prob", "0.raw", "ark:egs").stderr
    assert f"accuracy for 'output' is {share:g} per frame, over 48 frames" in log
    assert f"is {share * np.log(0.4) + (1 - share) * np.log(0.15):g} per frame" in log


def spoiled(minibatch, part, value):
    ios = list(minibatch.ios)
    values = ios[part].values
    broken = values._replace(weights=values.weights * value) if part else values * value
    ios[part] = ios[part]._replace(values=broken)
    return minibatch._replace(ios=tuple(ios))


@pytest.mark.parametrize(("part", "value"), [(0, np.nan), (0, 1e30), (1, np.inf), (1, 1e30)])
def test_a_bad_minibatch_is_named_and_leaves_no_trace(capsys, part, value):
    first, second, third = make.minibatches(3)
    hit, clean = new_trainer(), new_trainer()
    hit.step(first), clean.step(first)
    assert hit.step(spoiled(second, part, value), "culprit") == {}
    assert "'culprit'" in capsys.readouterr().err and hit.totals.skipped == ["culprit"]
    clean.steps += 1
    hit.step(third), clean.step(third)
    np.testing.assert_equal(hit.state(), clean.state())
    np.testing.assert_equal(make.parameters(hit.nnet), make.parameters(clean.nnet))


def test_bad_minibatches_in_a_row_stop_the_run():
    trainer, bad = new_trainer(max_skipped=2), spoiled(make.minibatches(1)[0], 0, np.nan)
    trainer.step(bad)
    with pytest.raises(Diverged):
        trainer.step(bad)


def test_evaluating_does_not_disturb_training():
    watched, alone = new_trainer(), new_trainer()
    held_out, means = [("", each) for each in make.minibatches(2, 20, seed=1)], []
    for minibatch in make.minibatches(30):
        watched.step(minibatch), alone.step(minibatch)
        means.append(watched.evaluate(held_out).scores["output"].mean)
    np.testing.assert_equal(watched.state(), alone.state())
    assert means[-1] > -0.9 > means[0]


def test_a_component_can_be_frozen_between_steps():
    trainer, (first, second) = new_trainer(), make.minibatches(2)
    trainer.step(first)
    frozen, other = trainer.nnet.components[4], trainer.nnet.components[0]
    frozen.learning_rate_factor = 0
    trainer.set_learning_rate(0.01)
    before = frozen.weights.copy(), other.weights.copy()
    for _ in range(12):
        trainer.step(second)
    assert (frozen.weights == before[0]).all() and (other.weights != before[1]).all()


@pytest.mark.parametrize("scale", [0, 0.05])
def test_self_repair_revives_a_dead_unit(scale):
    layer = f"type=RectifiedLinearComponent dim=12 self-repair-scale={scale}"
    trainer = new_trainer(make.config(layer).replace("NaturalGradientAffine", "Affine"))
    first = trainer.nnet.components[0]
    first.bias[0] = -9
    for minibatch in make.minibatches(10):
        trainer.step(minibatch)
    assert first.bias[0] > -8.9 if scale else first.bias[0] == -9


def test_ctc_with_adam_learns_to_spell():
    rng, nnet = np.random.default_rng(0), make.network(make.config(*make.TDNNF[:2]))

    def utterance():
        labels = rng.integers(1, make.CLASSES, rng.integers(1, 5)).tolist()
        feats = np.eye(make.CLASSES)[np.ravel([(k, k, 0) for k in labels]), 1:].astype("f4")
        return ctc_example(feats, labels, make.CLASSES, ContextOptions(1), 12)

    trainer = Trainer(nnet, CtcObjective(nnet), TrainOptions(UpdateOptions("adam")))
    means = [trainer.step(merge([utterance() for _ in range(8)]))["output"].mean for _ in range(80)]
    assert means[0] < -0.5 and means[-1] > -0.02


def test_dropout_follows_its_schedule():
    trainer, (minibatch,) = new_trainer(), make.minibatches(1)
    trainer.set_learning_rate(1e-20)
    trainer.nnet.components[4].orthonormal_constraint = 0
    dropout, schedule = trainer.nnet.components[3], DropoutSchedule("0,0@0.2,0.5@0.6,0 x*=1,1")
    for fraction, proportion in ((0.1, 0), (0.4, 0.25), (0.9, 0.125), (1, 0)):
        schedule.apply(trainer.nnet, fraction)
        assert dropout.dropout_proportion == proportion
        once, again = (trainer.step(minibatch)["output"].total for _ in range(2))
        assert (abs(once - again) > 1e-2) == bool(proportion)
    with pytest.raises(UsageError, match="bad dropout schedule"):
        DropoutSchedule("0,0.5@0.7,0.5@0.2,0")


def test_mistakes_get_one_line(tool, error_of, files):
    make.write_examples("ark:chain", make.minibatches(1, 2, make.chain_example))
    assert "chain examples" in error_of("nnet-train", "0.raw", "ark:chain", "x")
    assert "an FST" in error_of("nnet-chain-train", "0.raw", "0.raw", "ark:chain", "x")
    assert "empty" in error_of("nnet-train", "0.raw", "ark:/dev/null", "x")
    save_model(StoredModel(make.network(make.config().replace("dim=5", "dim=6"))), "six.raw", True)
    line = error_of("nnet-train", "six.raw", "ark:all", "x")
    assert "'eg0'" in line and "dimension 5 in the examples, but 6" in line
    assert not Path("x").exists()
