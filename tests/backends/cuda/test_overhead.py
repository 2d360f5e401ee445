"""What keeps GPUs busy: few waits and launches by the host, and jobs spread over all of them."""

import os
import subprocess
import sys

import numpy as np
import pytest

import nnetkit
from nnetkit.backends.cuda import ranking
from nnetkit.backends.cuda.device import claim_device
from nnetkit.base.devices import to_host
from nnetkit.train.objectives.frames import FrameObjective
from nnetkit.train.runner import RunOptions
from nnetkit.train.trainer import Trainer, TrainOptions
from nnetkit.train.updates.updaters import Group, UpdateOptions, make_updater
from tests.backends.cuda.standin.kernels import build
from tests.support import training as toy
from tests.support.networks import IVECTOR_DIM, frames


def counted(machine, work):
    """The third time, when graphs have been captured."""
    for _ in range(3):
        machine.counts.clear()
        work()
    return machine.counts.copy()


@pytest.mark.parametrize("name", ["tdnnf", "ivector", "lstm", "xvector"])
@pytest.mark.parametrize("count", [2, 12])
def test_a_call_waits_once_and_a_job_takes_a_few_launches(cupy, machine, model_file, name, count):
    model = nnetkit.load(model_file(name), device="cuda")
    given, options = [cupy.asarray(frames(40 + n)) for n in range(count)], {}
    if name == "ivector":
        options["ivectors"] = [cupy.zeros(IVECTOR_DIM, np.float32) for _ in given]
    if name == "xvector":
        model, options = model.embed, {"min_chunk_size": 20}
    counts = counted(machine, lambda: model(given, **options))
    jobs = counts["graph launches"]
    assert counts["waits"] == 1 and jobs == (2 if name == "xvector" else 1)
    assert counts["launches"] <= 3 + 4 * jobs and counts["uploads"] == 2 * jobs


def test_the_one_check_still_finds_the_place(cupy, model_file):
    model = nnetkit.load(model_file("ivector"), device="cuda")
    given, ivectors = [frames(20, n) for n in range(3)], np.zeros((3, IVECTOR_DIM))
    ivectors[2, 1] = np.nan
    with pytest.raises(nnetkit.NnetkitError, match=r"'2'.*i-vectors hold nan at row 0, column 1"):
        model(list(map(cupy.asarray, given)), ivectors=ivectors)
    given[1][7, 3] = -np.inf
    with pytest.raises(nnetkit.NnetkitError, match=r"'1'.*features hold -inf at row 7, column 3"):
        model(list(map(cupy.asarray, given)), ivectors=np.zeros((3, IVECTOR_DIM)))


def test_inputs_of_any_layout(cupy, model_file):
    cpu, gpu = (nnetkit.load(model_file("tdnnf"), device=each) for each in ("cpu", "cuda"))
    wide = frames(30, dim=16)

    def views(values):
        return [values[::-1, :8], values[::2, ::2], values[:8].T, values[:1, 8:]]

    for got, expected in zip(gpu(views(cupy.asarray(wide))), cpu(views(wide)), strict=True):
        np.testing.assert_allclose(got.get(), expected, 1e-4, 1e-4)


def step_counts(machine, optimizer, layers):
    lines, last = [f"input-node name=input dim={toy.DIM}"], "input"
    for n in range(layers):
        for name, kind in (
            (f"a{n}", f"NaturalGradientAffineComponent input-dim={toy.DIM} output-dim={toy.DIM}"),
            (f"r{n}", f"RectifiedLinearComponent dim={toy.DIM} self-repair-scale=1e-5"),
            (f"b{n}", f"BatchNormComponent dim={toy.DIM}"),
        ):
            lines += [f"component name={name} type={kind}"]
            lines += [f"component-node name={name} component={name} input={last}"]
            last = name
    lines += [
        f"component name=z type=AffineComponent input-dim={toy.DIM} output-dim={toy.CLASSES}",
        f"component-node name=z component=z input={last}",
        "output-node name=output input=z\n",
    ]
    nnet, (batch,) = toy.network("\n".join(lines)), toy.minibatches(1)
    options = TrainOptions(UpdateOptions(optimizer), RunOptions("yes"))
    trainer = Trainer(nnet, FrameObjective(nnet), options)
    with trainer.holding():
        counts = counted(machine, lambda: trainer.step(batch))
    assert not trainer.totals.skipped
    return counts


def test_an_adam_step_waits_and_uploads_as_often_for_any_depth(machine):
    shallow, deep = (step_counts(machine, "adam", layers) for layers in (1, 4))
    assert deep["waits"] == shallow["waits"] <= 10
    assert deep["uploads"] == shallow["uploads"]


@pytest.mark.parametrize(
    "options",
    [UpdateOptions(), UpdateOptions(momentum=0.6), UpdateOptions("adam", 0, 9, 0.7, 0.8, 0.1)],
)
@pytest.mark.parametrize("layout", ["plain", "transposed"])
def test_an_updater_takes_the_cpus_step_in_a_launch_a_stage(cupy, machine, options, layout):
    results = []
    for place in (np, cupy):
        updater = make_updater(options)

        def arrays(seed, place=place):
            found = [place.asarray(frames(rows, seed)) for rows in (1, 2100, 3, 40, 5)]
            return dict(enumerate(found if layout == "plain" else [each.T for each in found]))

        values = arrays(0)
        groups = [
            Group("a", {0: values[0], 1: values[1]}, 0.1, 0.75, 0.2),
            Group("b", {2: values[2]}, 0.01),
            Group("c", {3: values[3], 4: values[4]}, 0.3, l2=0.05),
        ]
        for step in (1, 2, 3):
            gradients = arrays(step)
            machine.counts.clear()
            updater.step(groups, gradients, 0.5)
        counts = machine.counts.copy()
        results.append(
            (np.concatenate([to_host(v).ravel() for v in values.values()]), updater.limited)
        )
    np.testing.assert_allclose(results[1][0], results[0][0], atol=1e-6)
    assert results[1][1] == results[0][1] and results[0][1]["a"]
    assert layout != "plain" or (counts["launches"] <= 3 and counts["waits"] <= 2)


def test_an_estimator_waits_for_its_projection_and_its_eigenproblem_only(machine):
    shallow, deep = (step_counts(machine, "sgd", layers) for layers in (1, 3))
    estimators = 2 * (3 - 1)
    assert deep["waits"] - shallow["waits"] <= 2 * estimators


def test_the_freest_device_that_accepts_is_taken_and_kept(machine, monkeypatch, seats):
    machine.devices, machine.busy, shares = 4, {2}, [0.3, 0.8, 0.9, 0.5]
    monkeypatch.setattr(ranking, "free_shares", lambda _: shares)
    assert claim_device() == 1 and len(ranking._seats) == 1
    shares[1] = 0.1
    assert claim_device() == 1


NVML = """
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char* id, long* handle) {
    *handle = (1L << 40) + *id - '0';
    return *id == 'x';
}
int nvmlDeviceGetMemoryInfo(long handle, unsigned long long* total_free_used) {
    total_free_used[0] = 8L << 32;
    total_free_used[1] = (handle - (1L << 40)) << 32;
    return 0;
}
"""


def test_free_memory_is_read_from_nvml(machine, monkeypatch):
    library = build(NVML, "-x", "c")
    monkeypatch.setattr("ctypes.CDLL", lambda _: library)
    assert ranking.free_shares(["2", "6"]) == [0.25, 0.75]
    assert ranking.free_shares(["2", "x"]) == [1, 1]


def test_jobs_that_start_together_spread_out(tmp_path):
    code = (
        "from nnetkit.backends.cuda import ranking\n"
        "ranking.free_shares = lambda _: [1.0, 0.01, 1.0]\n"
        "order = ranking.best_first('abc'); print(next(order), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    jobs = [subprocess.Popen([sys.executable, "-c", code], env=env, **pipes) for _ in range(4)]
    chosen = sorted(job.stdout.readline().strip() for job in jobs)
    for job in jobs:
        job.communicate("\n")
    assert chosen == ["0", "0", "2", "2"]
