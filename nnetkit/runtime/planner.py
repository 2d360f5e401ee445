"""Takes a request down the whole road, compile, optimize and lower, unless a cache has the plan."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import cached_property

from nnetkit.base import log
from nnetkit.base.options import option, option_group
from nnetkit.computation.request import ComputationRequest
from nnetkit.nnet.network import Nnet
from nnetkit.optimize.options import OptimizeOptions
from nnetkit.plan.plan import Plan
from nnetkit.runtime.plan_cache import cache_folder, load_plan, network_digest, store_plan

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
    cache_capacity: int = option(64, "How many compiled shapes to keep in memory")


class Planner:
    def __init__(self, nnet: Nnet, options: CompileOptions) -> None:
        self.nnet, self.options = nnet, options
        self._debug = options.computation.debug or options.debug_computation

    @cached_property
    def _digest(self) -> str:
        return network_digest(self.nnet)

    def plan(self, request: ComputationRequest, edges: tuple[int, int] | None = None) -> Plan:
        """`edges` are the arguments of `with_clamped_edges`, if the input has no context."""
        options = self.options
        digest = self._digest if cache_folder() else ""
        key = (digest, options.optimization, options.use_shortcut, request.key(), edges)
        plan = None if self._debug else load_plan(key)
        if plan is None:
            start = time.perf_counter()
            plan = self._compile(request, edges)
            seconds = time.perf_counter() - start
            log.detail(1, f"Compiled {request.outputs[0].indexes.size} rows in {seconds:.3f} s")
            if seconds > _WORTH_STORING_S:
                store_plan(key, plan)
        return plan

    def _compile(self, request: ComputationRequest, edges: tuple[int, int] | None) -> Plan:
        # Imported here: with a warm cache they are never needed, and start-up counts.
        from nnetkit.base import indexes as ix
        from nnetkit.compiler.compile import compile_computation
        from nnetkit.compiler.edges import with_clamped_edges
        from nnetkit.lowering.lower import lower
        from nnetkit.optimize.pipeline import optimize

        options = self.options
        nnet = with_clamped_edges(self.nnet, *edges) if edges else self.nnet
        computation = compile_computation(nnet, request, options.use_shortcut)
        last_time = max(int(ix.t_of(spec.indexes).max()) for spec in request.outputs)
        optimize(nnet, computation, options.optimization, last_time, self._debug)
        if self._debug:
            from nnetkit.computation.listing import listing

            for line in listing(nnet, computation):
                log.info(line)
        return lower(nnet, computation)
