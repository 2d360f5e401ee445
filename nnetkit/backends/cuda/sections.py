"""Runs the steps of one section: one by one at first, and from then on as a CUDA graph."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import cupy

from nnetkit.backends.cuda.blas import Blas, Gemm
from nnetkit.backends.cuda.products import Step
from nnetkit.base.arrays import FloatArray


class SectionRunner:
    """`steps` has a list for each primitive. All work is queued on the current stream."""

    def __init__(self, steps: Sequence[Sequence[Step]], workspace: Any) -> None:
        self.steps, self._workspace = steps, workspace
        self._has_run = False
        self._graph: Any = None

    def run(self) -> None:
        """The first run lets cuBLAS load its kernels, and spares a graph that has no second use."""
        if self._graph is None and self._has_run and any(self.steps):
            self._graph = self._captured()
        if self._graph is None:
            self._issue(self.steps, self._blas())
        else:
            self._graph.launch()
        self._has_run = True

    def profile(self, seconds: FloatArray) -> None:
        """Add each primitive's time, which includes any wait for Python to launch it."""
        blas, marks = self._blas(), [cupy.cuda.Event() for _ in range(len(self.steps) + 1)]
        marks[0].record()
        for steps, mark in zip(self.steps, marks[1:]):
            self._issue([steps], blas)
            mark.record()
        marks[-1].synchronize()
        for number, (start, end) in enumerate(pairwise(marks)):
            seconds[number] += cupy.cuda.get_elapsed_time(start, end) / 1000

    def _blas(self) -> Blas:
        return Blas.on(cupy.cuda.get_current_stream(), self._workspace)

    def _issue(self, lists: Sequence[Sequence[Step]], blas: Blas) -> None:
        for steps in lists:
            for step in steps:
                if isinstance(step, Gemm):
                    blas.multiply(step)
                else:
                    step()

    def _captured(self) -> Any:
        """The default stream cannot be captured, and a blocking one would break other threads."""
        with cupy.cuda.Stream(non_blocking=True) as stream:
            blas = self._blas()
            stream.begin_capture()
            try:
                self._issue(self.steps, blas)
            except BaseException:
                with suppress(RuntimeError):
                    stream.end_capture()
                raise
            return stream.end_capture()
