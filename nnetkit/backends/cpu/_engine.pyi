from collections.abc import Hashable

from nnetkit.backends.interface import Wanted
from nnetkit.base.arrays import FloatArray
from nnetkit.plan.plan import Plan
from nnetkit.plan.views import Buffer

def supported_builds() -> list[tuple[int, str, str, str]]: ...
def cache_size() -> int: ...

class Team:
    def __init__(self, threads: int) -> None: ...

class NativePlan:
    externals: list[tuple[int, Buffer]]
    weights: list[tuple[int, Hashable, int, int]]
    read_in_place: set[int]
    scratch_size: int
    zeros_size: int
    steps_in_strips: int
    def __init__(
        self,
        plan: Plan,
        build: int,
        narrow_build: int,
        keep_float: frozenset[str],
        cache: int,
        pair_rows: bool,
    ) -> None: ...
    def bind(self, base: int, array: FloatArray | None) -> None: ...
    def bind_workspace(self, scratch: FloatArray, zeros: FloatArray) -> None: ...
    def pack(self, base: int) -> None: ...
    def run(
        self,
        section: int,
        seconds: FloatArray | None = None,
        wanted: Wanted | None = None,
        team: Team | None = None,
    ) -> None: ...
