"""Values that come from outside the reference back end."""

import math

import numpy as np
import pytest

from nnetkit.plan import primitives as prim
from nnetkit.plan.primitives import Op
from tests.support.primitive_cases import Case

INF, NAN = math.inf, math.nan


@pytest.fixture
def case():
    return Case()


@pytest.fixture
def result(case, make_backend):
    """Runs `make(out)` with an `out` that is full of NaN."""

    def run(rows, cols, make):
        out = case.given(np.full((rows, cols), NAN))
        case.emit(make(out))
        return case.results(make_backend(case.tensor_of))[out.buffer]

    return run


def test_the_epilogue_runs_in_order(case, make_backend):
    out = case.given([[10, -100]])
    segment = prim.ProductSegment(prim.Rows(case.given([[1, 2]])), 1)
    weights = case.parameter([[9, 3, 4], [9, 5, 6]])
    bias, scale, offset = (case.parameter(row) for row in ([1, 2], [2, 3], [-70, 5]))
    bypass = prim.Rows(case.given([[0, 0], [4, 8]]), np.array([1]))
    epilogue = (2.0, True, bias, True, scale, offset, bypass, 0.5)
    case.emit(prim.Product(out, (segment,), weights, False, *epilogue))
    got = case.results(make_backend(case.tensor_of))[out.buffer]
    assert got.tolist() == [[(2 * 11 + 10 + 1) * 2 - 70 + 2, 0 + 5 + 4]]


def test_windows_make_a_convolution(case, result):
    windows = case.given([[1, 2, 3, 4], [5, 6, 7, 8]]).windows(2, 3, 1)
    segments = (prim.ProductSegment(prim.Rows(windows), 0),)
    got = result(6, 1, lambda out: prim.Product(out, segments, case.parameter([[10, 1]])))
    assert got.ravel().tolist() == [12, 23, 34, 56, 67, 78]


def test_a_product_keeps_nan_through_relu(case, result):
    segments = (prim.ProductSegment(prim.Rows(case.given([[NAN], [-1]])), 0),)
    got = result(2, 1, lambda out: prim.Product(out, segments, case.parameter([[1]]), relu=True))
    np.testing.assert_array_equal(got, [[NAN], [0]])


@pytest.mark.parametrize(
    ("op", "function", "values"),
    [
        (Op.EXP, math.exp, np.linspace(-87, 88.7, 5001)),
        (Op.LOG, math.log, np.r_[np.geomspace(2e-38, 3e38, 3001), np.linspace(0.5, 2, 3001)]),
        (Op.SIGMOID, lambda x: 1 / (1 + math.exp(-x)), np.linspace(-80, 40, 5001)),
        (Op.TANH, math.tanh, np.r_[np.linspace(-12, 12, 5001), np.geomspace(1e-30, 1, 1001)]),
    ],
)
def test_functions_are_accurate_over_their_range(case, result, op, function, values):
    values = values.astype(np.float32)
    got = result(1, len(values), lambda out: prim.Map(out, op, (case.given(values),)))
    np.testing.assert_allclose(got[0], [function(x) for x in values.tolist()], rtol=4e-7)


@pytest.mark.parametrize(
    ("op", "operands", "expected"),
    [
        (Op.EXP, [[-INF, -200, 0, 89, INF, NAN]], [0, 0, 1, INF, INF, NAN]),
        (Op.LOG, [[-1, 0, 1, INF, NAN]], [NAN, -INF, 0, INF, NAN]),
        (Op.SIGMOID, [[-INF, -200, 0, 200, INF, NAN]], [0, 0, 0.5, 1, 1, NAN]),
        (Op.TANH, [[-INF, -200, 0, 200, INF, NAN]], [-1, -1, 0, 1, 1, NAN]),
        (Op.MAX, [[NAN, 1, -INF], [1, NAN, 2]], [NAN, NAN, 2]),
        (Op.MIN, [[NAN, 1, INF], [1, NAN, 2]], [NAN, NAN, 2]),
        (Op.POW, [[0, 0, 0, 1, INF], [0, 3, -3, INF, 2]], [1, 0, INF, 1, INF]),
        (Op.WHERE, [[1, 0, NAN], [5, NAN, INF], [NAN, 6, 7]], [5, 6, 7]),
    ],
)
def test_special_values(case, result, op, operands, expected):
    views = tuple(map(case.given, operands))
    got = result(1, len(expected), lambda out: prim.Map(out, op, views))
    np.testing.assert_array_equal(got[0], expected)


@pytest.mark.parametrize("log", [False, True])
def test_softmax_takes_large_and_masked_values(case, result, log):
    source = case.given([[1000, 1000, -INF, 1000, 1000]])
    got = result(1, 5, lambda out: prim.Softmax(out, source, log))
    np.testing.assert_allclose(np.exp(got) if log else got, [[0.25, 0.25, 0, 0.25, 0.25]], 1e-6)


@pytest.mark.parametrize("axis", [0, 1])
def test_long_sums_do_not_drift(case, result, axis):
    source = case.given(np.full((1, 100_000) if axis else (100_000, 1), 0.1))
    assert result(1, 1, lambda out: prim.Reduce(out, axis, source)) == pytest.approx(1e4, 1e-6)


def test_lstm_cell(case, result):
    # The peepholes cancel the gates' inputs, so i = f = 1/2, and tanh(c) = 3/5.
    source = case.given([[-2, -4, math.log(2), 0, 2, 1, 0.5, 2]])
    got = result(1, 2, lambda out: prim.LstmCell(out, source, case.parameter([[1], [2], [3]])))
    cell = 0.5 * 0.5 * 2 + 0.5 * 0.6
    np.testing.assert_allclose(got, [[cell, 2 * math.tanh(cell) / (1 + math.exp(-3 * cell))]], 1e-6)


@pytest.mark.parametrize(
    ("kind", "limit", "expected"),
    [
        (1, 127.0, [-127, -1, 0, 2, 127]),
        (2, 255.0, [0, 0, 0, 2, 255]),
        (3, 32767.0, [-32767, -1, 0, 2, 32767]),
        (4, 65535.0, [0, 0, 0, 2, 65535]),
        (2, 0.0, [0, 0, 0, 1, 1]),
    ],
)
def test_compression_rounds_and_clamps(case, result, kind, limit, expected):
    packed = case.builder.temporary(1, prim.compressed_cols(5, kind))
    case.emit(prim.Compress(packed, case.given([-1e9, -1.4, NAN, 1.6, INF]), kind, limit))
    assert result(1, 5, lambda out: prim.Expand(out, packed, kind, limit)).tolist() == [expected]
