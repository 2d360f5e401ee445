"""Runs the one computation of a program over utterances, chunk by chunk."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from nnetkit.backends.interface import Backend
from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.compiler.recurrences import outer_inputs
from nnetkit.compiler.requests import check_simple, frames_request
from nnetkit.compiler.time_use import time_use
from nnetkit.computation.commands import CommandType
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.program import Program
from nnetkit.computation.request import IoSpecification
from nnetkit.lowering.hoisting import Hoister
from nnetkit.lowering.lower import lower
from nnetkit.lowering.pairs import FEWEST_ROWS_WORTH_PAIRING, FramePairing
from nnetkit.plan.plan import Plan
from nnetkit.runtime.batching.chunking import Chunker, Chunking
from nnetkit.runtime.batching.joining import Joiner
from nnetkit.runtime.batching.pieces import Batcher, BatchShape
from nnetkit.runtime.device_engine import engine_on
from nnetkit.runtime.engine import U
from nnetkit.runtime.inference import checked
from nnetkit.runtime.planner import CompileOptions, Planner

# A chunk of this many periods of the pairs loses little if it is filled with whole periods only.
_FEWEST_PERIODS = 16


def _times(spec: IoSpecification, sequences: int, step: int, sequence_major: bool) -> range:
    """The frames of an input or output, which must be the same in each sequence."""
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


def _named_specs(program: Program) -> dict[str, IoSpecification]:
    """The program's inputs and outputs, which must be those that utterances can serve."""
    request = program.request
    specs = {spec.name: spec for spec in (*request.inputs, *request.outputs)}
    wanted = {"input", "output"}
    if program.model.nnet.find_node("ivector") is not None:
        wanted.add("ivector")
    if not wanted <= specs.keys() or any(spec.name not in wanted for spec in request.inputs):
        raise NnetkitError(
            f"the program has the inputs and outputs {', '.join(map(quoted, specs))}; "
            f"running it over utterances takes {', '.join(map(quoted, sorted(wanted)))}"
        )
    return specs


def _forward_part(computation: NnetComputation) -> NnetComputation:
    """Without what training adds: the backward pass, its memos, and the components' statistics."""
    commands = []
    for command in computation.commands:
        if command.type is CommandType.NO_OPERATION_MARKER:
            break
        if command.type is CommandType.PROPAGATE:
            command = command._replace(arg5=0, arg6=0)
        commands.append(command)
    return replace(computation, commands=commands)


class ProgramRunner:
    """Gives what nnet-compute gives with the program's chunk length and contexts.

    It puts the network in test mode, so that batch norm and dropout mix no utterances.
    """

    def __init__(self, program: Program, backend: Backend) -> None:
        self.nnet = nnet = program.model.nnet
        check_simple(nnet)
        nnet.set_test_mode(True)
        specs = _named_specs(program)
        n = ix.n_of(specs["input"].indexes)
        self._sequences = sequences = int(n.max()) + 1
        self._sequence_major = sequences > 1 and n[1] == 0
        self._step = step = program.frame_subsampling_factor
        inputs = _times(specs["input"], sequences, 1, self._sequence_major)
        self._outputs = outputs = _times(specs["output"], sequences, step, self._sequence_major)
        if "ivector" in specs and specs["ivector"].indexes.size != sequences:
            raise NnetkitError("the program does not take one i-vector for each sequence")
        if len(outputs) * step % nnet.modulus or outputs[0] % nnet.modulus:
            raise NnetkitError(
                f"the network treats frames by their time modulo {nnet.modulus}, but the program's "
                f"chunk has {len(outputs) * step} frames from time {outputs[0]}; "
                "nnet-compile makes one that fits"
            )
        self._context = outputs[0] - inputs[0], inputs[-1] - outputs[-1]
        self._use = time_use(nnet)
        self._joins_utterances = sequences == 1 and "ivector" not in specs and self._use.finite
        self._pairing = self._frame_pairing()
        forward, hoister = _forward_part(program.computation), Hoister(outer_inputs(nnet))
        self.plan = lower(nnet, forward, pairing=self._pairing, hoister=hoister)
        self._planner = Planner(nnet, CompileOptions())
        self.engine = engine_on(backend, self._plan_for, sequence_major=self._sequence_major)

    def compute(self, utterances: Iterable[U | None], threads: int = 1) -> Iterator[U]:
        return self.engine.in_order(self._batcher(), checked(self.nnet, utterances), threads)

    def _frame_pairing(self) -> FramePairing:
        """Joined utterances keep to the period of the pairs, so a short chunk may go without."""
        pairing = FramePairing(self.nnet, self._step, FEWEST_ROWS_WORTH_PAIRING)
        periods, rest = divmod(len(self._outputs) * self._step, pairing.period)
        if self._joins_utterances and rest and periods < _FEWEST_PERIODS:
            return FramePairing.without_pairs(self._step)
        return pairing

    def _batcher(self) -> Batcher:
        (left, right), count, step = self._context, len(self._outputs), self._step
        dim = self.nnet.node_dim(self.nnet.node_index("output"))
        if self._joins_utterances:
            return Joiner(self._context, step, count, dim, self._pairing.period // step, fixed=True)
        chunking = Chunking(count, step, left, right, left, right)
        paddable = self._use.right <= right
        return Chunker(chunking, self._sequences, dim, paddable, fixed=True)

    def _plan_for(self, shape: BatchShape) -> Plan:
        """The program's own plan, or one for a last chunk that is short and cannot be padded."""
        if len(shape.outputs) == len(self._outputs):
            return self.plan
        request = frames_request(self.nnet, shape.inputs, shape.outputs, shape.sequences)
        if self._sequence_major:
            for spec in (*request.inputs, *request.outputs):
                spec.indexes = spec.indexes.reshape(-1, shape.sequences).T.ravel()
        return self._planner.plan(request, self._step)
