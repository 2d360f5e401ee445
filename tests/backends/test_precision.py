"""Products in bfloat16 and int8, on every build that this CPU can run."""

import numpy as np
import pytest

from nnetkit.backends.cpu.backend import CpuBackend, available_isas
from nnetkit.backends.cpu.builds import available_builds
from nnetkit.base.errors import NnetkitError
from tests.support import primitive_cases as cases
from tests.support.primitive_cases import Case

NARROW = [build for build in available_builds() if build.precision != "fp32"]
INT8 = [build for build in NARROW if build.precision == "int8"]


def each(builds):
    return pytest.mark.parametrize("build", builds, ids=lambda build: build.name)


def backend_of(case, build, **options):
    backend = CpuBackend(case.tensor_of, build.isa, build.precision, **options)
    backend.weight_build = build
    return backend


def multiply(build, x, weights, transposed=False, **options):
    case = Case()
    out = case.given(np.zeros((len(x), np.shape(weights)[transposed])))
    case.builder.product(out, case.given(x), case.parameter(weights), transposed=transposed)
    return case.results(backend_of(case, build, **options))[out.buffer]


def relative_error(got, expected, axis=None):
    return np.max(np.linalg.norm(got - expected, axis=axis) / np.linalg.norm(expected, axis=axis))


@each(NARROW)
@pytest.mark.parametrize("cache", [None, cases.SMALL_CACHE])
def test_values_that_fit_the_format_give_exact_results(build, cache):
    case = cases.exact_in_eight_bits()
    backend = backend_of(case, build)
    backend.cache_size = cache or backend.cache_size
    case.assert_matches_reference(backend)


@each(NARROW)
def test_each_row_and_each_output_has_its_own_scale(build):
    case = Case()
    x, weights = case.normal(100, 300), case.normal(100, 300)
    scales = np.geomspace(1e-6, 1e6, 100)[:, None]
    got = multiply(build, x * scales, weights * scales) / scales / scales.T
    limit = 0.02 if build.precision == "int8" else 0.004
    assert all(1e-4 < relative_error(got, x @ weights.T, axis) < limit for axis in (0, 1))


@each(INT8)
@pytest.mark.parametrize("depth", [64, 65_536, 140_000])
def test_the_largest_codes_do_not_saturate_or_overflow(build, depth):
    x = np.ones((1, depth))
    x[0, 0] = 0
    got = multiply(build, x, np.ones((2, depth)) * [[1], [-1]])
    np.testing.assert_allclose(got, [[depth - 1, 1 - depth]], rtol=0.01)


@each(NARROW)
def test_constant_and_broken_rows(build):
    x = np.array([0, 2, 1, 1])[:, None] * np.ones((4, 100))
    x[2, 5], x[3, 99] = np.nan, np.inf
    got = multiply(build, x, np.eye(2, 100) * [[1], [0]])
    np.testing.assert_allclose(got[:2], [[0, 0], [2, 0]], rtol=1e-6)
    assert not np.isfinite(got[2:]).any()


@each(NARROW)
def test_kept_components_and_transposed_products_stay_in_float(build):
    x, weights = Case(1).normal(9, 50), Case(2).normal(50, 50)
    kept = multiply(build, x, weights, keep_float=frozenset({"layer"}))
    assert relative_error(kept, x @ weights.T) < 1e-6
    assert relative_error(multiply(build, x, weights, transposed=True), x @ weights) < 1e-6


def test_bf16_says_when_it_falls_back(capsys):
    assert CpuBackend(Case().tensor_of, available_isas()[-1], "bf16").precision == "fp32"
    assert "no bf16 instructions" in capsys.readouterr().err


def test_an_unknown_precision_is_refused():
    with pytest.raises(NnetkitError, match="'fp16'; choose from fp32, bf16, int8"):
        CpuBackend(Case().tensor_of, precision="fp16")
