"""NNETKIT_RANDOM_NETWORKS=5000 runs more networks; NNETKIT_FIRST_NETWORK is the first seed."""

import os

import numpy as np
import pytest

from nnetkit.compiler.compile import compile_computation
from nnetkit.computation.commands import CommandType
from nnetkit.computation.options import OptimizeOptions
from nnetkit.optimize import pipeline
from tests.support import differential
from tests.support.differential import Trial, optimized, random_data, results
from tests.support.random_networks import network_of, random_case

FIRST = int(os.environ.get("NNETKIT_FIRST_NETWORK", 0))
COUNT = int(os.environ.get("NNETKIT_RANDOM_NETWORKS", 24))


def trial_of(seed):
    config, request = random_case(seed)
    print(config)  # pytest shows it after a failure
    limits = {"min_deriv_time": seed % 3, "max_deriv_time": 3} if seed % 5 == 4 else {}
    return Trial(network_of(config, seed), request, OptimizeOptions(**limits))


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_no_pass_or_back_end_changes_the_results(seed):
    trial = trial_of(seed)
    trial.run()
    if seed % 4 == 0:
        trial.run_twice()


@pytest.mark.parametrize("seed", range(FIRST, FIRST + max(12, COUNT // 10)))
def test_gradients_agree_with_finite_differences(seed):
    config, request = random_case(seed, smooth=True)
    nnet, rng, step = network_of(config, seed), np.random.default_rng(seed), 1e-6
    for component in nnet.components:
        for name in component.parameter_names:
            component.set_tensor(name, component.tensor(name).astype(np.float64))
    computation = optimized(nnet, compile_computation(nnet, request), OptimizeOptions(), False)
    inputs, derivs = random_data(nnet, request, seed)
    inputs = {name: values.astype(np.float64) for name, values in inputs.items()}
    analytic = results(nnet, computation, (inputs, derivs))

    def objective():
        found = results(nnet, computation, (inputs, {}), fuse=False)
        return sum((found[f"the value of {name}"] * each).sum() for name, each in derivs.items())

    varied = {f"the derivative at {s.name}": inputs[s.name] for s in request.inputs if s.has_deriv}
    for owner, component in zip(nnet.component_names, nnet.components):
        for name in component.parameter_names:
            varied[f"the gradient of {owner}.{name}"] = component.tensor(name)
    for name, values in varied.items():
        direction, start = rng.standard_normal(values.shape), values.copy()
        values[...] = start + step * direction
        above = objective()
        values[...] = start - step * direction
        measured = (above - objective()) / (2 * step)
        values[...] = start
        predicted = (analytic.get(name, 0.0) * direction).sum()
        assert measured == pytest.approx(predicted, rel=1e-5, abs=1e-6), f"{name} of\n{config}"


def test_the_default_networks_use_every_descriptor_function_and_every_pass():
    configs, active = "", set()
    for seed in range(24):
        config, request = random_case(seed)
        configs += config
        nnet = network_of(config)
        options = OptimizeOptions(min_deriv_time=2) if seed % 5 == 4 else OptimizeOptions()
        effects = pipeline.optimize(nnet, compile_computation(nnet, request), options)
        active |= {effect.name for effect in effects if effect.changes}
    functions = "Append Sum Failover IfDefined Offset Switch Scale Const Round ReplaceIndex"
    assert [name for name in functions.split() if f"{name}(" not in configs] == []
    assert {each.name for each in pipeline.PASSES} - active <= {"ConsolidateIoOperations"}


def test_a_failure_names_the_guilty_pass(monkeypatch):
    def halve_additions(job):
        job.packed.alphas[job.packed.find(CommandType.MATRIX_COPY, CommandType.MATRIX_ADD)] /= 2
        return 1

    passes = [
        p._replace(run=halve_additions) if p.name == "SplitRowOps" else p for p in pipeline.PASSES
    ]
    monkeypatch.setattr(pipeline, "PASSES", passes)
    monkeypatch.setattr(differential, "PASSES", passes)
    with pytest.raises(
        AssertionError, match=r"optimized, on reference64: .* blame pass SplitRowOps"
    ):
        trial_of(0).run()
