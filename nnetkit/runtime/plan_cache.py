"""The one cache from a request to a plan that is ready to run.

Compiling a request takes far longer than running it, and loading a plan costs about as much as
a run. Inference, streams, training and encoder-decoders therefore keep their plans here.
`plan_files.py` keeps them between processes.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

from nnetkit.backends.interface import Backend, Executable
from nnetkit.base.forks import ForkSafeLock
from nnetkit.plan.plan import Plan

DEFAULT_CAPACITY = 64

Compiled = TypeVar("Compiled")
Ready = TypeVar("Ready")


class LoadedPlan(NamedTuple):
    plan: Plan
    executable: Executable


class _ReadyState:
    def __init__(self) -> None:
        self.ready: dict[Hashable, Any] = {}  # the one used last comes last
        self.last_loaded: Executable | None = None  # it holds this thread's arena


class _ThreadState(_ReadyState, threading.local):
    """Each thread sees one of its own."""


class PlanCache(Generic[Ready]):
    """Keeps the `capacity` entries that were used last. Any number of threads may use it.

    An entry is made in two steps. Its compiled part, such as a Plan, is shared by all threads.
    Its ready part holds executables, which only one thread may run, so each thread has its own.
    An owner that threads use in turn, never at once, keeps one set with `per_thread=False`.
    """

    def __init__(
        self, backend: Backend, capacity: int = DEFAULT_CAPACITY, per_thread: bool = True
    ) -> None:
        self.backend = backend
        self._capacity = max(capacity, 1)
        self._compiled: dict[Hashable, Any] = {}  # the one used last comes last
        self._lock = ForkSafeLock()
        self._thread = _ThreadState() if per_thread else _ReadyState()

    def get(
        self, key: Hashable, compile: Callable[[], Compiled], prepare: Callable[[Compiled], Ready]
    ) -> Ready:
        """`prepare(compile())`, or what that gave before. `key` must cover all they depend on."""

        def make_ready() -> Ready:
            with self._lock:
                compiled = self._find_or_make(self._compiled, key, compile)
            return prepare(compiled)

        ready: Ready = self._find_or_make(self._thread.ready, key, make_ready)
        return ready

    def load(self, plan: Plan) -> LoadedPlan:
        """The usual `prepare`: loads a plan into the one arena of this cache and thread.

        A run therefore overwrites the results of the cache's other plans. The arena grows to
        fit, so an array that was taken from an executable is stale after the next load.
        """
        executable = self.backend.load(plan, self._thread.last_loaded)
        self._thread.last_loaded = executable
        return LoadedPlan(plan, executable)

    def entries(self) -> list[Ready]:
        """The calling thread's entries, with the one used last at the end."""
        return list(self._thread.ready.values())

    def _find_or_make(
        self, kept: dict[Hashable, Any], key: Hashable, make: Callable[[], Any]
    ) -> Any:
        value = kept.pop(key) if key in kept else make()
        kept[key] = value
        if len(kept) > self._capacity:
            del kept[next(iter(kept))]
        return value
