"""Runs one computation on whole matrices: forward, and then backward if it has derivatives."""

from __future__ import annotations

from collections.abc import Mapping

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import to_host
from nnetkit.base.errors import NnetkitError
from nnetkit.computation.computation import NnetComputation
from nnetkit.lowering.lower import lower
from nnetkit.nnet.network import Nnet
from nnetkit.plan.views import Role
from nnetkit.runtime.backends import draw_noise, feed, make_backend


class Computer:
    def __init__(
        self, nnet: Nnet, computation: NnetComputation, backend: str = "cpu", fuse: bool = True
    ) -> None:
        self.nnet = nnet
        self.plan = lower(nnet, computation, fuse)
        self.backend = make_backend(nnet, backend)
        self.executable = self.backend.load(self.plan)
        self._seed = 0

    def forward(self, inputs: Mapping[str, FloatArray], seed: int = 0) -> dict[str, FloatArray]:
        self._seed = seed
        return self._run(0, inputs)

    def backward(self, derivs: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
        """Add to `gradients`, and return the derivatives at the inputs that asked for them."""
        if len(self.plan.sections) < 2:
            raise NnetkitError("the computation has no backward part")
        return self._run(1, derivs)

    def _run(self, number: int, inputs: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
        section, executable = self.plan.sections[number], self.executable
        feed(executable, section, inputs)
        draw_noise(executable, section, self._seed)
        executable.run(number)
        outputs = section.outputs.items()
        return {name: to_host(executable.array(view)).copy() for name, view in outputs}

    @property
    def gradients(self) -> dict[tuple[str, str], FloatArray]:
        """By component and tensor, in the tensor's shape: the sum over all runs so far."""
        return {
            (owner, name): to_host(values).reshape(self.nnet.tensor(owner, name).shape)
            for (role, owner, name), values in self.executable.sums.items()
            if role == Role.GRADIENT
        }

    def absorb_stats(self) -> None:
        """Move the statistics that the runs have summed into the components."""
        by_owner: dict[str, dict[str, FloatArray]] = {}
        for (role, owner, name), values in self.executable.sums.items():
            if role == Role.STATISTIC:
                by_owner.setdefault(owner, {})[name] = to_host(values).copy()
                values[...] = 0
        for name, component in zip(self.nnet.component_names, self.nnet.components):
            if name in by_owner:
                component.absorb_stats(by_owner[name])
