"""One stream's frames and state, and the stepping of many streams as a batch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nnetkit.backends.interface import Backend
from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import namespace, to_device_of
from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.context import network_context
from nnetkit.compiler.looped import StreamLayout, stream_layout
from nnetkit.compiler.requests import check_simple
from nnetkit.compiler.time_use import time_use
from nnetkit.nnet.model_file import StoredModel
from nnetkit.nnet.network import Nnet
from nnetkit.runtime.batching.pieces import BatchShape, Piece, PieceBatch, copy_clamped
from nnetkit.runtime.engine import Engine
from nnetkit.runtime.inference import input_dims, make_engine
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.streaming.step_plans import ModelSteps, ProgramSteps
from nnetkit.runtime.streaming.stepper import StepInput, Stepper, StepResult
from nnetkit.runtime.utterance import UtteranceIo

if TYPE_CHECKING:
    from nnetkit.computation.program import Program

# Chunks that are waiting share a step. Each length costs a compilation, so there are few.
_LONG_STEPS = (16, 4)
_MAX_LONG_STEP_FRAMES = 512  # more would save no time


class StreamNetwork:
    """What all streams of one model and layout share.

    Optional lookahead runs out at an utterance's end, which a loop cannot express. `endings`
    computes the last frames of such a network from their inputs.
    """

    def __init__(
        self, nnet: Nnet, layout: StreamLayout, stepper: Stepper, share_steps: bool = True
    ) -> None:
        self.nnet, self.layout, self.stepper = nnet, layout, stepper
        self.dims = input_dims(nnet)
        self.output_dim = nnet.node_dim(nnet.node_index("output"))
        self.endings: Engine | None = None
        if layout.right > layout.required_right:
            self.endings = make_engine(nnet, stepper.backend, CompileOptions())
        longest = _MAX_LONG_STEP_FRAMES // layout.chunk if share_steps else 1
        self.long_steps = [chunks for chunks in _LONG_STEPS if chunks <= longest]

    @classmethod
    def of_model(
        cls, model: StoredModel, backend: Backend, layout: StreamLayout, share_steps: bool = True
    ) -> StreamNetwork:
        """Without `share_steps`, each chunk runs by itself even if more are waiting."""
        return cls(model.nnet, layout, Stepper(ModelSteps(model, layout), backend), share_steps)

    @classmethod
    def of_program(cls, program: Program, backend: Backend) -> StreamNetwork:
        from nnetkit.runtime.streaming.compiling import with_one_ivector

        check_simple(program.model.nnet)
        request, step = program.request, program.frame_subsampling_factor
        specs = {spec.name: spec.indexes for spec in (*request.inputs, *request.outputs)}
        names = {"input", "output"} | ({"ivector"} if input_dims(program.model.nnet)[1] else set())
        if specs.keys() != names or ix.n_of(specs["input"]).any():
            raise NnetkitError("a loop runs over utterances only with one sequence of plain inputs")
        # The request is that of the first chunk, whose input has the context on both sides.
        chunk, left = specs["output"].size * step, -int(ix.t_of(specs["input"]).min())
        right, plans = specs["input"].size - left - chunk, ProgramSteps(program)
        if plans.segments.plan(1).sections[0].inputs["input"].rows != chunk or min(left, right) < 0:
            raise NnetkitError("the loop does not take one chunk of frames at a time")
        nnet, stepper = with_one_ivector(program.model.nnet), Stepper(plans, backend)
        if time_use(nnet).right <= network_context(nnet)[1]:
            return cls(nnet, StreamLayout(chunk, step, left, right, right, 0, 0), stepper)
        layout = stream_layout(nnet, chunk, step)._replace(chunk=chunk, left=left)
        if layout.right != right:
            raise NnetkitError(
                f"the network looks {layout.right} frames ahead, but the loop waits for {right}; "
                "nnet-compile --looped makes one that fits"
            )
        return cls(nnet, layout, stepper)


class StreamState:
    """`frames` holds the input from frame `first` on. `chunks` have been computed.

    `segment` is the part of the loop that will compute the next one.
    """

    def __init__(self, network: StreamNetwork) -> None:
        self.network = network
        self.frames: FloatArray = np.empty((0, network.dims[0]), np.float32)
        self.first = self.chunks = self.segment = 0
        self.ivector: FloatArray | None = None
        self.state: FloatArray = np.empty(0, np.float32)
        self._repeats = False  # whether its last step led back to the same segment

    @property
    def total(self) -> int:
        """How many frames have been fed."""
        return self.first + len(self.frames)

    @property
    def next_input(self) -> range:
        """The frames that the next chunk takes. The first takes its context as well."""
        layout = self.network.layout
        end = (self.chunks + 1) * layout.chunk + layout.right
        return range(end - layout.chunk if self.chunks else -layout.left, end)

    def append(self, frames: FloatArray) -> None:
        """On a GPU, the outputs will be where these frames are."""
        self.frames = np.concatenate([to_device_of(frames, self.frames), frames])

    def chunks_ready(self, has_ended: bool) -> int:
        """Once it has ended, copies of the last frame stand in for the missing input."""
        layout = self.network.layout
        if has_ended and not self.network.endings:
            return -(-self.total // layout.chunk) - self.chunks
        return max((self.total - layout.right) // layout.chunk - self.chunks, 0)

    def chunks_in_next_step(self, has_ended: bool) -> int:
        """More than one only for a stream that is behind its input: a live one never compiles."""
        if self._repeats and self.chunks_ready(False) > 1:
            # The chunks after an utterance's end cost little, as nobody wants their rows.
            may_overrun = has_ended and not self.network.endings
            for chunks in self.network.long_steps:
                fits = may_overrun or chunks <= self.chunks_ready(False)
                if fits and self.network.stepper.has_long_step(chunks):
                    return chunks
        return 1

    def next_ivectors(self, chunks: int) -> FloatArray | None:
        """A row for each of the next chunks, or one for all."""
        return None if self.ivector is None else self.ivector[None]

    def next_step(self, chunks: int = 1) -> StepInput:
        times = self.next_input
        start, count = times.start - self.first, len(times) * chunks
        frames = self.frames[max(start, 0) : start + count]
        if len(frames) < count:
            frames = namespace(frames).empty((count, frames.shape[1]), np.float32)
            copy_clamped(frames, self.frames, start)
        return StepInput(frames, self.next_ivectors(chunks), self.state)

    def advance(self, result: StepResult, chunks: int = 1) -> FloatArray:
        """Count chunks as computed, drop the frames that nothing will read, and give the output."""
        output = result.output[: self.outputs_left()]
        self._repeats = result.segment == self.segment
        self.state, self.segment, self.chunks = result.state, result.segment, self.chunks + chunks
        layout, keep = self.network.layout, self.next_input.start
        if self.network.endings:
            keep = self.chunks * layout.chunk - int(layout.history)
        keep = max(min(keep, self.total - 1), self.first)  # the last frame may serve as padding
        self.frames, self.first = self.frames[keep - self.first :], keep
        return output

    def outputs_left(self) -> int:
        """How many outputs are still to come if the utterance ends here."""
        layout = self.network.layout
        return max(-(-(self.total - self.chunks * layout.chunk) // layout.subsampling), 0)

    def ending(self, engine: Engine) -> FloatArray:
        """Those outputs, computed from the frames that they can reach, without the state."""
        layout, count = self.network.layout, self.outputs_left()
        step, now = layout.subsampling, self.chunks * layout.chunk
        left = min(int(max(layout.history, layout.left)), now + layout.left)
        inputs = range(-left, (count - 1) * step + layout.required_right + 1)
        rest = UtteranceIo("", self.frames)
        rest.expect(count, self.network.output_dim)
        ivector = None if self.ivector is None else to_device_of(self.frames, self.ivector)
        piece = Piece(rest, 0, count, now - left - self.first, len(inputs), ivector)
        if count:
            engine.run(PieceBatch(BatchShape(inputs, range(0, count * step, step)), [piece]))
        return rest.output


def run_ready_steps(
    streams: Sequence[StreamState], ended: Sequence[bool]
) -> Iterator[tuple[int, FloatArray]]:
    """Run every chunk that has its input, and all the rest of the streams that have ended.

    Gives each piece of output with its stream's number.
    """
    ready: Sequence[int] = range(len(streams))
    while ready := [n for n in ready if streams[n].chunks_ready(ended[n]) > 0]:
        if len(ready) == 1:
            yield ready[0], _step_alone(streams[ready[0]], ended[ready[0]])
            continue
        # The earliest segment goes first, so that streams which have just joined catch up.
        leader = min((streams[number] for number in ready), key=lambda stream: stream.segment)
        network, segment = leader.network, leader.segment
        batch = [n for n in ready if (streams[n].network, streams[n].segment) == (network, segment)]
        batch = batch[: network.stepper.plans.max_batch]
        results = network.stepper.step(segment, [streams[n].next_step() for n in batch])
        for number, result in zip(batch, results):
            yield number, streams[number].advance(result)
    for number, stream in enumerate(streams):
        if ended[number] and stream.network.endings:
            yield number, stream.ending(stream.network.endings)


def _step_alone(stream: StreamState, has_ended: bool) -> FloatArray:
    stepper, chunks = stream.network.stepper, stream.chunks_in_next_step(has_ended)
    if chunks == 1:
        return stream.advance(stepper.step(stream.segment, [stream.next_step()])[0])
    outputs = stream.outputs_left() if chunks > stream.chunks_ready(has_ended) else None
    return stream.advance(stepper.long_step(chunks, stream.next_step(chunks), outputs), chunks)


def step_streams(streams: Sequence[StreamState], ended: Sequence[bool]) -> list[FloatArray]:
    """`run_ready_steps`, with all the output of each stream in one matrix."""
    pieces: list[list[FloatArray]] = [[] for _ in streams]
    for number, output in run_ready_steps(streams, ended):
        pieces[number].append(output)
    return [_joined(stream, own) for stream, own in zip(streams, pieces)]


def _joined(stream: StreamState, pieces: list[FloatArray]) -> FloatArray:
    if not pieces:
        return namespace(stream.frames).empty((0, stream.network.output_dim), np.float32)
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
