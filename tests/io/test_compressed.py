import numpy as np
import pytest

from nnetkit.base.errors import NnetkitError
from nnetkit.io.compressed import compress


@pytest.mark.parametrize("shape", [(5, 1), (33, 9), (300, 40), (70_000, 2)])
def test_columns_run_through_their_quartiles(shape):
    rows, cols = shape
    matrix = np.random.default_rng(0).normal(size=shape).astype("f4")
    packed = compress(matrix, 2)
    knots = packed.data[: 8 * cols].view("u2").reshape(cols, 4) * (packed.span / 65535) + packed.low
    wanted = np.sort(matrix, axis=0)[[0, rows // 4, 3 * (rows // 4), -1]].T
    np.testing.assert_allclose(knots, wanted, atol=packed.span / 65535)
    codes = packed.data[8 * cols :].reshape(cols, rows)
    decoded = [np.interp(column, [0, 64, 192, 255], at) for column, at in zip(codes, knots)]
    np.testing.assert_allclose(packed.to_dense().T, decoded, atol=1e-5)
    np.testing.assert_allclose(packed.to_dense(), matrix, atol=packed.span / 126)


@pytest.mark.parametrize(("method", "values"), [(4, [-32768, -1, 32767]), (6, [0, 17, 255])])
def test_integers_are_exact(method, values):
    assert compress([values], method).to_dense().tolist() == [values]


def test_the_automatic_method_goes_by_rows():
    assert [compress(np.ones((rows, 2))).form for rows in (8, 9)] == [b"CM2 ", b"CM "]


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf, 3e38])
def test_values_without_a_range_are_refused(value):
    with pytest.raises(NnetkitError, match="NaN, infinity"):
        compress([[-3e38, value]])
