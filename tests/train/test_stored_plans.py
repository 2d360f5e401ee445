"""The diagnostics of a training run share their plans, so the key must cover all they depend on."""

import copy
import re

import numpy as np
import pytest

from nnetkit.base import indexes as ix
from nnetkit.nnet.loading import load_model, save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.runtime.plan_files import _structure
from nnetkit.train.runner import Runner
from tests.support import components
from tests.support import training as make


def forward_steps(component):
    harness = components.Harness(component, ix.grid(range(0, 12, 3)))
    return repr(harness.plan.sections[0].primitives)


def changed(value, rng):
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return rng.uniform(0.1, 0.9, value.shape).astype(value.dtype)
    if isinstance(value, bool):
        return not value
    return value + rng.uniform(0.1, 0.4) if isinstance(value, float) else value


@pytest.mark.parametrize("test_mode", [False, True])
@pytest.mark.parametrize("name", components.EXAMPLES)
def test_whatever_keeps_a_components_key_keeps_its_forward_pass(name, test_mode):
    """Each attribute changes twice, so that counts go from zero to one value and to another."""
    component, rng = components.make(components.EXAMPLES[name]), np.random.default_rng(0)
    component.set_test_mode(test_mode)
    forward_steps(component)  # which may warn, and note that it has
    for attribute in vars(component):
        first = copy.deepcopy(component)
        for _ in range(2):
            second = copy.deepcopy(first)
            setattr(second, attribute, changed(getattr(first, attribute), rng))
            if _structure(second) == _structure(first):
                assert forward_steps(second) == forward_steps(first), attribute
            first = second


@pytest.fixture
def compilations(tool, tmp_path, monkeypatch):
    monkeypatch.setenv("NNETKIT_CACHE", str(tmp_path / "plans"))
    save_model(StoredModel(make.network(make.config(*make.TDNNF))), "0.raw", True)
    make.write_examples("ark:egs", make.minibatches(2))
    tool("nnet-train", "0.raw", "ark:egs", "1.raw")
    tool("nnet-train", "--learning-rate=0.03", "1.raw", "ark:egs", "2.raw")
    calls, real = [], Runner._compile
    monkeypatch.setattr(Runner, "_compile", lambda *given: calls.append(1) or real(*given))
    return calls


def scores(tool, *words):
    return re.findall(r"Overall .*", tool("nnet-compute-prob", *words).stderr)


def test_the_next_model_is_scored_without_compiling(tool, compilations, monkeypatch):
    first, second = scores(tool, "1.raw", "ark:egs"), scores(tool, "2.raw", "ark:egs")
    assert len(compilations) == 1 and first != second
    monkeypatch.setenv("NNETKIT_CACHE", "off")
    assert scores(tool, "2.raw", "ark:egs") == second


def test_other_settings_modes_options_and_shapes_are_compiled(tool, compilations):
    model = load_model("1.raw")
    model.nnet.components[2].epsilon = 0.5
    save_model(model, "other.raw", True)
    make.write_examples("ark:fewer", make.minibatches(1, 3))
    for count, words in enumerate(
        [
            "1.raw ark:egs",
            "other.raw ark:egs",
            "1.raw ark:fewer",
            "--batchnorm-test-mode=false 1.raw ark:egs",
            "--dropout-test-mode=false 1.raw ark:egs",
            "--optimization.optimize=false 1.raw ark:egs",
            "--debug-computation 1.raw ark:egs",
        ],
        1,
    ):
        assert scores(tool, *words.split()) and len(compilations) == count, words


def test_missing_statistics_are_warned_of_each_time(tool, compilations):
    for _ in range(2):
        assert "has no statistics" in tool("nnet-compute-prob", "0.raw", "ark:egs").stderr
