"""Training on a GPU takes the steps that it takes on the CPU."""

import sys

import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.fst.acceptor import Acceptor
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.train.egs.making import ctc_example
from nnetkit.train.egs.splitting import ContextOptions
from nnetkit.train.objectives.chain import ChainObjective, ChainOptions
from nnetkit.train.objectives.ctc import CtcObjective, ctc_graph
from nnetkit.train.objectives.frames import FrameObjective
from nnetkit.train.objectives.graph_sums import Denominator, aligned_sum, sequence_sums
from nnetkit.train.runner import RunOptions
from nnetkit.train.trainer import Trainer, TrainOptions
from nnetkit.train.updates.updaters import UpdateOptions
from tests.backends.cuda.standin import state
from tests.support import training as toy

pytestmark = pytest.mark.usefixtures("cupy")

LSTM = (
    "type=LstmNonlinearityComponent cell-dim=3 self-repair-scale=0.1 learning-rate=0.02",
    "type=ScaleAndOffsetComponent dim=6 learning-rate=0.1",
)
XENT = "output-node name=output-xent input=c7\n"


def transcribed(rng):
    frames = rng.normal(size=(rng.integers(6, 10), toy.DIM)).astype("f4")
    labels = rng.integers(1, toy.CLASSES, 3)
    return ctc_example(frames, labels, toy.CLASSES, ContextOptions(3, 3, 1), num_frames=9)


def chain(nnet):
    denominator = Denominator(toy.denominator_graph(np.random.default_rng(0)))
    return ChainObjective(nnet, denominator, ChainOptions(0.01, 0.01, 0.1, 0.1))


TDNNF = toy.config(*toy.TDNNF)
RUNS = {
    "natural": (TDNNF, FrameObjective, toy.example, {"update": UpdateOptions(momentum=0.5)}),
    "backstitch": (
        toy.config(*LSTM, dim_in=15, dim_out=6),
        FrameObjective,
        toy.example,
        {"backstitch_training_scale": 0.3},
    ),
    "ctc": (TDNNF, CtcObjective, transcribed, {"update": UpdateOptions("adam", adam_epsilon=0.01)}),
    "aligned": (TDNNF + XENT, chain, toy.chain_example, {}),
    "end-to-end": (TDNNF + XENT, chain, lambda rng: toy.chain_example(rng, True), {}),
}


def trainer_for(name, use_gpu, nnet=None):
    text, objective, _, options = RUNS[name]
    options = TrainOptions(run=RunOptions(use_gpu), zero_component_stats=not nnet, **options)
    nnet = nnet or toy.network(text)
    return Trainer(nnet, objective(nnet), options)


def test_cupys_own_tf32_switch_does_not_reach_natural_gradient(machine):
    results = []
    for compute_type in (state.FULL_FLOAT, state.TF32):
        machine.compute_type = compute_type
        trainer = trainer_for("natural", "yes")
        for minibatch in toy.minibatches(3):
            trainer.step(minibatch)
        results.append(toy.parameters(trainer.nnet))
        assert machine.compute_type == compute_type
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("name", RUNS)
def test_steps_and_scores(name):
    batches, results = toy.minibatches(5, make=RUNS[name][2]), []
    for use_gpu in ("no", "yes"):
        trainer = trainer_for(name, use_gpu)
        start = toy.parameters(trainer.nnet)
        scores = [trainer.step(batches[0])]
        with trainer.holding():
            scores += map(trainer.step, batches[1:4])
            scores.append(trainer.evaluate([("held out", batches[4])]).scores)
        totals = [each.total + each.penalty for found in scores for each in found.values()]
        results.append((totals, toy.parameters(trainer.nnet) - start))
    (cpu_totals, cpu_change), (totals, change) = results
    np.testing.assert_allclose(totals, cpu_totals, 1e-3)
    assert np.linalg.norm(change - cpu_change) < 2e-3 * np.linalg.norm(cpu_change)


@pytest.mark.parametrize("name", ["natural", "ctc"])
def test_a_resumed_run_is_the_unbroken_one(name, tmp_path):
    def from_a_file(nnet):
        save_model(StoredModel(nnet), str(tmp_path / "a.raw"), True)
        return trainer_for(name, "yes", load_model(str(tmp_path / "a.raw")).nnet)

    batches, first = toy.minibatches(4, make=RUNS[name][2]), from_a_file(toy.network(TDNNF))
    list(map(first.step, batches[:2]))
    second = from_a_file(first.nnet)
    second.restore(first.state())
    for trainer in (first, second):
        list(map(trainer.step, batches[2:]))
    np.testing.assert_array_equal(toy.parameters(first.nnet), toy.parameters(second.nnet))


def test_held_parameters_stay_on_the_device(machine):
    nnet = toy.network(toy.config(dim_in=3000, dim_out=3000))
    options = TrainOptions(UpdateOptions("adam"), RunOptions("yes"))
    trainer, batches = Trainer(nnet, FrameObjective(nnet), options), toy.minibatches(3, 2)
    with trainer.holding():
        trainer.step(batches[0])
        machine.counts.clear()
        list(map(trainer.step, batches[1:]))
        moved = machine.counts["bytes to the host"] + machine.counts["bytes to the device"]
    assert moved < toy.parameters(nnet).nbytes / 50


def test_a_minibatch_that_overflows_changes_nothing():
    trainer, (good, bad) = trainer_for("backstitch", "yes"), toy.minibatches(2)
    trainer.step(good)
    before = toy.parameters(trainer.nnet)
    bad.ios[0].values[...] = 3e38
    assert trainer.step(bad, "bad") == {} and trainer.totals.skipped == ["bad"]
    np.testing.assert_array_equal(toy.parameters(trainer.nnet), before)


def on_both(cupy, total_of, rows, cols, scale=3):
    scores, results = scale * np.random.default_rng(1).standard_normal((rows, cols), np.float32), []
    for place in (np, cupy):
        posteriors = place.full((rows, cols), 0.5, np.float32)
        results += [total_of(place.asarray(scores), each) for each in (None, posteriors)]
        results.append(posteriors)
    np.testing.assert_allclose(results[3:5], results[:2], 1e-5)
    return results[0], results[5].get(), results[2]


@pytest.mark.parametrize("states", [3, 70, 1100])
def test_the_denominator(cupy, states):
    rng, arcs = np.random.default_rng(0), 4 * states
    ends = np.arange(arcs) // 4, rng.integers(states, size=arcs), rng.integers(1, 40, arcs)
    graph = Denominator(Acceptor.from_arcs(0, np.ones(states), *ends, rng.random(arcs)))
    _, got, expected = on_both(cupy, lambda x, out: graph.sum(3, x, out, -0.5, 0.1), 21, 40, 12)
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_long_empty_and_impossible_transcripts(cupy):
    rng = np.random.default_rng(0)
    graphs = [ctc_graph(rng.integers(1, 6, count)) for count in (140, 0, 0, 20)]

    def sums(lengths):
        return on_both(cupy, lambda x, out: sequence_sums(graphs, lengths, x, out, 2.0), 800, 6)

    _, got, expected = sums([200, 0, 7, 90])
    np.testing.assert_allclose(got, expected, atol=2e-4)
    assert sums([200, 0, 7, 10])[0] == -np.inf


def test_supervision_that_is_not_aligned_is_refused(cupy):
    graph = Acceptor.from_arcs(0, [np.inf, np.inf, 0], [0, 0, 1, 2], [1, 2, 2, 1], [1] * 4, [0] * 4)
    with pytest.raises(NnetkitError, match="not a sorted graph of 2 frames"):
        aligned_sum(graph, 1, cupy.zeros((2, 3), np.float32), None)


@pytest.fixture
def files(tmp_path):
    save_model(StoredModel(toy.network(TDNNF)), str(tmp_path / "0.raw"), True)
    toy.write_examples(f"ark:{tmp_path}/egs", toy.minibatches(3))
    return "0.raw", "ark:egs"


def test_the_tools(tool, files):
    results = []
    for flag in ("--use-gpu=no", "--use-gpu=yes"):
        logs = [
            tool("nnet-train", flag, "--write-state=state", *files, "1.raw").stderr,
            tool("nnet-combine", flag, "1.raw", *files, "2.raw").stderr,
            tool("nnet-compute-prob", flag, "2.raw", "ark:egs").stderr,
        ]
        assert [log.count("Using GPU") for log in logs] == [flag.endswith("yes")] * 3
        results.append((toy.parameters(load_model("2.raw").nnet), logs[2].splitlines()[-1]))
    np.testing.assert_allclose(results[1][0], results[0][0], atol=1e-3)
    assert results[0][1] == results[1][1] and "accuracy" in results[0][1]


def test_tools_that_lack_a_gpu_or_its_memory(machine, monkeypatch, tool, error_of, files):
    machine.largest_allocation = 3000
    assert "lower --minibatch-size" in error_of("nnet-train", "--use-gpu=yes", *files, "1.raw")
    assert "tf32 needs a GPU" in error_of("nnet-train", "--precision=tf32", *files, "1.raw")
    monkeypatch.setitem(sys.modules, "cupy", None)
    for name in ("nnet-train", "nnet-combine"):
        assert "CuPy is not installed" in error_of(name, "--use-gpu=yes", *files, "1.raw")
        assert tool(name, "--use-gpu=optional", *files, "1.raw").stderr.count("CPU is used") == 1
