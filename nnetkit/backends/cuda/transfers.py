"""Copies between the host and the device that overlap with the work of another batch."""

from __future__ import annotations

import math
from typing import Any

import cupy
import cupyx
import numpy as np

from nnetkit.base.arrays import FloatArray


class _Mirror:
    """Pinned memory and as much on the device, which is contiguous where the arena is not."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._host = cupyx.empty_pinned(size, np.float32)
        self._device = cupy.empty(size, np.float32)
        # The pool may hand out memory that queued work still uses, and copies overlap with that.
        cupy.cuda.get_current_stream().synchronize()

    def shaped(self, shape: tuple[int, ...]) -> tuple[FloatArray, Any]:
        size = math.prod(shape)
        return self._host[:size].reshape(shape), self._device[:size].reshape(shape)


class CudaTransfers:
    """Serves one batch at a time: fill and send its inputs, fetch its outputs, and wait."""

    def __init__(self) -> None:
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._mirrors: dict[str, _Mirror] = {}
        self._sent_and_taken: Any = None

    def _pair(self, name: str, shape: tuple[int, ...]) -> tuple[FloatArray, Any]:
        if name not in self._mirrors or self._mirrors[name].size < math.prod(shape):
            self._mirrors[name] = _Mirror(max(math.prod(shape), 1))
        return self._mirrors[name].shaped(shape)

    def outgoing(self, name: str, shape: tuple[int, ...]) -> FloatArray:
        return self._pair(name, shape)[0]

    def send(self, name: str, target: Any) -> None:
        host, device = self._pair(name, target.shape)
        work = cupy.cuda.get_current_stream()
        device.set(host, self._stream)
        work.wait_event(self._stream.record())
        target[...] = device
        self._sent_and_taken = work.record()

    def fetch(self, name: str, source: Any) -> FloatArray:
        host, device = self._pair(name, source.shape)
        device[...] = source
        self._stream.wait_event(cupy.cuda.get_current_stream().record())
        device.get(self._stream, out=host, blocking=False)
        return host

    def wait(self) -> None:
        if self._sent_and_taken is not None:
            self._sent_and_taken.synchronize()
        self._stream.synchronize()
