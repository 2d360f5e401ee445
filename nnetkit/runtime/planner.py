"""Takes a request down the whole road, compile, optimize and lower, unless a cache has the plan."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from nnetkit.base import log
from nnetkit.base.options import option, option_group
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.request import ComputationRequest
from nnetkit.lowering.pairs import FramePairing
from nnetkit.nnet.network import Nnet
from nnetkit.plan.plan import Plan
from nnetkit.runtime.plan_cache import DEFAULT_CAPACITY
from nnetkit.runtime.plan_files import cache_folder, load_plan, network_digest, store_plan

if TYPE_CHECKING:
    from nnetkit.computation.computation import NnetComputation

_WORTH_STORING_S = 0.01


@dataclass
class DebugOptions:
    debug: bool = option(False, "Check each computation after every pass, and log its commands")


@dataclass
class CompileOptions:
    # Lowering reads splices in place, so extended matrices would only be wider.
    optimization: OptimizeOptions = option_group(
        OptimizeOptions, prefix="optimization", extend_matrices=False
    )
    computation: DebugOptions = option_group(DebugOptions, prefix="computation")
    debug_computation: bool = option(False, "The same as --computation.debug")
    use_shortcut: bool = option(True, "Work out one sequence of a batch, and repeat it")
    cache_capacity: int = option(DEFAULT_CAPACITY, "How many compiled shapes to keep in memory")


def optimized_computation(
    nnet: Nnet,
    request: ComputationRequest,
    optimization: OptimizeOptions,
    use_shortcut: bool,
    debug: bool,
) -> NnetComputation:
    """With `debug`, it is checked after every pass, and its commands are logged."""
    # Imported here: with a warm cache they are never needed, and start-up counts.
    from nnetkit.base import indexes as ix
    from nnetkit.compiler.compile import compile_computation
    from nnetkit.runtime.optimizing import optimize_for_running

    computation = compile_computation(nnet, request, use_shortcut)
    last_time = max(int(ix.t_of(spec.indexes).max()) for spec in request.outputs)
    optimize_for_running(nnet, computation, optimization, last_time, debug)
    if debug:
        from nnetkit.computation.listing import listing

        for line in listing(nnet, computation):
            log.info(line)
    return computation


class Planner:
    def __init__(self, nnet: Nnet, options: CompileOptions) -> None:
        self.nnet, self.options = nnet, options
        self._debug = options.computation.debug or options.debug_computation

    @cached_property
    def _digest(self) -> str:
        return network_digest(self.nnet)

    def plan(
        self,
        request: ComputationRequest,
        subsampling: int | None = None,
        edges: tuple[int, int] | None = None,
        chunk_frames: int = 0,
    ) -> Plan:
        """With `subsampling`, the step between output times, a frame gets the same bits from all
        such plans. `edges` are the arguments of `with_clamped_edges`, if the input has no context.
        `chunk_frames` is for the `Hoister`.
        """
        options = self.options
        digest = self._digest if cache_folder() else ""
        key = (
            digest,
            options.optimization,
            options.use_shortcut,
            request.key(),
            subsampling,
            edges,
            chunk_frames,
        )
        plan = None if self._debug else load_plan(key)
        if plan is None:
            start = time.perf_counter()
            plan = self._compile(request, subsampling, edges, chunk_frames)
            seconds = time.perf_counter() - start
            log.detail(1, f"Compiled {request.outputs[0].indexes.size} rows in {seconds:.3f} s")
            if seconds > _WORTH_STORING_S:
                store_plan(key, plan)
        return plan

    def _compile(
        self,
        request: ComputationRequest,
        subsampling: int | None,
        edges: tuple[int, int] | None,
        chunk_frames: int,
    ) -> Plan:
        from nnetkit.compiler.edges import with_clamped_edges
        from nnetkit.compiler.recurrences import outer_inputs
        from nnetkit.lowering.hoisting import Hoister
        from nnetkit.lowering.lower import lower

        options = self.options
        nnet = with_clamped_edges(self.nnet, *edges) if edges else self.nnet
        computation = optimized_computation(
            nnet, request, options.optimization, options.use_shortcut, self._debug
        )
        if not subsampling:
            return lower(nnet, computation)
        pairing = FramePairing(self.nnet, subsampling)
        hoister = Hoister(outer_inputs(nnet), chunk_frames)
        return lower(nnet, computation, pairing=pairing, hoister=hoister)
