"""What several computations over the same weights share: a back end and the gradients."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnetkit.backends.interface import Executable, as_device
from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import to_host
from nnetkit.computation.request import ComputationRequest, IoSpecification
from nnetkit.nnet.component import Component
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.plan.plan import Plan
from nnetkit.plan.views import Role
from nnetkit.runtime.backends import backend_over
from nnetkit.runtime.plan_cache import PlanCache
from nnetkit.runtime.planner import CompileOptions, Planner
from nnetkit.runtime.resident import Resident

TIED = ".tied"  # the component NAME.tied uses the weights, and the gradient, of the component NAME

_IF_OUT_OF_MEMORY = "lower --batch-size or --beam, or in training train.batch-size"


class RowNetwork(NamedTuple):
    """A network without context in time, so that a request is no more than a number of rows."""

    name: str
    build: Callable[[Mapping[str, int]], Nnet]  # from the width of each input node
    has_backward: bool = False
    inputs_with_derivs: Collection[str] = ()


class Workspace:
    """One thread at a time may use it."""

    def __init__(
        self, components: Mapping[str, Component], training: bool, backend: str, precision: str
    ) -> None:
        self.training = training
        self.dtype = np.dtype(np.float64 if backend == "reference64" else np.float32)
        self.gradients: dict[tuple[str, str], FloatArray] = {}  # by component and tensor
        self.statistics: dict[str, dict[str, FloatArray]] = {}  # for each component's absorb_stats
        self._outdated: set[tuple[str, str]] = set()
        self._components = dict(components)
        self.resident = Resident(self._components.__getitem__)
        self.backend = backend_over(self._tensor, backend, precision, remedy=_IF_OUT_OF_MEMORY)
        self.version = 0  # counts the calls of `refresh`
        self._options = CompileOptions()
        self._options.optimization.memory_compression_level = 0
        self._last_compiled: dict[str, tuple[Nnet, ComputationRequest]] = {}
        self._names: Counter[str] = Counter()

    def _tensor(self, component: str, tensor: str) -> FloatArray:
        return self.resident.tensor(component.removesuffix(TIED), tensor)

    def refresh(self) -> None:
        """Read the weights again, after they have changed."""
        self.version += 1
        self.backend.refresh()

    def unique_name(self, name: str) -> str:
        """The name itself at first, and then with a number."""
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}-{self._names[name]}"

    def to_backend(self, values: NDArray[Any]) -> NDArray[Any]:
        """The values in the back end's memory, which may be a GPU's."""
        device = as_device(self.backend)
        return device.to_device(values) if device else values

    def new_cache(self) -> PlanCache[Any]:
        """Each computation needs its own, since its backward pass reads the cache's arena."""
        return PlanCache(self.backend, per_thread=False)

    def plan(self, name: str, nnet: Nnet, request: ComputationRequest) -> Plan:
        for component_name, component in zip(nnet.component_names, nnet.components):
            self._components.setdefault(component_name, component)
        self._last_compiled[name] = nnet, request
        return Planner(nnet, self._options).plan(request)

    def plan_rows(self, network: RowNetwork, rows: int, widths: Mapping[str, int]) -> Plan:
        """Each row is a sequence of one frame, so it gets a dropout mask of its own."""
        nnet, indexes = network.build(widths), ix.grid([0], rows)
        inputs = [
            IoSpecification(name, indexes, name in network.inputs_with_derivs)
            for name in nnet.names_of(NodeKind.INPUT)
        ]
        outputs = [
            IoSpecification(name, indexes, network.has_backward)
            for name in nnet.names_of(NodeKind.OUTPUT)
        ]
        request = ComputationRequest(inputs, outputs, need_model_derivative=network.has_backward)
        return self.plan(network.name, nnet, request)

    @contextmanager
    def new_gradients(self) -> Iterator[None]:
        """The gradients become those of the backward passes in this block."""
        self._outdated = set(self.gradients)  # overwriting one saves a pass that zeroes it
        yield
        for key in self._outdated:
            self.gradients[key].fill(0)

    def collect_sums(self, executable: Executable) -> None:
        """Move what an executable's runs have summed to `gradients` and `statistics`."""
        for (role, component, tensor), values in executable.sums.items():
            if role == Role.STATISTIC:
                sums = self.statistics.setdefault(component, {})
                sums[tensor] = to_host(values) + sums.get(tensor, 0)
            else:
                self._add_gradient((component.removesuffix(TIED), tensor), values)
            values.fill(0)

    def _add_gradient(self, key: tuple[str, str], values: FloatArray) -> None:
        gradient = self.gradients.get(key)
        if gradient is None:
            self.gradients[key] = values.reshape(self._tensor(*key).shape).copy()
        elif key in self._outdated:
            self._outdated.remove(key)
            gradient[...] = values.reshape(gradient.shape)
        else:
            gradient += values.reshape(gradient.shape)

    def write_programs(self, folder: str) -> list[str]:
        """Write the computation that was last compiled under each name. Returns the paths."""
        from nnetkit.compiler.compile import compile_computation
        from nnetkit.computation.program import Program, write_program
        from nnetkit.nnet.model_file import StoredModel
        from nnetkit.optimize.pipeline import optimize

        os.makedirs(folder, exist_ok=True)
        paths, options = [], self._options.optimization
        for name, (nnet, request) in self._last_compiled.items():
            computation = compile_computation(nnet, request)
            passes = optimize(nnet, computation, options)
            paths.append(os.path.join(folder, f"{name}.program"))
            program = Program(StoredModel(nnet), request, computation, 1, options, passes)
            write_program(program, paths[-1], True)
        return paths
