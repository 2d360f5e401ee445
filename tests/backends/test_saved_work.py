"""The CPU does less than a plan says: it computes rows in pairs, and leaves out unwanted ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nnetkit.backends.cpu.backend import CpuBackend, available_isas
from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.compile import compile_computation
from nnetkit.lowering.lower import lower
from nnetkit.optimize.options import OptimizeOptions
from nnetkit.optimize.pipeline import optimize
from nnetkit.plan import primitives as prim
from nnetkit.runtime.backends import draw_noise, make_backend
from tests.support import primitive_cases as cases
from tests.support.random_networks import network_of, random_case


def spliced(taps, spoil=None):
    """100 rows in one product, and the same rows one by one."""
    case = cases.Case()
    values = case.normal(99 + taps, 64)
    if spoil:
        values[[50, 71]] = spoil
    x, weights = case.given(values), case.parameter(case.normal(48, 64 * taps) / 10)
    whole, singly = case.given(np.zeros((100, 48))), case.given(np.zeros((100, 48)))
    for out, row, count in [(whole, 0, 100), *((singly, row, 1) for row in range(100))]:
        segments = [
            prim.Segment(prim.Rows(x.row_range(row + tap, count)), 64 * tap) for tap in range(taps)
        ]
        case.emit(prim.Product(out.row_range(row, count), tuple(segments), weights))
    return case, whole, singly


def results_of(made, isa=None):
    case, *views = made
    results = case.results(CpuBackend(case.tensor_of, isa))
    return [results[view.buffer] for view in views]


@pytest.mark.parametrize("isa", available_isas())
@pytest.mark.parametrize("taps", [2, 3])
def test_pairs_differ_in_rounding_only_and_can_be_turned_off(isa, taps, monkeypatch):
    paired, singly = results_of(spliced(taps), isa)
    assert (paired != singly).any(axis=1).all()
    assert_allclose(paired, singly, atol=1e-5)
    monkeypatch.setenv("NNETKIT_PAIR_ROWS", "off")
    assert_array_equal(results_of(spliced(taps), isa)[0], singly)


def test_a_mistyped_switch_is_refused(monkeypatch):
    monkeypatch.setenv("NNETKIT_PAIR_ROWS", "no")
    with pytest.raises(NnetkitError, match="NNETKIT_PAIR_ROWS must be on or off, not 'no'"):
        results_of(spliced(2))


@pytest.mark.parametrize("spoil", [np.nan, 1e20])
@pytest.mark.parametrize("taps", [2, 3])
def test_a_bad_input_reaches_no_more_rows_in_pairs(taps, spoil):
    clean, spoilt = (results_of(spliced(taps, each))[0] for each in (None, spoil))
    changed = np.flatnonzero((clean != spoilt).any(axis=1))
    assert changed.tolist() == [*range(51 - taps, 51), *range(72 - taps, 72)]


def test_refresh_reaches_the_weights_of_pairs():
    case, whole, singly = spliced(2)
    backend = CpuBackend(case.tensor_of)
    executable = case.load(backend)
    executable.run(0)
    case.tensors = {key: 1 - tensor for key, tensor in case.tensors.items()}
    backend.refresh()
    executable.run(0)
    assert_allclose(executable.array(whole), executable.array(singly), atol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
@pytest.mark.parametrize("share", [0, 0.2, 0.9])
def test_a_product_computes_the_wanted_rows_and_no_others(precision, share):
    case, whole, _ = spliced(2)
    executable = case.load(CpuBackend(case.tensor_of, precision=precision))
    executable.run(0)
    expected, wanted = executable.array(whole).copy(), case.random.random(100) < share
    case.fill(executable)
    executable.run(0, wanted=(whole, wanted))
    assert_allclose(executable.array(whole), expected * wanted[:, None], atol=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_wanted_rows_of_a_network_rest_on_nothing_left_out(seed):
    config, request = random_case(seed)
    nnet, random = network_of(config), np.random.default_rng(seed)
    computation = compile_computation(nnet, request)
    optimize(nnet, computation, OptimizeOptions())
    plan = lower(nnet, computation)
    executable, section = make_backend(nnet).load(plan), plan.sections[0]
    inputs = {view: random.normal(size=(view.rows, view.cols)) for view in section.inputs.values()}

    def run(output, wanted):
        executable.arena.values[:] = np.nan
        for view, values in inputs.items():
            executable.array(view)[:] = values
        draw_noise(executable, section, 0)
        executable.run(0, wanted=wanted)
        return executable.array(output).copy()

    for output in section.outputs.values():
        expected = run(output, None)
        assert np.isfinite(expected).all()
        for row in random.integers(output.rows, size=5):
            got = run(output, (output, np.arange(output.rows) == row))
            assert_allclose(got[row], expected[row], atol=1e-5)
