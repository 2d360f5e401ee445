"""Steps that are large enough to be shared among threads give the bits of one thread."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nnetkit.backends.cpu.backend import CpuBackend, available_isas
from nnetkit.base.threads import use_threads
from nnetkit.plan import primitives as prim
from tests.support import primitive_cases as cases


def assert_same_with_any_threads(case, isa=None):
    alone = case.results(CpuBackend(case.tensor_of, isa))
    for threads in (2, 5):
        with use_threads(threads):
            shared = case.results(CpuBackend(case.tensor_of, isa))
        for buffer, values in alone.items():
            assert_array_equal(shared[buffer], values)
    return alone


def products(case):
    cases.product(case, 1100, 70, [40, 33])  # shared by rows
    cases.product(case, 30, 530, [100, 200])  # by columns
    cases.splice(case, 700, 100, 70, case.pick([2, 3]))
    cases.outer(case, 300, 330, 40)
    cases.outer(case, 300, 40, 330)
    cases.outer(case, 2100, 30, 45)  # in bands of rows


def spliced_outers(case, height, a_cols, b_cols, lag):
    """The weight gradient of two frames, which takes rows in pairs. Returns its view."""
    step, alpha = case.pick([1, 3]), case.alpha()
    a = case.given(case.normal(height, a_cols))
    b = case.given(case.normal((height + lag) * step, b_cols))
    out = case.given(case.normal(a_cols, 2 * b_cols))
    for frame in range(2):
        rows = b.row_range(frame * lag * step, height, step)
        case.emit(prim.Outer(out.col_range(frame * b_cols, b_cols), a, rows, alpha))
    return out


@pytest.mark.parametrize("isa", available_isas())
def test_products(isa):
    case = cases.Case(3)
    for _ in range(4):
        products(case)
    case.assert_near_reference(assert_same_with_any_threads(case, isa))


@pytest.mark.parametrize("isa", available_isas())
def test_weight_gradients_in_pairs(isa):
    case = cases.Case(5)
    for height, lag in [(300, 1), (333, 10), (384, 64)]:
        spliced_outers(case, height, 300, 50, lag)
        spliced_outers(case, height, 50, 300, lag)
    spliced_outers(case, 2200, 60, 49, 7)  # in bands too
    case.assert_near_reference(assert_same_with_any_threads(case, isa))


def test_pairs_change_the_rounding_unless_they_are_turned_off(monkeypatch):
    case = cases.Case(6)
    out = spliced_outers(case, 300, 64, 50, 4)
    paired = case.results(CpuBackend(case.tensor_of))[out.buffer]
    monkeypatch.setenv("NNETKIT_PAIR_ROWS", "off")
    plain = case.results(CpuBackend(case.tensor_of))[out.buffer]
    assert (paired != plain).mean() > 0.5
    np.testing.assert_allclose(paired, plain, atol=1e-3)


@pytest.mark.parametrize(
    ("make", "uses", "height", "width"),
    [
        (cases.elementwise, 1, 450, 170),
        (cases.reduce, 12, 450, 170),
        (cases.gather, 4, 450, 170),
        (cases.scatter, 6, 150, 530),
        (cases.sum_ranges, 2, 150, 530),
        (cases.lookup, 2, 150, 530),
        (cases.attend, 4, 450, 170),
        (cases.softmax, 2, 450, 170),
        (cases.lstm, 4, 120, 170),
        (cases.compression, 3, 450, 170),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_other_primitives(make, uses, height, width, monkeypatch):
    monkeypatch.setattr(cases, "HEIGHTS", [height])
    monkeypatch.setattr(cases, "WIDTHS", [width])
    case = cases.Case(4)
    for _ in range(uses):
        make(case)
    case.assert_near_reference(assert_same_with_any_threads(case), tolerance=1e-4)


def test_joined_steps_have_the_same_bits_with_any_threads_and_cache():
    case = cases.Case()
    x, b = case.given(case.normal(2500, 130)), case.builder
    y, row, total = (case.given(np.zeros((height, 130))) for height in (2500, 1, 1))
    b.map(y, prim.Op.EXP, x, alpha=0.5)
    b.copy(row, 3.0)
    b.map(y, prim.Op.MUL, y, row)
    b.sum(total, 0, y, x)
    found = []
    for cache, threads, joined in [(1 << 30, 1, 0), (8192, 1, 4), (1 << 16, 3, 4)]:
        backend = CpuBackend(case.tensor_of)
        backend.cache_size = cache
        executable = case.load(backend)
        assert executable.steps_in_strips == joined
        with use_threads(threads):
            executable.run(0)
        found.append(executable.array(total).tobytes())
    assert len(set(found)) == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_works_without_the_threads_of_its_parent():
    case = cases.Case()
    products(case)
    with use_threads(2):
        expected = case.results(CpuBackend(case.tensor_of))
        if (child := os.fork()) == 0:
            same = False
            try:
                found = case.results(CpuBackend(case.tensor_of))
                same = all(np.array_equal(found[each], expected[each]) for each in expected)
            finally:
                os._exit(not same)
    assert os.waitpid(child, 0)[1] == 0
