"""Compiles the shapes of minibatches, and runs their forward passes in one shared arena."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nnetkit.backends.interface import Executable
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.options import option, option_group
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.request import ComputationRequest, IoSpecification
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.plan.views import Role
from nnetkit.runtime.backends import GpuOptions, backend_over, draw_noise, feed
from nnetkit.runtime.plan_cache import DEFAULT_CAPACITY, PlanCache
from nnetkit.runtime.plan_files import cache_folder, load_plan, network_digest, store_plan
from nnetkit.runtime.planner import DebugOptions, optimized_computation
from nnetkit.runtime.resident import Resident
from nnetkit.train.egs.example import Example, NnetIo
from nnetkit.train.egs.values import dense, some_rows
from nnetkit.train.members import Key, member_of, members
from nnetkit.train.objectives.objective import Objective, Score, check_dim
from nnetkit.train.training_plan import REPAIR, TrainingPlan, lower_for_training
from nnetkit.train.updates.natural_gradient import NotFinite

Statistics = dict[Key, dict[str, FloatArray]]  # by member, and then by name

_SMALLER_MINIBATCHES = (
    "lower --minibatch-size where the examples are merged, or a recipe's train.minibatch-frames"
)


@dataclass
class CompilerOptions:
    use_shortcut: bool = option(True, "Work out one sequence of a batch, and repeat it")
    cache_capacity: int = option(DEFAULT_CAPACITY, "How many compiled shapes to keep in memory")


@dataclass
class RunOptions(GpuOptions):
    precision: str = option(
        "fp32", "The number format of matrix products; tf32 is for a GPU", choices=("fp32", "tf32")
    )
    optimization: OptimizeOptions = option_group(OptimizeOptions, prefix="optimization")
    compiler: CompilerOptions = option_group(CompilerOptions, prefix="compiler")
    computation: DebugOptions = option_group(DebugOptions, prefix="computation")


class Loaded(NamedTuple):
    request: ComputationRequest
    computation: NnetComputation | None  # None where the plan may come from the disk
    plan: TrainingPlan
    executable: Executable


def in_row_order(minibatch: Example) -> Example:
    """With the rows in the order that the network computes in, which saves copying its outputs."""

    def ordered(part: NnetIo) -> NnetIo:
        if (np.diff(part.indexes) > 0).all():
            return part
        order = part.indexes.argsort(kind="stable")
        return NnetIo(part.name, part.indexes[order], some_rows(part.values, order))

    return minibatch._replace(ios=tuple(map(ordered, minibatch.ios)))


class Runner:
    """`ready_made` may be given computations by request key, which are used instead of new ones.

    With `stores_plans`, the plans of forward passes are kept on disk, where the process that
    scores the next iteration's model finds them.
    """

    def __init__(
        self,
        nnet: Nnet,
        options: RunOptions,
        natural: bool = False,
        repairs: Mapping[Key, FloatArray] | None = None,
        stores_plans: bool = False,
    ) -> None:
        self.nnet, self.options = nnet, options
        self.ready_made: dict[Hashable, NnetComputation] = {}
        self._natural, self._repairs = natural, repairs or {}
        self._stores_plans = stores_plans and cache_folder() and not options.computation.debug
        self._members = members(nnet)
        self.resident = Resident(dict(zip(nnet.component_names, nnet.components)).__getitem__)
        name, precision = options.backend_name(), options.usable(options.precision)
        self.backend = backend_over(self._tensor, name, precision, remedy=_SMALLER_MINIBATCHES)
        self.plans: PlanCache[Loaded] = PlanCache(self.backend, options.compiler.cache_capacity)

    def _tensor(self, owner: str, name: str) -> FloatArray:
        if name.endswith(REPAIR):
            return self._repairs[owner, name.removesuffix(REPAIR)]
        return self.resident.tensor(owner, name)

    def _modes(self) -> Hashable:
        """What plans depend on, of all that may change in a component between minibatches.

        Random dropout draws its masks as the plan runs, so one plan serves every proportion.
        """
        return tuple(
            (
                each.is_trained,
                getattr(each, "test_mode", None),
                getattr(each, "is_random", False) or (getattr(each, "dropout_proportion", 0),),
            )
            for each in self._members.values()
        )

    def load(
        self, minibatch: Example, objective: Objective, backward: bool, store_stats: bool
    ) -> Loaded:
        request = self._request(minibatch, objective, backward, store_stats)
        key = request.key()

        def compile() -> tuple[NnetComputation | None, TrainingPlan]:
            if self._stores_plans and not backward:
                return None, self._forward_plan(request)
            computation = self.ready_made.get(key) or self._compile(request)
            return computation, self._lower(computation)

        def prepare(compiled: tuple[NnetComputation | None, TrainingPlan]) -> Loaded:
            computation, plan = compiled
            return Loaded(request, computation, plan, self.plans.load(plan.plan).executable)

        return self.plans.get((key, self._modes()), compile, prepare)

    def _request(
        self, minibatch: Example, objective: Objective, backward: bool, store_stats: bool
    ) -> ComputationRequest:
        nnet, outputs, inputs = self.nnet, objective.outputs(minibatch), []
        for name, indexes, values in minibatch.ios:
            if minibatch.supervisions and name.startswith("__"):  # for the objective, not the net
                continue
            check_dim(nnet, name, values.shape[1])
            if name not in outputs:
                inputs.append(IoSpecification(name, indexes))
        wanted = [IoSpecification(name, rows, backward) for name, rows in outputs.items()]
        for specs, kind in ((inputs, NodeKind.INPUT), (wanted, NodeKind.OUTPUT)):
            if not specs:
                raise NnetkitError(f"the example has nothing for any {kind.value} of the network")
            for spec in specs:
                if nnet.nodes[nnet.node_index(spec.name)].kind is not kind:
                    raise NnetkitError(f"{quoted(spec.name)} is no {kind.value} of the network")
        return ComputationRequest(inputs, wanted, backward, store_stats)

    def _compile(self, request: ComputationRequest) -> NnetComputation:
        options = self.options
        shortcut, debug = options.compiler.use_shortcut, options.computation.debug
        return optimized_computation(self.nnet, request, options.optimization, shortcut, debug)

    def _lower(self, computation: NnetComputation) -> TrainingPlan:
        return lower_for_training(self.nnet, computation, self._natural, frozenset(self._repairs))

    def _forward_plan(self, request: ComputationRequest) -> TrainingPlan:
        """From the disk, or else compiled and stored there."""
        asked = "scoring", self.options.optimization, self.options.compiler, request.key()
        plan = load_plan((network_digest(self.nnet), asked))
        if plan is None:
            plan = self._lower(self._compile(request)).plan
            # A component that has warned has another digest, so the next process will warn too.
            store_plan((network_digest(self.nnet), asked), plan)
        return TrainingPlan(plan, layer_gradients=[], derivs={})

    def forward(
        self, loaded: Loaded, minibatch: Example, objective: Objective, seed: int
    ) -> tuple[dict[str, Score], Statistics]:
        """Score a minibatch, leaving the derivatives for the backward pass if there is one."""
        executable, section = loaded.executable, loaded.plan.plan.sections[0]
        inputs = {io.name: dense(io.values) for io in minibatch.ios if io.name in section.inputs}
        for name, values in inputs.items():
            if not np.isfinite(values).all():
                raise NotFinite(f"its input {quoted(name)}")
        feed(executable, section, inputs)
        draw_noise(executable, section, seed)
        executable.run(0)
        statistics = take_statistics(executable)
        outputs = {name: executable.array(view) for name, view in section.outputs.items()}
        derivs = {name: executable.array(view) for name, view in loaded.plan.derivs.items()}
        scores = objective.evaluate(minibatch, outputs, derivs, np.random.default_rng(seed))
        for name, score in scores.items():
            if not np.isfinite([score.total, score.weight, score.penalty]).all():
                raise NotFinite(f"the objective of {quoted(name)}")
        return scores, statistics

    def absorb(self, statistics: Statistics) -> None:
        for key, sums in statistics.items():
            self._members[key].absorb_stats(sums)


def _taken_sums(executable: Executable) -> dict[Any, FloatArray]:
    if hasattr(executable, "statistics"):  # a GPU keeps them in one block
        return dict(executable.statistics.take())
    taken = {key: sums.copy() for key, sums in executable.sums.items() if key[0] == Role.STATISTIC}
    for key in taken:
        executable.sums[key][...] = 0
    return taken


def take_statistics(executable: Executable) -> Statistics:
    """What the runs since the last call have summed."""
    found: Statistics = {}
    for (_, owner, name), sums in _taken_sums(executable).items():
        if not np.isfinite(sums).all():
            raise NotFinite(f"the statistics of {quoted(owner)}")
        member, own_name = member_of(owner, name)
        found.setdefault(member, {})[own_name] = sums
    return found
