"""What the stages of a session share: the back end, the weights and the gradients."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import numpy as np

from nnetkit.backends.interface import Backend, Executable, as_device
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import namespace, to_host
from nnetkit.base.errors import quoted
from nnetkit.computation.request import ComputationRequest
from nnetkit.nnet.component import Component
from nnetkit.nnet.network import Nnet
from nnetkit.plan.plan import Plan
from nnetkit.plan.views import Role
from nnetkit.runtime.backends import backend_over
from nnetkit.runtime.planner import CompileOptions, Planner
from nnetkit.runtime.resident import Resident
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.layers import Network

TIED = ".tied"  # ends the name of a component that borrows the weights of the one before the dot

_FEWER = "lower --batch-size or --beam, or in training train.batch-size"


def rounded_up(count: int, sizes_per_doubling: int) -> int:
    """Few sizes, so that few shapes are compiled."""
    unit = max(1, (1 << max(count, 1).bit_length()) // (2 * sizes_per_doubling))
    return max(1, -(-count // unit)) * unit


class Engine:
    def __init__(
        self, networks: Iterable[Network], training: bool, backend: str, precision: str
    ) -> None:
        self.training = training
        self.dtype = np.dtype(np.float64 if backend == "reference64" else np.float32)
        self.resident = Resident(lambda owner: self._components[owner])
        self.backend: Backend = backend_over(self._tensor, backend, precision, remedy=_FEWER)
        self.gradients: dict[tuple[str, str], FloatArray] = {}
        self.options = CompileOptions()
        self.options.optimization.memory_compression_level = 0
        self.compiled: dict[str, tuple[Nnet, ComputationRequest]] = {}  # the last of each stage
        self.serial_numbers = itertools.count()  # to keep names apart
        self._statistics: dict[str, dict[str, FloatArray]] = {}
        self._networks = list(networks)
        self.versions = [network.version for network in self._networks]
        self._components: dict[str, Component] = {}
        for network in self._networks:
            for name, component in network.components.items():
                if self._components.setdefault(name, component) is not component:
                    raise SequenceError(f"two networks have a layer named {quoted(name)}")

    def _tensor(self, owner: str, name: str) -> FloatArray:
        return self.resident.tensor(owner.removesuffix(TIED), name)

    def placed(self, values: FloatArray) -> FloatArray:
        """In the back end's memory, for what a loop reads step by step."""
        device = as_device(self.backend)
        return device.to_device(values) if device else values

    def refresh(self) -> None:
        versions = [network.version for network in self._networks]
        if versions != self.versions:
            self.versions = versions
            self.backend.refresh()

    def plan(self, stage: str, nnet: Nnet, request: ComputationRequest) -> Plan:
        for name, component in zip(nnet.component_names, nnet.components):
            self._components.setdefault(name, component)
        self.compiled[stage] = nnet, request
        return Planner(nnet, self.options).plan(request)

    def collect(self, executable: Executable) -> None:
        """Move what runs have summed to the gradients and the statistics."""
        for (role, owner, name), values in executable.sums.items():
            if role == Role.STATISTIC:
                sums = self._statistics.setdefault(owner, {})
                sums[name] = to_host(values) + sums.get(name, 0)
            else:
                key = owner.removesuffix(TIED), name
                if key not in self.gradients:
                    shape = self._tensor(*key).shape
                    self.gradients[key] = namespace(values).zeros(shape, self.dtype)
                self.gradients[key] += values.reshape(self.gradients[key].shape)
            values.fill(0)

    def absorb_stats(self) -> None:
        for owner, sums in self._statistics.items():
            self._components[owner].absorb_stats(sums)
        self._statistics = {}
