"""The default back end: native kernels that run a whole section per call, without the GIL."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from nnetkit.backends.cpu._engine import NativePlan, Team, cache_size
from nnetkit.backends.cpu.builds import available_isas, choose_build, choose_isa, pairs_rows
from nnetkit.backends.interface import Executable, TensorSource, Wanted
from nnetkit.backends.memory import Arena, aligned_zeros, as_matrix, new_sums, plain_part
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.base.forks import ForkSafeLock
from nnetkit.base.mapping import release_pages
from nnetkit.base.threads import current_threads
from nnetkit.plan.plan import Plan
from nnetkit.plan.views import Buffer, Role, View

__all__ = ["CpuBackend", "CpuExecutable", "available_isas"]


class CpuBackend:
    """Packs each weight matrix once, for all plans and threads.

    `precision` applies to products with a parameter that is not transposed, unless its component
    is in `keep_float`. The attribute `precision` says what is in use after any fall-back.
    """

    def __init__(
        self,
        tensor_of: TensorSource,
        isa: str | None = None,
        precision: str = "fp32",
        keep_float: frozenset[str] = frozenset(),
    ) -> None:
        self.tensor_of = tensor_of
        self.isa = choose_isa(isa)
        self.float_build = choose_build(self.isa, "fp32")
        self.weight_build = choose_build(self.isa, precision)
        self.precision = self.weight_build.precision
        self.keep_float = frozenset(keep_float)
        self.cache_size = cache_size()
        self.pair_rows = pairs_rows()
        self.version = 0
        self._lock = ForkSafeLock()
        self._packed: dict[Hashable, FloatArray] = {}
        self._fresh: set[Hashable] = set()

    def load(self, plan: Plan, share_with: Executable | None = None) -> CpuExecutable:
        builds = self.float_build.number, self.weight_build.number
        try:
            native = NativePlan(plan, *builds, self.keep_float, self.cache_size, self.pair_rows)
        except (ValueError, OverflowError) as error:
            from nnetkit.plan.checker import check_plan

            check_plan(plan)  # slower, but it names the fault
            raise NnetkitError(f"bad plan: {error}") from None
        shared = isinstance(share_with, CpuExecutable) and share_with.arena
        return CpuExecutable(self, plan, native, shared or Arena())

    def refresh(self) -> None:
        with self._lock:
            self._fresh.clear()
            self.version += 1

    def bind_parameters(self, native: NativePlan) -> int:
        """Give a plan the model's tensors, packing what is stale. Returns their version."""
        parameters = {base: each for base, each in native.externals if each.role == Role.PARAMETER}
        with self._lock:
            self._allocate({key: size for _, key, size, _ in native.weights})
            for base, key, _, source in native.weights:
                native.bind(base, self._packed[key])
                if key not in self._fresh:
                    tensor = self.tensor_of(*parameters[source][3:])
                    native.bind(source, self._packable(tensor, parameters[source]))
                    native.pack(base)
                    native.bind(source, None)
                    self._fresh.add(key)
                    release_pages(tensor)
            for base in native.read_in_place & parameters.keys():
                tensor = self.tensor_of(*parameters[base][3:])
                native.bind(base, _aligned(tensor, parameters[base]))
            return self.version

    def _packable(self, tensor: FloatArray, buffer: Buffer) -> FloatArray:
        """A mapped file's floats lie at any address, which AVX packs in fp32 without a copy."""
        if self.precision == "fp32" and self.isa.startswith("avx"):
            return as_matrix(tensor, buffer, np.float32)
        return _aligned(tensor, buffer)

    def _allocate(self, sizes: dict[Hashable, int]) -> None:
        """One block for all that are new, which is large enough to get huge pages."""
        new = {key: size for key, size in sizes.items() if key not in self._packed}
        if new:
            block = aligned_zeros(sum(new.values()), huge=True)
            for key, size in new.items():
                self._packed[key], block = block[:size], block[size:]


def _aligned(tensor: FloatArray, buffer: Buffer) -> FloatArray:
    matrix = as_matrix(tensor, buffer, np.float32)
    return matrix if matrix.flags.aligned else matrix.copy()


def _current_team() -> Team | None:
    """The native threads of the enclosing `use_threads` block, which end with it."""
    threads = current_threads()
    if threads and not threads.team:
        threads.team = Team(threads.count)
    return threads.team if threads else None


class CpuExecutable:
    def __init__(self, backend: CpuBackend, plan: Plan, native: NativePlan, arena: Arena) -> None:
        self.arena = arena
        self.sums = new_sums([buffer for _, buffer in native.externals], np.float32)
        self._backend = backend
        self._buffers, self._placements = plan.buffers, plan.placements
        self._native = native
        self.steps_in_strips = native.steps_in_strips
        self._version = -1
        arena.reserve(plan.arena_size)
        native.bind_workspace(arena.scratch(native.scratch_size), aligned_zeros(native.zeros_size))
        for base, buffer in native.externals:
            if buffer.role != Role.PARAMETER:
                native.bind(base, as_matrix(self.sums[buffer[2:]], buffer, np.float32))

    def array(self, view: View) -> FloatArray:
        buffer = self._buffers[view.buffer]
        if buffer.role != Role.TEMPORARY:
            return plain_part(self.sums[buffer[2:]], view)
        return plain_part(self.arena.matrix(buffer, self._placements[view.buffer]), view)

    def run(
        self, section: int, seconds: FloatArray | None = None, wanted: Wanted | None = None
    ) -> None:
        if self._version != self._backend.version:
            self._version = self._backend.bind_parameters(self._native)
        self._native.bind(0, self.arena.values)
        try:
            self._native.run(section, seconds, wanted, _current_team())
        finally:
            self._native.bind(0, None)  # a shared arena may grow, and the old one must go
