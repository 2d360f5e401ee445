"""Parameters that are trained on a GPU, and go back to their components afterwards."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from nnetkit.backends.interface import Backend, as_device, working
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import put, to_host
from nnetkit.nnet.component import Component


class Resident:
    """On the CPU it hands out the components' own arrays."""

    def __init__(self, component_of: Callable[[str], Component]) -> None:
        self._component_of = component_of
        self._copies: dict[tuple[str, str], FloatArray] = {}  # they keep their addresses
        self._held: dict[str, dict[str, FloatArray]] = {}  # the arrays that are out of date
        self._depth = 0

    def tensor(self, owner: str, name: str) -> FloatArray:
        """What a back end should read."""
        if name in self._held.get(owner, ()):
            return self._copies[owner, name]
        self._fetch(owner)  # the tensor may be derived from its parameters
        return self._component_of(owner).tensor(name)

    def to_train(self, backend: Backend, owner: str, name: str) -> FloatArray:
        """The array for an updater to change, within `holding`."""
        values, device = self._component_of(owner).tensor(name), as_device(backend)
        if not device:
            return values
        key, held = (owner, name), self._held.setdefault(owner, {})
        if held.get(name) is not values:
            if key in self._copies and self._copies[key].shape == values.shape:
                put(self._copies[key], values)
            else:
                self._copies[key] = device.to_device(values)
            held[name] = values
        return self._copies[key]

    @contextmanager
    def holding(self, backend: Backend) -> Iterator[None]:
        """The components get their values back at the end of the outermost of these blocks."""
        self._depth += 1
        with working(backend):
            try:
                yield
            finally:
                self._depth -= 1
                for owner in [] if self._depth else list(self._held):
                    self._fetch(owner)
                    del self._held[owner]

    def _fetch(self, owner: str) -> None:
        for name, values in self._held.get(owner, {}).items():
            values[...] = to_host(self._copies[owner, name])
