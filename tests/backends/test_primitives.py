"""Every back end against the float64 reference."""

import pytest

from tests.support import primitive_cases as cases


@pytest.mark.parametrize("make", cases.MAKERS, ids=lambda make: make.__name__)
def test_random_uses(make_backend, make):
    case = cases.many_uses(make)
    case.assert_matches_reference(make_backend(case.tensor_of))


@pytest.mark.parametrize("cache", [None, cases.SMALL_CACHE])
def test_products_larger_than_a_block(make_backend, cache):
    case = cases.large_products()
    backend = make_backend(case.tensor_of)
    if cache:
        backend.cache_size = cache
    case.assert_matches_reference(backend)
