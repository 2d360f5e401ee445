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
        self._device_copies: dict[tuple[str, str], FloatArray] = {}  # at fixed addresses
        self._host_arrays: dict[str, dict[str, FloatArray]] = {}  # stale while a copy is trained
        self._depth = 0

    def tensor(self, owner: str, name: str) -> FloatArray:
        """What a back end should read."""
        if name in self._host_arrays.get(owner, ()):
            return self._device_copies[owner, name]
        self._fetch(owner)  # the tensor may be derived from its parameters
        return self._component_of(owner).tensor(name)

    def to_train(self, backend: Backend, owner: str, name: str) -> FloatArray:
        """The array for an updater to change, within `holding`."""
        values, device = self._component_of(owner).tensor(name), as_device(backend)
        if not device:
            return values
        key, host_arrays = (owner, name), self._host_arrays.setdefault(owner, {})
        if host_arrays.get(name) is not values:
            if key in self._device_copies and self._device_copies[key].shape == values.shape:
                put(self._device_copies[key], values)
            else:
                self._device_copies[key] = device.to_device(values)
            host_arrays[name] = values
        return self._device_copies[key]

    @contextmanager
    def holding(self, backend: Backend) -> Iterator[None]:
        """The components get their values back at the end of the outermost of these blocks."""
        self._depth += 1
        with working(backend):
            try:
                yield
            finally:
                self._depth -= 1
                for owner in [] if self._depth else list(self._host_arrays):
                    self._fetch(owner)
                    del self._host_arrays[owner]

    def _fetch(self, owner: str) -> None:
        """Bring a component's own arrays up to date."""
        for name, values in self._host_arrays.get(owner, {}).items():
            values[...] = to_host(self._device_copies[owner, name])
