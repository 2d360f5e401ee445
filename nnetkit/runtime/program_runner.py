"""Runs the one computation of a program over utterances, chunk by chunk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from nnetkit.backends.interface import Backend
from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.compiler.requests import check_simple
from nnetkit.compiler.time_use import time_use
from nnetkit.computation.program import Program
from nnetkit.computation.request import IoSpecification
from nnetkit.lowering.lower import lower
from nnetkit.runtime.batching.chunking import Chunker, Chunking
from nnetkit.runtime.batching.joining import Joiner
from nnetkit.runtime.batching.pieces import Batcher
from nnetkit.runtime.device_engine import engine_on
from nnetkit.runtime.engine import U
from nnetkit.runtime.inference import checked


def _times(spec: IoSpecification, sequences: int, step: int, sequence_major: bool) -> range:
    times = ix.t_of(spec.indexes)
    found = range(int(times.min()), int(times.max()) + 1, step)
    is_full = len(found) * sequences == times.size  # else one stray time makes a huge grid
    expected = ix.grid(found if is_full else range(0), sequences).reshape(-1, sequences)
    if not np.array_equal(spec.indexes, (expected.T if sequence_major else expected).ravel()):
        raise NnetkitError(
            f"the rows of {quoted(spec.name)} in the program are not the same run of frames "
            "for each sequence, so it cannot be run over utterances"
        )
    return found


class ProgramRunner:
    def __init__(self, program: Program, backend: Backend) -> None:
        self.nnet = nnet = program.model.nnet
        check_simple(nnet)
        specs = {spec.name: spec for spec in (*program.request.inputs, *program.request.outputs)}
        wanted = {"input", "output"} | (
            {"ivector"} if nnet.find_node("ivector") is not None else set()
        )
        if not wanted <= specs.keys() or any(s.name not in wanted for s in program.request.inputs):
            raise NnetkitError(
                f"the program has the inputs and outputs {', '.join(map(quoted, specs))}; "
                f"running it over utterances takes {', '.join(map(quoted, sorted(wanted)))}"
            )
        n = ix.n_of(specs["input"].indexes)
        self._sequences = sequences = int(n.max()) + 1
        sequence_major = sequences > 1 and n[1] == 0
        self._step = step = program.frame_subsampling_factor
        inputs = _times(specs["input"], sequences, 1, sequence_major)
        self._outputs = outputs = _times(specs["output"], sequences, step, sequence_major)
        if "ivector" in specs and specs["ivector"].indexes.size != sequences:
            raise NnetkitError("the program does not take one i-vector for each sequence")
        self._context = outputs[0] - inputs[0], inputs[-1] - outputs[-1]
        self.plan = lower(nnet, program.computation)
        self.engine = engine_on(backend, lambda _: self.plan, sequence_major=sequence_major)

    def _batcher(self) -> Batcher:
        nnet, (left, right), count = self.nnet, self._context, len(self._outputs)
        dim = nnet.node_dim(nnet.node_index("output"))
        if self._sequences == 1 and nnet.find_node("ivector") is None and time_use(nnet).finite:
            return Joiner(self._context, self._step, count, dim, fixed=True)
        chunking = Chunking(count, self._step, left, right, left, right)
        return Chunker(chunking, self._sequences, dim, paddable=True, fixed=True)

    def compute(self, utterances: Iterable[U | None], threads: int = 1) -> Iterator[U]:
        return self.engine.in_order(self._batcher(), checked(self.nnet, utterances), threads)
