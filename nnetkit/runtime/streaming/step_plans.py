"""The plan of each step of a stream: from the cache on disk, or else from the compiled loop."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.compiler.looped import StreamLayout
from nnetkit.nnet.model_file import StoredModel
from nnetkit.plan.plan import Plan
from nnetkit.runtime.plan_files import cache_folder, load_plan, network_digest, store_plan

if TYPE_CHECKING:
    from nnetkit.computation.program import Program
    from nnetkit.runtime.streaming.segments import Segments
    from nnetkit.runtime.streaming.state_vector import CarriedRows

MAX_BATCH = 64
_NO_PLAN = Plan([], [], {}, 0)  # the cache's record of a long step that cannot be had


class ProgramSteps:
    """The steps of a looped program as it is: one chunk of one stream at a time."""

    max_batch = 1

    def __init__(self, program: Program) -> None:
        from nnetkit.runtime.streaming.segments import Segments

        self.segments = Segments(program)

    def plan(self, segment: int, streams: int) -> Plan:
        return self.segments.step(segment)

    def long_plan(self, chunks: int) -> Plan | None:
        return None


class ModelSteps:
    """The steps of a model's loop. With a warm cache, the compiler is not even imported."""

    max_batch = MAX_BATCH

    def __init__(self, model: StoredModel, layout: StreamLayout) -> None:
        self._model, self._layout = model, layout
        self._key = network_digest(model.nnet) if cache_folder() else "", layout
        self._loop = cache(self._compiled_loop)  # by the number of streams, of which there are few

    @cached_property
    def segments(self) -> Segments:
        return self._loop(1)

    def plan(self, segment: int, streams: int) -> Plan:
        def make() -> Plan:
            single, batched = self.segments, self._loop(streams)
            return batched.step(
                segment,
                lambda number: [self._for_batch(each, batched) for each in single.states(number)],
            )

        return self._cached(("segment", segment, streams), make)

    def long_plan(self, chunks: int) -> Plan | None:
        """For so many chunks of one stream, in a loop whose body is one segment."""

        def make() -> Plan:
            from nnetkit.runtime.streaming.long_steps import long_step

            return long_step(self.segments, self._layout, chunks) or _NO_PLAN

        plan = self._cached(("chunks", chunks), make)
        return plan if plan.sections else None

    def _cached(self, key: tuple[object, ...], make: Callable[[], Plan]) -> Plan:
        plan = load_plan((self._key, key))
        if plan is None:
            plan = make()
            store_plan((self._key, key), plan)
        return plan

    def _compiled_loop(self, streams: int) -> Segments:
        from nnetkit.runtime.streaming.compiling import compile_looped
        from nnetkit.runtime.streaming.segments import Segments

        return Segments(compile_looped(self._model, self._layout, streams), streams)

    def _for_batch(self, state: CarriedRows, batched: Segments) -> CarriedRows:
        """Where one stream's rows of state lie in the loop for many, with a line for each."""
        if batched is self.segments:
            return state
        single = self.segments.computation.row_labels[state.matrix].indexes
        labels = batched.computation.row_labels[state.matrix].indexes
        # The sequence number n is in the lowest bits of an index.
        wanted = single[state.rows] + np.arange(batched.sequences)[:, None]
        return state._replace(rows=ix.positions(labels, wanted))
