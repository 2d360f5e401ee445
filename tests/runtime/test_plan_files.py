import numpy as np
import pytest

from nnetkit.compiler.requests import chunk_request
from nnetkit.nnet.weights import set_weights, sharing_weights
from nnetkit.plan.encoding import decode_plan, encode_plan
from nnetkit.runtime import plan_files, planner
from nnetkit.runtime.planner import CompileOptions, Planner
from tests.support.networks import small_model


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    monkeypatch.setenv("NNETKIT_CACHE", str(tmp_path))
    monkeypatch.setattr(planner, "_WORTH_STORING_S", 0)
    calls, real = [], Planner._compile
    monkeypatch.setattr(Planner, "_compile", lambda *given: calls.append(1) or real(*given))
    return calls


def plan_for(nnet, frames=12):
    return Planner(nnet, CompileOptions()).plan(chunk_request(nnet, frames, 2))


@pytest.mark.parametrize("name", ["lstm", "cnn", "attention", "windowed-stats", "ivector"])
def test_a_cached_plan_is_the_compiled_one(compilations, name):
    first, second = plan_for(small_model(name).nnet), plan_for(small_model(name).nnet)
    assert len(compilations) == 1
    assert encode_plan(first) == encode_plan(second)


def test_weights_are_no_part_of_the_key_but_settings_and_shapes_are(compilations):
    nnet = sharing_weights(small_model("lstm").nnet)
    plan_for(nnet)
    set_weights(nnet, {"a.affine.bias": np.zeros(16)})
    plan_for(nnet)
    assert len(compilations) == 1
    plan_for(nnet, 15)
    nnet.components[nnet.component_names.index("b.cr_trunc")].value_scale = 0.5
    plan_for(nnet)
    assert len(compilations) == 3


def test_a_damaged_plan_is_compiled_again(compilations, tmp_path):
    data = encode_plan(plan_for(small_model("tdnnf").nnet))
    (path,) = tmp_path.iterdir()
    path.write_bytes(data.replace(b"16", b"96", 1))
    assert encode_plan(plan_for(small_model("tdnnf").nnet)) == data
    assert decode_plan(data[:5]) is None


def test_the_cache_is_bounded_and_may_be_unwritable(compilations, tmp_path, monkeypatch):
    monkeypatch.setattr(plan_files, "MAX_BYTES", 10_000)
    for frames in range(1, 12):
        plan_for(small_model("tdnnf").nnet, frames)
    assert 0 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 10_000
    monkeypatch.setenv("NNETKIT_CACHE", "/dev/null/plans")
    assert plan_for(small_model("tdnnf").nnet).sections
