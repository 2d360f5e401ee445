"""Every back end against the float64 reference."""

import pytest

from tests.support import primitive_cases as cases
from tests.support.primitive_cases import Case

SMALL_CACHE = 8192  # floats; makes modest products take every path of the blocking


@pytest.mark.parametrize("make", cases.MAKERS, ids=lambda make: make.__name__)
def test_random_uses(make_backend, make):
    case = Case(1)
    for _ in range(cases.MAKERS[make]):
        make(case)
    case.assert_matches_reference(make_backend(case.tensor_of))


@pytest.mark.parametrize("cache", [None, SMALL_CACHE])
def test_products_larger_than_a_block(make_backend, cache):
    case = Case(2)
    for _ in range(2):
        cases.product(case, 1100, 70, [40, 33])
        cases.product(case, 200, 300, [24])
        cases.product(case, 14, 83, [1500, 1, 1100])
        cases.outer(case, 530, 110, 75)
        cases.outer(case, 20, 7, 1100)
    backend = make_backend(case.tensor_of)
    if cache:
        backend.cache_size = cache
    case.assert_matches_reference(backend)
