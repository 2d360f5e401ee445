"""Every backward pass against finite differences of its forward pass."""

import numpy as np
import pytest

from nnetkit.backends.cpu.backend import CpuBackend
from nnetkit.base import indexes as ix
from nnetkit.nnet.components.registry import TYPE_NAMES
from tests.support.components import EXAMPLES, Harness, make

# Kaldi takes these input columns as constants: counts, and dropout scales.
CONSTANT_COLUMNS = {"pooling": [0], "pooling-counts": [0], "lstm-dropout": [-3, -2, -1]}
OUTPUTS = {
    "dense": ix.grid(range(4), 2),
    "skipping": ix.grid([-3, 0, 6], 2),
    "ragged": ix.unique(ix.pack([0, 0, 1, 1, 0], [0, 3, 3, 9, 3], [0, 0, 0, 0, 1])),
    "single": ix.grid([3]),
}


def harness_for(name, layout, **options):
    component, outputs = make(EXAMPLES[name]), OUTPUTS[layout]
    rng = np.random.default_rng(1)
    for tensor in component.parameter_names:
        component.set_tensor(tensor, rng.standard_normal(component.tensor(tensor).shape))
    if name in ("pooling", "extraction"):
        outputs = outputs[ix.t_of(outputs) % 3 == 0]
    # Where inputs are optional, some are left out.
    available = outputs if name in ("conv-subsampled", "attention-padded") else None
    return Harness(component, outputs, available, **options)


def numeric_gradient(objective, values, step=1e-6):
    gradient = np.zeros(values.shape)
    for place in np.ndindex(values.shape):
        old = values[place]
        values[place] = old + step
        above = objective()
        values[place] = old - step
        gradient[place] = (above - objective()) / (2 * step)
        values[place] = old
    return gradient


def check_gradients(harness, constant_columns=()):
    rng, component = np.random.default_rng(2), harness.component
    x = harness.random_input(rng)
    y = harness.forward(x)
    dy = rng.standard_normal(y.shape)
    dx, gradients = harness.backward(dy), harness.gradients
    assert np.isfinite(y).all()

    def objective():
        return (harness.forward(x) * dy).sum()

    # Three random directions test all of the input's gradient at once.
    for _ in range(3):
        direction, origin, distance = rng.standard_normal(x.shape), x, np.zeros(1)
        direction[:, list(constant_columns)] = 0
        (slope,) = numeric_gradient(
            lambda o=origin, d=direction, s=distance: (harness.forward(o + s * d) * dy).sum(),
            distance,
        )
        assert (dx * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-6)
    assert not dx[:, list(constant_columns)].any()
    assert set(gradients) == set(component.parameter_names)
    for name, gradient in gradients.items():
        expected = numeric_gradient(objective, component.tensor(name))
        np.testing.assert_allclose(gradient.reshape(expected.shape), expected, 1e-5, 1e-6)


def test_the_examples_cover_all_46_types():
    assert sorted({make(each).type_name for each in EXAMPLES.values()}) == list(TYPE_NAMES)
    assert len(TYPE_NAMES) == 46


@pytest.mark.parametrize("layout", OUTPUTS)
@pytest.mark.parametrize("name", EXAMPLES)
def test_gradients_match_finite_differences(name, layout):
    check_gradients(harness_for(name, layout), CONSTANT_COLUMNS.get(name, ()))


@pytest.mark.parametrize("name", ["batch-norm-blocks", "dropout", "general-dropout", "time-mask"])
def test_gradients_in_test_mode(name):
    trained = harness_for(name, "dense")
    trained.forward(trained.random_input(np.random.default_rng(0)))
    trained.component.absorb_stats(trained.statistics)
    trained.component.set_test_mode(True)
    check_gradients(Harness(trained.component, OUTPUTS["dense"]))


def all_results(harness):
    rng = np.random.default_rng(3)
    y = harness.forward(harness.random_input(rng))
    dx = harness.backward(rng.standard_normal(y.shape))
    return {"y": y, "dx": dx, **harness.gradients, **harness.statistics}


@pytest.mark.parametrize(
    "options", [{"in_place": True}, {"backend": CpuBackend}], ids=["in-place", "cpu"]
)
@pytest.mark.parametrize("name", EXAMPLES)
def test_other_ways_to_run_give_the_same(name, options):
    expected = all_results(harness_for(name, "skipping"))
    found = all_results(harness_for(name, "skipping", **options))
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, 1e-4, 1e-4, err_msg=key)
