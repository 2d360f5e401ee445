"""A training plan saves memory, by computing values again and in place, and no bit changes."""

import numpy as np
import pytest

from nnetkit.backends.cpu.backend import CpuBackend
from nnetkit.base import indexes as ix
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.request import ComputationRequest, IoSpecification
from nnetkit.lowering import arena, liveness
from nnetkit.nnet.components import lstm
from nnetkit.plan.checker import check_plan
from nnetkit.runtime.backends import draw_noise
from nnetkit.runtime.planner import optimized_computation
from nnetkit.train import training_plan
from nnetkit.train.gradients import Gradients
from nnetkit.xconfig.expand import expand_xconfig
from tests.support.networks import LAYERS, xconfig
from tests.support.random_networks import network_of, random_case

BYPASSES = "relu-batchnorm-layer name=a dim=64 input=Append(-1,0,1)\n" + "\n".join(
    f"tdnnf-layer name=f{n} dim=64 bottleneck-dim=8 time-stride=1 dropout-proportion=0.2"
    for n in range(8)
)
CELLS = "\n".join(
    f"fast-lstmp-layer name=l{n} cell-dim=64 recurrent-projection-dim=16 delay=-1" for n in range(3)
)


def run(nnet, request):
    """The size of the arena, and the bytes of all outputs and gradients of two minibatches."""
    computation = optimized_computation(nnet, request, OptimizeOptions(), True, False)
    lowered = training_plan.lower_for_training(nnet, computation, True, frozenset())
    check_plan(lowered.plan)
    executable, forward = CpuBackend(nnet.tensor).load(lowered.plan), lowered.plan.sections[0]
    gradients, random, results = Gradients(nnet, True), np.random.default_rng(0), []

    def fill(views):
        for view in views.values():
            executable.array(view)[:] = random.normal(size=(view.rows, view.cols))

    for frozen in (False, True):  # the second leaves out the sections that improve the estimates
        executable.arena.values[:] = np.nan
        fill(forward.inputs)
        draw_noise(executable, forward, 0)
        executable.run(0)
        results += [executable.array(view).copy() for view in forward.outputs.values()]
        fill(lowered.derivs)
        results += map(np.copy, gradients.backward(lowered, executable, 0, frozen).values())
    assert all(np.isfinite(each).all() for each in results)
    return lowered.plan.arena_size, [each.tobytes() for each in results]


def share_of_plain_arena(nnet, request, monkeypatch):
    monkeypatch.setattr(arena, "_WORTH_A_SECOND_TRY", 0)
    monkeypatch.setattr(lstm, "_ROWS_AT_ONCE", 50)
    monkeypatch.setattr(liveness, "_COST_OF_A_STEP", 0)
    size, results = run(nnet, request)
    monkeypatch.setattr(training_plan, "place_tightly", arena.place)
    monkeypatch.setattr(lstm, "_ROWS_AT_ONCE", 1 << 20)
    monkeypatch.setattr(liveness, "_COST_OF_A_STEP", 1 << 30)
    for name in ("recompute_cheap_values", "write_in_place", "add_in_products"):
        monkeypatch.setattr(training_plan, name, lambda *_: None)
    plain_size, plain_results = run(nnet, request)
    assert results == plain_results
    return size / plain_size


def layered_case(name):
    nnet = network_of(expand_xconfig(xconfig(name), name, None).final)
    given = IoSpecification("input", ix.grid(np.arange(-12, 42), 8))
    wanted = IoSpecification("output", ix.grid(np.arange(30), 8), True)
    return nnet, ComputationRequest([given], [wanted], True, True)


@pytest.mark.parametrize("layers", [BYPASSES, CELLS], ids=["bypasses", "cells"])
def test_deep_networks_need_less(layers, monkeypatch):
    monkeypatch.setitem(LAYERS, "deep", layers)
    assert share_of_plain_arena(*layered_case("deep"), monkeypatch) < 0.85


@pytest.mark.parametrize("name", ["gru", "blstm", "cnn", "attention", "windowed-stats"])
def test_other_layers_keep_their_bits(name, monkeypatch):
    share_of_plain_arena(*layered_case(name), monkeypatch)


@pytest.mark.parametrize("seed", range(40))
def test_random_networks_keep_their_bits(seed, monkeypatch):
    config, request = random_case(seed, smooth=True)
    share_of_plain_arena(network_of(config), request, monkeypatch)
