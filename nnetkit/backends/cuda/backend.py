"""Runs plans on a GPU. Arrays are CuPy's, and work is queued on CuPy's current stream."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np

from nnetkit.backends.cuda import blas
from nnetkit.backends.cuda.addresses import Addresses
from nnetkit.backends.cuda.device import NoGpu, working_on
from nnetkit.backends.cuda.launches import kernel
from nnetkit.backends.cuda.memory import DeviceArena, DeviceWeights, Sums
from nnetkit.backends.cuda.pieces import copy_pieces, pool_pieces
from nnetkit.backends.cuda.sections import SectionRunner
from nnetkit.backends.cuda.steps import steps_of
from nnetkit.backends.cuda.transfers import CudaTransfers
from nnetkit.backends.interface import GPU_BATCH_FRAMES, Executable, TensorSource, Wanted
from nnetkit.backends.memory import plain_part
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.threads import use_threads
from nnetkit.plan.checker import check_plan
from nnetkit.plan.plan import Plan
from nnetkit.plan.primitives import read_views
from nnetkit.plan.views import Role, View

# Each precision, and the lowest compute capability that has it.
PRECISIONS = {"fp32": 0, "tf32": 80, "fp16": 53, "bf16": 80}


def _tried(device: int) -> int:
    """Its compute capability. What is missing shows here, while the CPU can still take over."""
    try:
        with working_on(device, "see with nvidia-smi what else uses it"):
            blas.library()
            kernel("map")
            return int(cupy.cuda.Device(device).compute_capability)
    except NnetkitError as error:
        raise NoGpu(str(error)) from None


class CudaBackend:
    """Components in `keep_float` stay in fp32. `precision` says what is in use after any fall-back.

    `remedy` is what an error advises when the device's memory runs out.
    """

    copy_pieces, pool_pieces = staticmethod(copy_pieces), staticmethod(pool_pieces)

    def __init__(
        self,
        tensor_of: TensorSource,
        device: int = 0,
        precision: str = "fp32",
        keep_float: frozenset[str] = frozenset(),
        batch_frames: int = GPU_BATCH_FRAMES,
        remedy: str = "use fewer frames or sequences at a time",
    ) -> None:
        if precision not in PRECISIONS:
            raise UsageError(
                f"a GPU has no precision {quoted(precision)}; choose from {', '.join(PRECISIONS)}"
            )
        self.device, self.batch_frames, self.remedy = device, batch_frames, remedy
        self._local = threading.local()
        capability = _tried(device)
        if capability < PRECISIONS[precision]:
            log.warn(f"this GPU has no {precision} arithmetic, so fp32 is used")
            precision = "fp32"
        self.precision, self.keep_float = precision, frozenset(keep_float)
        self.weights = DeviceWeights(tensor_of, precision)
        self._workspace_bytes = (32 if capability >= 90 else 4) << 20  # as cuBLAS's manual advises

    @contextmanager
    def working(self) -> Iterator[None]:
        """A thread has one arena, so if it changes streams, the new one waits for the old.

        No work is shared out meanwhile, since other threads have neither its device nor its stream.
        """
        with working_on(self.device, self.remedy), use_threads(1):
            stream = cupy.cuda.get_current_stream()
            last, self._local.stream = getattr(self._local, "stream", stream), stream
            if last.ptr != stream.ptr:
                stream.wait_event(last.record())
            yield

    def to_device(self, values: Any) -> Any:
        with self.working():
            return cupy.asarray(values)

    def new_transfers(self) -> CudaTransfers:
        return CudaTransfers()

    def load(self, plan: Plan, share_with: Executable | None = None) -> CudaExecutable:
        check_plan(plan)
        with self.working():
            shared = isinstance(share_with, CudaExecutable) and share_with.arena
            return CudaExecutable(self, plan, shared or DeviceArena(self._workspace_bytes))

    def refresh(self) -> None:
        self.weights.refresh()


class CudaExecutable:
    def __init__(self, backend: CudaBackend, plan: Plan, arena: DeviceArena) -> None:
        self.arena = arena
        arena.reserve(plan.arena_size)
        self._backend, self._plan = backend, plan
        summed = {n: each for n, each in enumerate(plan.buffers) if each.role >= Role.GRADIENT}
        shapes = {each[2:]: each[:2] for each in summed.values()}
        self.statistics = Sums({k: s for k, s in shapes.items() if k[0] == Role.STATISTIC})
        self.sums = {
            key: self.statistics.arrays[key]
            if key[0] == Role.STATISTIC
            else cupy.zeros(shape, np.float32)
            for key, shape in shapes.items()
        }
        self._externals = {n: self.sums[each[2:]] for n, each in summed.items()}
        primitives = (each for section in plan.sections for each in section.primitives)
        read = {view.buffer for each in primitives for view in read_views(each)}
        self._parameters = [n for n in sorted(read) if plan.buffers[n].role == Role.PARAMETER]
        self._version = -1
        self._tensor_pointers: list[int] = []
        self._arena_address = -1
        self._runners: dict[int, SectionRunner] = {}

    def array(self, view: View) -> FloatArray:
        buffer = self._plan.buffers[view.buffer]
        if buffer.role != Role.TEMPORARY:
            return plain_part(self.sums[buffer[2:]], view)
        return plain_part(self.arena.matrix(buffer, self._plan.placements[view.buffer]), view)

    def run(
        self, section: int, seconds: FloatArray | None = None, wanted: Wanted | None = None
    ) -> None:
        with self._backend.working():
            if seconds is None:
                self.runner(section).run()
            else:
                self.runner(section).profile(seconds)

    def runner(self, section: int) -> SectionRunner:
        self._bind()
        if section not in self._runners:
            primitives = self._plan.sections[section].primitives
            steps = [steps_of(each, self._addresses) for each in primitives]
            self._runners[section] = SectionRunner(steps, self.arena.workspace)
        return self._runners[section]

    def _bind(self) -> None:
        """Steps hold addresses, so they are made again when the arena or a tensor has moved."""
        backend, pointers, version = (
            self._backend,
            self._tensor_pointers,
            self._backend.weights.version,
        )
        if self._version != version:
            arrays = backend.weights.arrays([self._plan.buffers[n] for n in self._parameters])
            self._externals.update(zip(self._parameters, arrays))
            self._version, pointers = version, [array.data.ptr for array in arrays]
        if (self.arena.values.data.ptr, pointers) != (self._arena_address, self._tensor_pointers):
            self._arena_address, self._tensor_pointers = self.arena.values.data.ptr, pointers
            self._runners.clear()
            settings = backend.weights, backend.precision, backend.keep_float
            self._addresses = Addresses(self._plan, self.arena, self._externals, *settings)
