import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.train.updates.natural_gradient import (
    ArraySamples,
    EstimatorSettings,
    NotFinite,
    precondition,
)
from nnetkit.train.updates.orthonormal import constrain_orthonormal
from nnetkit.train.updates.state import load_state, save_state
from nnetkit.train.updates.updaters import Group, UpdateOptions, make_updater


def floats(*values):
    return np.array(values, np.float32)


def test_max_change_limits_each_group_and_then_the_whole():
    a, b = floats(0, 0), floats(0)
    updater = make_updater(UpdateOptions(max_param_change=2.5))
    groups = [Group("a", {"a": a}, 1.0, max_change=3.0), Group("b", {"b": b}, 0.5)]
    updater.step(groups, {"a": floats(6, 8), "b": floats(8)})
    np.testing.assert_allclose([*a, *b], [0.9, 1.2, 2.0], 1e-6)
    assert updater.limited == {"a": 1, "": 1}


def test_momentum_and_l2():
    values, updater = floats(1), make_updater(UpdateOptions(momentum=0.5))
    for _ in range(2):
        updater.step([Group("g", {"v": values}, 0.1, l2=0.5)], {"v": floats(3)})
    assert values[0] == pytest.approx(1 + 0.5 * 0.2 + 0.5 * (0.1 + 0.19))


def test_adam_follows_the_formula():
    values, updater = floats(0, 0), make_updater(UpdateOptions("adam"))
    expected = mean = square = np.zeros(2)
    for t, gradient in enumerate(np.random.default_rng(0).normal(size=(5, 2)), 1):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        expected = expected + 0.01 * mean / (1 - 0.9**t) / np.sqrt(square / (1 - 0.999**t))
        updater.step([Group("g", {("c", "v"): values}, 0.01)], {("c", "v"): floats(*gradient)})
    np.testing.assert_allclose(values, expected, 1e-4)


def test_a_bad_gradient_changes_nothing():
    a, b, updater = floats(1), floats(1), make_updater(UpdateOptions("adam"))
    groups = [Group("a", {"a": a}, 1.0), Group("b", {"b": b}, 1.0)]
    with pytest.raises(NotFinite, match="'b'"):
        updater.step(groups, {"a": floats(1), "b": floats(np.nan)})
    assert (a[0], b[0], updater.state()) == (1, 1, {"steps": 0})


def test_natural_gradient_damps_the_strong_direction_and_keeps_the_norm():
    rng, estimate = np.random.default_rng(0), None
    for _ in range(5):
        samples = (rng.normal(size=(200, 30)) * np.r_[20, np.ones(29)]).astype("f4")
        found, update = precondition(estimate, ArraySamples(samples), EstimatorSettings(rank=3))
        estimate = update()
    after = samples * found.scale
    found.damp_rows(after)
    assert np.linalg.norm(after) == pytest.approx(np.linalg.norm(samples), 1e-4)
    assert after[:, 0].std() / after[:, 1].std() < 4
    np.testing.assert_allclose(estimate.basis @ estimate.basis.T, np.eye(3), atol=1e-5)


@pytest.mark.parametrize("samples", [np.zeros((9, 6)), np.ones((1, 6)), np.full((9, 6), 1e12)])
def test_natural_gradient_takes_samples_of_low_rank(samples):
    estimate = None
    for _ in range(3):
        found, update = precondition(
            estimate, ArraySamples(samples.astype("f4")), EstimatorSettings(4)
        )
        estimate = update()
    assert 1 <= found.scale < 10
    np.testing.assert_allclose(estimate.basis @ estimate.basis.T, np.eye(4), atol=1e-4)


@pytest.mark.parametrize(("shape", "scale"), [((4, 9), 1.5), ((9, 4), -1)])
def test_the_constraint_evens_out_the_singular_values(shape, scale):
    weights = np.random.default_rng(0).normal(0, 0.4, shape).astype("f4")
    for _ in range(60):
        constrain_orthonormal(weights, scale)
    singular = np.linalg.svd(weights, compute_uv=False)
    np.testing.assert_allclose(singular, scale if scale > 0 else singular[0], 1e-4)


def test_a_state_file_is_exact_and_a_cut_one_is_refused(tmp_path):
    path, state = tmp_path / "state", {"a b": np.eye(2) / 3, "n": np.array(7), "e": floats()}
    save_state(state, str(path))
    np.testing.assert_equal(load_state(str(path)), state)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(NnetkitError, match="state"):
        load_state(str(path))
