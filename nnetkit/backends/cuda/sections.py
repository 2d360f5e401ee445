"""Runs the steps of one section: one by one at first, and from then on as a CUDA graph."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any

import cupy

from nnetkit.backends.cuda.blas import Blas, Gemm
from nnetkit.backends.cuda.device import is_device_error
from nnetkit.backends.cuda.products import DeviceCall
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray


@cache
def _warn_once(reason: str) -> None:
    log.warn(f"a CUDA graph cannot be made ({reason}), so its work runs call by call")


class SectionRunner:
    """`steps` has a list for each primitive. All work is queued on the current stream."""

    def __init__(self, steps: Sequence[Sequence[DeviceCall]], workspace: Any) -> None:
        self.steps, self._workspace = steps, workspace
        self._runs = 0
        self._graph: Any = None

    def run(self) -> None:
        """The first run lets cuBLAS load its kernels, and spares a graph that has no second use."""
        self._runs += 1
        if self._runs == 2 and any(self.steps):
            self._graph = self._graph_if_possible()
        if self._graph is None:
            with Blas.borrowed(self._workspace) as blas:
                self._issue(self.steps, blas)
        else:
            self._graph.launch()

    def profile(self, seconds: FloatArray) -> None:
        """Add each primitive's time, which includes any wait for Python to launch it."""
        marks = [cupy.cuda.Event() for _ in range(len(self.steps) + 1)]
        with Blas.borrowed(self._workspace) as blas:
            marks[0].record()
            for steps, mark in zip(self.steps, marks[1:]):
                self._issue([steps], blas)
                mark.record()
        marks[-1].synchronize()
        for number, (start, end) in enumerate(pairwise(marks)):
            seconds[number] += cupy.cuda.get_elapsed_time(start, end) / 1000

    def _issue(self, lists: Sequence[Sequence[DeviceCall]], blas: Blas) -> None:
        for steps in lists:
            for step in steps:
                if isinstance(step, Gemm):
                    blas.multiply(step)
                else:
                    step()

    def _graph_if_possible(self) -> Any:
        """A capture fails if any thread waits for the whole device. None of its work has run."""
        try:
            return self._captured()
        except RuntimeError as error:
            if not is_device_error(error):
                raise
            _warn_once(str(error))
            return None

    def _captured(self) -> Any:
        """The default stream cannot be captured, and a blocking one would break other threads."""
        with cupy.cuda.Stream(non_blocking=True) as stream, Blas.borrowed(self._workspace) as blas:
            stream.begin_capture()
            try:
                self._issue(self.steps, blas)
            except BaseException:
                with suppress(RuntimeError):
                    stream.end_capture()
                raise
            return stream.end_capture()
