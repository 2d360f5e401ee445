"""Memory for outputs is lent again, but never while it is in use."""

import numpy as np

from nnetkit.runtime.outputs import RecycledOutputs


def test_memory_is_lent_again_only_after_it_is_given_back():
    lender = RecycledOutputs()
    first, second = lender.lend(300, 1000), lender.lend(200, 1000)
    assert not np.shares_memory(first, second)
    lender.give_back(first)
    lender.give_back(first)
    third, fourth = lender.lend(250, 1100), lender.lend(250, 1100)
    assert third.shape == (250, 1100) and np.shares_memory(first, third)
    assert not np.shares_memory(fourth, third) and not np.shares_memory(fourth, second)


def test_a_matrix_from_elsewhere_is_not_taken():
    lender, foreign = RecycledOutputs(), np.zeros((600, 1000), np.float32)
    lender.give_back(foreign)
    assert not np.shares_memory(lender.lend(100, 1000), foreign)


def test_a_larger_output_gets_a_block_that_holds_it():
    lender = RecycledOutputs()
    lender.give_back(lender.lend(100, 1000))
    assert lender.lend(2000, 1000).shape == (2000, 1000)
