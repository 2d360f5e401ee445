import numpy as np
import pytest

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError


def test_packed_indexes_sort_by_t_then_x_then_n():
    n, t, x = np.random.default_rng(0).integers([[0], [-9], [-3]], 9, (3, 200))
    packed = np.sort(ix.pack(n, t, x))
    assert list(zip(ix.t_of(packed), ix.x_of(packed), ix.n_of(packed))) == sorted(zip(t, x, n))


def test_blank_rows_keep_their_time():
    packed = ix.pack(0, [ix.NO_TIME, 3])
    assert ix.t_of(packed).tolist() == [ix.NO_TIME, 3]
    assert ix.is_blank(packed).tolist() == [True, False]


def test_a_shift_past_the_limit_is_an_error():
    with pytest.raises(NnetkitError, match="outside the limits"):
        ix.shifted(ix.pack(0, ix.MAX_T), 1)


def test_positions_mark_what_is_absent():
    assert ix.positions(ix.pack(0, [5, 2, 9]), ix.pack(0, [9, 4, 5])).tolist() == [2, -1, 0]
