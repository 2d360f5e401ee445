"""Runs batches on a back end, on one thread or several, and returns utterances in their order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from nnetkit.backends.interface import Backend, Wanted
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import located, quoted
from nnetkit.plan.plan import Plan
from nnetkit.plan.views import View
from nnetkit.runtime.backends import draw_noise
from nnetkit.runtime.batching.pieces import Batcher, BatchShape, PieceBatch, copy_clamped
from nnetkit.runtime.plan_cache import DEFAULT_CAPACITY, LoadedPlan, PlanCache
from nnetkit.runtime.utterance import UtteranceIo

if TYPE_CHECKING:
    from concurrent.futures import Future

    from numpy.typing import NDArray

U = TypeVar("U", bound=UtteranceIo)


class Profile:
    """The time that each primitive of one plan has taken, over all its runs."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.seconds = np.zeros(len(plan.sections[0].primitives))
        self.runs = 0


class Engine:
    """Threads share the plans and the weights. Each has one arena for all its shapes.

    A plan's rows go frame by frame, with all sequences in each frame. With `sequence_major`, the
    rows of one sequence stand together instead, as in Kaldi's examples.
    """

    def __init__(
        self,
        plan_for: Callable[[BatchShape], Plan],
        backend: Backend,
        capacity: int = DEFAULT_CAPACITY,
        sequence_major: bool = False,
    ) -> None:
        self.profile: Profile | None = None
        self._plan_for = plan_for
        self._sequence_major = sequence_major
        self._plans: PlanCache[LoadedPlan] = PlanCache(backend, capacity)

    def in_order(
        self, batcher: Batcher, utterances: Iterable[U | None], threads: int = 1
    ) -> Iterator[U]:
        """The utterances, each when it is done. None in the input is a pause, as below."""
        return filter(None, self.with_pauses(batcher, utterances, threads))

    def with_pauses(
        self, batcher: Batcher, utterances: Iterable[U | None], threads: int = 1
    ) -> Iterator[U | None]:
        """The same, passing on each pause once all the utterances before it are done."""
        waiting: deque[U] = deque()

        def batches() -> Iterator[PieceBatch | None]:
            for utterance in chain(utterances, [None]):
                if utterance is None:
                    yield from batcher.flush()
                    yield None
                    continue
                with located(f"utterance {quoted(utterance.key)}"):
                    ready = list(batcher.add(utterance))
                waiting.append(utterance)
                yield from ready

        for batch in self._run_all(batches(), threads):
            for piece in batch.pieces if batch else ():
                piece.utterance.missing -= piece.outputs
            while waiting and not waiting[0].missing:
                yield waiting.popleft()
            if batch is None:
                yield None

    def run(self, batch: PieceBatch) -> PieceBatch:
        """Compute the pieces, and hand each one's output to its utterance."""
        loaded = self._loaded(batch.shape)
        section, array = loaded.plan.sections[0], loaded.executable.array
        self._fill(batch, {name: array(view) for name, view in section.inputs.items()})
        wanted = self._wanted(batch, section.outputs["output"])
        self._deliver(batch, self._compute(loaded, wanted))
        return batch

    def _run_all(
        self, batches: Iterator[PieceBatch | None], threads: int
    ) -> Iterator[PieceBatch | None]:
        """None among the batches waits for all that are under way, and is passed on."""
        if threads == 1:
            for batch in batches:
                yield self.run(batch) if batch else None
            return
        from concurrent.futures import ThreadPoolExecutor

        running: deque[Future[PieceBatch]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for batch in batches:
                if batch:
                    running.append(pool.submit(self.run, batch))
                while len(running) > (2 * threads if batch else 0):
                    yield running.popleft().result()
                if batch is None:
                    yield None

    def _loaded(self, shape: BatchShape) -> LoadedPlan:
        return self._plans.get(shape, lambda: self._plan_for(shape), self._plans.load)

    def _by_sequence(self, matrix: NDArray[Any], sequences: int) -> NDArray[Any]:
        """A view of the matrix as sequences x frames x columns."""
        if self._sequence_major:
            return matrix.reshape(sequences, -1, matrix.shape[1])
        return matrix.reshape(-1, sequences, matrix.shape[1]).swapaxes(0, 1)

    def _cleared(self, batch: PieceBatch, matrices: dict[str, FloatArray]) -> dict[str, FloatArray]:
        inputs = {}
        for name, matrix in matrices.items():
            matrix[...] = 0  # stale values in rows that no piece fills could be slow
            inputs[name] = self._by_sequence(matrix, batch.shape.sequences)
        return inputs

    def _fill(self, batch: PieceBatch, matrices: dict[str, FloatArray]) -> None:
        inputs = self._cleared(batch, matrices)
        for piece in batch.pieces:
            rows = slice(piece.input_row, piece.input_row + piece.inputs)
            features = inputs["input"][piece.sequence, rows]
            copy_clamped(features, piece.utterance.features, piece.first_input)
            if piece.ivector is not None:
                inputs["ivector"][piece.sequence, rows] = piece.ivector

    def _wanted(self, batch: PieceBatch, output: View) -> Wanted | None:
        """The output rows that pieces take. A profile runs all, so that its rates are true."""
        if self.profile:
            return None
        wanted = np.zeros((output.rows, 1), bool)
        by_sequence = self._by_sequence(wanted, batch.shape.sequences)
        for piece in batch.pieces:
            by_sequence[piece.sequence, piece.output_row : piece.output_row + piece.outputs] = True
        return output, wanted[:, 0]

    def _compute(self, loaded: LoadedPlan, wanted: Wanted | None = None) -> FloatArray:
        plan, executable = loaded
        seconds = None
        if self.profile and self.profile.plan is plan:
            seconds = self.profile.seconds
            self.profile.runs += 1
        draw_noise(executable, plan.sections[0], 0)
        executable.run(0, seconds, wanted)
        return executable.array(plan.sections[0].outputs["output"])

    def _deliver(self, batch: PieceBatch, matrix: FloatArray) -> None:
        output = self._by_sequence(matrix, batch.shape.sequences)
        for piece in batch.pieces:
            rows = slice(piece.output_row, piece.output_row + piece.outputs)
            with np.errstate(all="ignore"):
                piece.utterance.receive(piece.first_output, output[piece.sequence, rows])
