import threading

import numpy as np
import pytest

from nnetkit.base.errors import UsageError
from nnetkit.base.threads import current_threads, share_out, use_threads


def test_items_run_side_by_side_and_keep_their_order():
    all_three = threading.Barrier(3, timeout=60)

    def square(number):
        all_three.wait()
        assert current_threads() is None and np.geterr()["over"] == "ignore"
        return number * number

    with use_threads(3), np.errstate(over="ignore"):
        assert share_out(square, range(6)) == [0, 1, 4, 9, 16, 25]
        assert current_threads().count == 3
    assert current_threads() is None


def test_the_error_is_that_of_the_first_item_that_fails():
    later_has_failed = threading.Event()

    def fail(number):
        if number == 0:
            later_has_failed.wait(60)
        later_has_failed.set()
        raise ValueError(f"item {number}")

    with use_threads(2), pytest.raises(ValueError, match="item 0"):
        share_out(fail, range(9))


@pytest.mark.parametrize("count", [0, -1, 5000])
def test_a_count_out_of_range_is_refused(count):
    with pytest.raises(UsageError, match="must be from 1 to"), use_threads(count):
        pass
