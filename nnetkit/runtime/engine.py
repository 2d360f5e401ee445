"""Runs jobs on a back end, on one thread or several, and returns utterances in their order."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from nnetkit.backends.interface import Backend, Executable, Wanted
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import located, quoted
from nnetkit.plan.plan import Plan, Section
from nnetkit.plan.views import View
from nnetkit.runtime.backends import draw_noise
from nnetkit.runtime.jobs import Job, Scheduler, Shape, Utterance, copy_clamped

if TYPE_CHECKING:
    from concurrent.futures import Future

    from numpy.typing import NDArray

U = TypeVar("U", bound=Utterance)


class _Loaded(NamedTuple):
    plan: Plan
    executable: Executable


class Engine:
    """Threads share the plans and the weights. Each has one arena for all its shapes.

    With `sequence_major`, the rows of one sequence stand together, as in Kaldi's examples.
    """

    def __init__(
        self,
        plan_for: Callable[[Shape], Plan],
        backend: Backend,
        capacity: int = 64,
        sequence_major: bool = False,
    ) -> None:
        self.seconds: FloatArray | None = None  # set to profile an engine of one shape
        self.runs = 0
        self._plan_for, self._backend, self._capacity = plan_for, backend, max(capacity, 1)
        self._sequence_major = sequence_major
        self._plans: dict[Shape, Plan] = {}
        self._lock = threading.Lock()
        self._local = threading.local()

    def _recent(self, kept: dict[Shape, Any], shape: Shape, make: Callable[[], Any]) -> Any:
        kept[shape] = kept.pop(shape, None) or make()
        if len(kept) > self._capacity:
            del kept[next(iter(kept))]
        return kept[shape]

    def _loaded(self, shape: Shape) -> _Loaded:
        own: dict[Shape, _Loaded] = vars(self._local).setdefault("loaded", {})

        def load() -> _Loaded:
            with self._lock:
                plan = self._recent(self._plans, shape, lambda: self._plan_for(shape))
            other = next(iter(own.values())).executable if own else None
            return _Loaded(plan, self._backend.load(plan, other))

        loaded: _Loaded = self._recent(own, shape, load)
        return loaded

    def _by_sequence(self, matrix: NDArray[Any], sequences: int) -> NDArray[Any]:
        if self._sequence_major:
            return matrix.reshape(sequences, -1, matrix.shape[1])
        return matrix.reshape(-1, sequences, matrix.shape[1]).swapaxes(0, 1)

    def _cleared(self, job: Job, matrices: dict[str, FloatArray]) -> dict[str, FloatArray]:
        inputs = {}
        for name, matrix in matrices.items():
            matrix[...] = 0  # stale values in rows that no piece fills could be slow
            inputs[name] = self._by_sequence(matrix, job.shape.sequences)
        return inputs

    def _fill(self, job: Job, matrices: dict[str, FloatArray]) -> None:
        inputs = self._cleared(job, matrices)
        for piece in job.pieces:
            rows = slice(piece.input_row, piece.input_row + piece.inputs)
            features = inputs["input"][piece.sequence, rows]
            copy_clamped(features, piece.utterance.features, piece.first_input)
            if piece.ivector is not None:
                inputs["ivector"][piece.sequence, rows] = piece.ivector

    def _wanted(self, job: Job, output: View) -> Wanted | None:
        """None if that is every row. A profile runs them all, so that its rates are true."""
        if self.seconds is not None or sum(piece.outputs for piece in job.pieces) == output.rows:
            return None
        wanted = np.zeros((output.rows, 1), bool)
        by_sequence = self._by_sequence(wanted, job.shape.sequences)
        for piece in job.pieces:
            by_sequence[piece.sequence, piece.output_row : piece.output_row + piece.outputs] = True
        return output, wanted[:, 0]

    def _compute(
        self, executable: Executable, section: Section, wanted: Wanted | None = None
    ) -> FloatArray:
        draw_noise(executable, section, 0)
        executable.run(0, self.seconds, wanted)
        self.runs += 1
        return executable.array(section.outputs["output"])

    def _deliver(self, job: Job, matrix: FloatArray) -> None:
        output = self._by_sequence(matrix, job.shape.sequences)
        for piece in job.pieces:
            rows = slice(piece.output_row, piece.output_row + piece.outputs)
            with np.errstate(all="ignore"):
                piece.utterance.receive(piece.first_output, output[piece.sequence, rows])

    def run(self, job: Job) -> Job:
        plan, executable = self._loaded(job.shape)
        section = plan.sections[0]
        self._fill(job, {name: executable.array(view) for name, view in section.inputs.items()})
        wanted = self._wanted(job, section.outputs["output"])
        self._deliver(job, self._compute(executable, section, wanted))
        return job

    def _run_all(self, jobs: Iterator[Job | None], threads: int) -> Iterator[Job | None]:
        """None among the jobs waits for all that are under way, and is passed on."""
        if threads == 1:
            yield from (job and self.run(job) for job in jobs)
            return
        from concurrent.futures import ThreadPoolExecutor

        running: deque[Future[Job]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for job in jobs:
                if job:
                    running.append(pool.submit(self.run, job))
                while len(running) > (2 * threads if job else 0):
                    yield running.popleft().result()
                if not job:
                    yield None

    def with_pauses(
        self, scheduler: Scheduler, utterances: Iterable[U | None], threads: int = 1
    ) -> Iterator[U | None]:
        """The utterances, each when it is done. None is a pause: nothing is held back over it."""
        waiting: deque[U] = deque()

        def jobs() -> Iterator[Job | None]:
            for utterance in chain(utterances, [None]):
                if utterance is None:
                    yield from (*scheduler.flush(), None)
                    continue
                with located(f"utterance {quoted(utterance.key)}"):
                    ready = list(scheduler.add(utterance))
                waiting.append(utterance)
                yield from ready

        for job in self._run_all(jobs(), threads):
            for piece in job.pieces if job else ():
                piece.utterance.missing -= piece.outputs
            while waiting and not waiting[0].missing:
                yield waiting.popleft()
            if not job:
                yield None

    def in_order(
        self, scheduler: Scheduler, utterances: Iterable[U | None], threads: int = 1
    ) -> Iterator[U]:
        return filter(None, self.with_pauses(scheduler, utterances, threads))
