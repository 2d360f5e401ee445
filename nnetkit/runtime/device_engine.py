"""Runs batches on a GPU, which computes one while the host unpacks the last and packs the next."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nnetkit.backends.interface import Backend, DeviceBackend, Transfers, as_device
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import namespace, on_device
from nnetkit.plan.plan import Plan
from nnetkit.runtime.batching.pieces import BatchShape, PieceBatch
from nnetkit.runtime.engine import Engine
from nnetkit.runtime.plan_cache import DEFAULT_CAPACITY

_BATCHES_UNDER_WAY = 2


def engine_on(
    backend: Backend,
    plan_for: Callable[[BatchShape], Plan],
    capacity: int = DEFAULT_CAPACITY,
    sequence_major: bool = False,
) -> Engine:
    device = as_device(backend)
    if device:
        return DeviceEngine(plan_for, device, capacity, sequence_major)
    return Engine(plan_for, backend, capacity, sequence_major)


class _Started(NamedTuple):
    batch: PieceBatch
    transfers: Transfers | None
    output: FloatArray | None  # on the host, once the transfers are done


class DeviceEngine(Engine):
    """The utterances of one call are all on the host, or all on the device, where they stay."""

    def __init__(
        self,
        plan_for: Callable[[BatchShape], Plan],
        backend: DeviceBackend,
        capacity: int,
        sequence_major: bool,
    ) -> None:
        super().__init__(plan_for, backend, capacity, sequence_major)
        self._device = backend
        self._idle: list[Transfers] = []
        self._lock = threading.Lock()

    def _fill(self, batch: PieceBatch, matrices: dict[str, FloatArray]) -> None:
        if not on_device(matrices["input"]):
            return super()._fill(batch, matrices)
        inputs, copies = self._cleared(batch, matrices), []
        for piece in batch.pieces:
            place = piece.sequence, slice(piece.input_row, piece.input_row + piece.inputs)
            copies.append((inputs["input"][place], piece.utterance.features, piece.first_input))
            if piece.ivector is not None:
                copies.append((inputs["ivector"][place], piece.ivector[None], 0))
        self._device.copy_pieces(copies)

    def _deliver(self, batch: PieceBatch, matrix: FloatArray) -> None:
        if not on_device(matrix):
            return super()._deliver(batch, matrix)
        output, copies, sums = self._by_sequence(matrix, batch.shape.sequences), [], []
        for piece in batch.pieces:
            utterance, first = piece.utterance, piece.first_output
            rows = output[piece.sequence, piece.output_row : piece.output_row + piece.outputs]
            if not utterance.pooled:
                copies.append((utterance.output[first : first + piece.outputs], rows, 0))
                continue
            if not first:
                utterance.output = namespace(rows).empty((1, 1 + 2 * rows.shape[1]), rows.dtype)
            sums.append((utterance.output, rows, first))
        self._device.copy_pieces(copies)
        self._device.pool_pieces(sums)

    def _start(self, batch: PieceBatch) -> _Started:
        """Queue a batch's copies and its run, without waiting for them."""
        first = batch.pieces[0].utterance
        with self._device.working():
            if on_device(first.features):
                return _Started(super().run(batch), None, None)
            plan, executable = loaded = self._loaded(batch.shape)
            inputs = plan.sections[0].inputs
            with self._lock:  # other threads take from the idle ones too
                transfers = self._idle.pop() if self._idle else self._device.new_transfers()
            shapes = {name: (view.rows, view.cols) for name, view in inputs.items()}
            self._fill(batch, {name: transfers.outgoing(name, shapes[name]) for name in inputs})
            for name, view in inputs.items():
                transfers.send(name, executable.array(view))
            output = self._compute(loaded)
            if not first.pooled:
                return _Started(batch, transfers, transfers.fetch("output", output))
            self._deliver(batch, output)
            return _Started(batch, transfers, None)

    def _finish(self, started: _Started) -> PieceBatch:
        batch, transfers, output = started
        if transfers:
            with self._device.working():
                transfers.wait()
            if output is not None:
                self._deliver(batch, output)
            self._idle.append(transfers)
        return batch

    def run(self, batch: PieceBatch) -> PieceBatch:
        return self._finish(self._start(batch))

    def _run_all(
        self, batches: Iterator[PieceBatch | None], threads: int
    ) -> Iterator[PieceBatch | None]:
        running: deque[_Started] = deque()
        try:
            for batch in batches:
                if batch:
                    running.append(self._start(batch))
                while len(running) >= (_BATCHES_UNDER_WAY if batch else 1):
                    yield self._finish(running.popleft())
                if not batch:
                    yield None
        finally:
            for started in running:  # its memory must not be freed under a copy
                self._finish(started)
