from concurrent.futures import ThreadPoolExecutor

import pytest

from nnetkit.compiler.requests import chunk_request
from nnetkit.runtime.backends import make_backend
from nnetkit.runtime.plan_cache import PlanCache
from nnetkit.runtime.planner import CompileOptions, Planner
from tests.support.networks import small_model


class Counted:
    """A cache of plans by number of frames, which lists what it has compiled."""

    def __init__(self, capacity):
        self.nnet = small_model("tdnnf").nnet
        self.cache = PlanCache(make_backend(self.nnet), capacity)
        self.compiled = []

    def get(self, frames):
        def compile():
            self.compiled.append(frames)
            return Planner(self.nnet, CompileOptions()).plan(chunk_request(self.nnet, frames, 1))

        return self.cache.get(frames, compile, self.cache.load)


def test_the_entry_used_longest_ago_makes_room():
    counted = Counted(capacity=2)
    first = counted.get(3)
    for frames in (4, 3, 5):
        counted.get(frames)
    assert counted.get(3) is first
    assert counted.compiled == [3, 4, 5]
    assert counted.cache.entries() == [counted.get(5), first]


def test_threads_share_plans_and_each_has_one_arena():
    counted = Counted(capacity=4)
    mine, larger = counted.get(3), counted.get(30)
    with ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(counted.get, 3).result()
    assert counted.compiled == [3, 30]
    assert theirs.plan is mine.plan
    assert larger.executable.arena is mine.executable.arena
    assert theirs.executable.arena is not mine.executable.arena


def test_a_failed_compilation_leaves_no_entry():
    counted = Counted(capacity=2)
    with pytest.raises(ZeroDivisionError):
        counted.cache.get(3, lambda: 1 / 0, counted.cache.load)
    assert counted.get(3).plan.sections
    assert counted.compiled == [3]
