"""The back end in plain NumPy: slow, short, and the standard for the others."""

from __future__ import annotations

import time

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from nnetkit.backends.interface import Executable, TensorSource, Wanted
from nnetkit.backends.memory import Arena, as_matrix, new_sums, plain_part
from nnetkit.backends.reference_math import evaluate
from nnetkit.base.arrays import FloatArray
from nnetkit.plan.checker import check_plan
from nnetkit.plan.plan import Plan
from nnetkit.plan.views import Role, View


class ReferenceBackend:
    """Computes in float32 or float64, and reads the model's tensors anew in each run."""

    def __init__(self, tensor_of: TensorSource, dtype: DTypeLike = np.float32) -> None:
        self.tensor_of = tensor_of
        self.dtype = np.dtype(dtype)

    def load(self, plan: Plan, share_with: Executable | None = None) -> ReferenceExecutable:
        check_plan(plan)
        shared = isinstance(share_with, ReferenceExecutable) and share_with.arena
        return ReferenceExecutable(self, plan, shared or Arena(self.dtype))

    def refresh(self) -> None:
        """Nothing is kept between runs."""


class ReferenceExecutable:
    def __init__(self, backend: ReferenceBackend, plan: Plan, arena: Arena) -> None:
        self.arena = arena
        self.sums = new_sums(plan.buffers, backend.dtype)
        self._backend = backend
        self._plan = plan
        self._matrices: dict[int, FloatArray] = {}
        arena.reserve(plan.arena_size)

    def array(self, view: View) -> FloatArray:
        return plain_part(self._matrix(view.buffer), view)

    def run(
        self, section: int, seconds: FloatArray | None = None, wanted: Wanted | None = None
    ) -> None:
        try:
            with np.errstate(all="ignore"):
                for number, primitive in enumerate(self._plan.sections[section].primitives):
                    start = time.perf_counter()
                    evaluate(primitive, self._blocks)
                    if seconds is not None:
                        seconds[number] += time.perf_counter() - start
        finally:
            self._matrices.clear()

    def _matrix(self, number: int) -> FloatArray:
        buffer = self._plan.buffers[number]
        if buffer.role == Role.TEMPORARY:
            return self.arena.matrix(buffer, self._plan.placements[number])
        if buffer.role == Role.PARAMETER:
            tensor = self._backend.tensor_of(buffer.owner, buffer.name)
            return as_matrix(tensor, buffer, self._backend.dtype)
        return self.sums[buffer.role, buffer.owner, buffer.name]

    def _blocks(self, view: View) -> FloatArray:
        """The view's memory, as rows x blocks x columns."""
        if view.buffer not in self._matrices:
            self._matrices[view.buffer] = self._matrix(view.buffer)
        matrix = self._matrices[view.buffer]
        if view.blocks == 1 and view.step and view.rows:
            return plain_part(matrix, view)[:, None]
        down, across = matrix.strides
        return as_strided(
            matrix[view.row :, view.col :],
            (view.rows, view.blocks, view.cols),
            (view.step * down, view.hop * across, across),
        )
