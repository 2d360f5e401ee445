"""One stream's frames and state, and the stepping of many streams as a batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from nnetkit.backends.interface import Backend
from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import namespace, to_device_of
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.compiler.context import network_context
from nnetkit.compiler.looped import StreamLayout, stream_layout
from nnetkit.compiler.requests import check_simple
from nnetkit.compiler.time_use import time_use
from nnetkit.computation.program import Program
from nnetkit.nnet.model_file import StoredModel
from nnetkit.nnet.network import Nnet
from nnetkit.runtime.batching.pieces import BatchShape, Piece, PieceBatch, copy_clamped
from nnetkit.runtime.engine import Engine
from nnetkit.runtime.inference import checked, input_dims, make_engine
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.streaming.compiling import compile_looped, with_one_ivector
from nnetkit.runtime.streaming.stepper import Stepper, StreamChunk
from nnetkit.runtime.utterance import UtteranceIo

_FRAMES_FED_AT_ONCE = 1024  # they still run chunk by chunk, but with less Python between


class StreamNetwork:
    """What all streams of one model and layout share.

    Optional lookahead runs out at an utterance's end, which a loop cannot express. `endings`
    computes the last frames of such a network from their inputs.
    """

    def __init__(self, layout: StreamLayout, stepper: Stepper, endings: Engine | None) -> None:
        self.layout, self.stepper, self.endings = layout, stepper, endings
        nnet = stepper.segments.nnet
        self.dims = input_dims(nnet)
        self.output_dim = nnet.node_dim(nnet.node_index("output"))

    @classmethod
    def of_model(cls, model: StoredModel, backend: Backend, layout: StreamLayout) -> StreamNetwork:
        compile_for = partial(compile_looped, model, layout)
        stepper = Stepper(compile_for(1), backend, compile_for)
        return cls(layout, stepper, _endings(model.nnet, backend, layout))

    @classmethod
    def of_program(cls, program: Program, backend: Backend) -> StreamNetwork:
        check_simple(program.model.nnet)
        request, step = program.request, program.frame_subsampling_factor
        specs = {spec.name: spec.indexes for spec in (*request.inputs, *request.outputs)}
        names = {"input", "output"} | ({"ivector"} if input_dims(program.model.nnet)[1] else set())
        if specs.keys() != names or ix.n_of(specs["input"]).any():
            raise NnetkitError("a loop runs over utterances only with one sequence of plain inputs")
        # The request is that of the first chunk, whose input has the context on both sides.
        chunk, left = specs["output"].size * step, -int(ix.t_of(specs["input"]).min())
        right, stepper = specs["input"].size - left - chunk, Stepper(program, backend)
        if (
            stepper.segments.plan(1).sections[0].inputs["input"].rows != chunk
            or min(left, right) < 0
        ):
            raise NnetkitError("the loop does not take one chunk of frames at a time")
        nnet = with_one_ivector(program.model.nnet)
        if time_use(nnet).right <= network_context(nnet)[1]:
            return cls(StreamLayout(chunk, step, left, right, right, 0, 0), stepper, None)
        layout = stream_layout(nnet, chunk, step)._replace(chunk=chunk, left=left)
        if layout.right != right:
            raise NnetkitError(
                f"the network looks {layout.right} frames ahead, but the loop waits for {right}; "
                "nnet-compile --looped makes one that fits"
            )
        return cls(layout, stepper, _endings(nnet, backend, layout))


def _endings(nnet: Nnet, backend: Backend, layout: StreamLayout) -> Engine | None:
    has_optional_lookahead = layout.right > layout.required_right
    return make_engine(nnet, backend, CompileOptions()) if has_optional_lookahead else None


class StreamState:
    """`frames` holds the input from frame `first` on. `chunks` have been computed."""

    def __init__(self, network: StreamNetwork) -> None:
        self.network = network
        self.frames: FloatArray = np.empty((0, network.dims[0]), np.float32)
        self.first = self.chunks = 0
        self.ivector: FloatArray | None = None
        self.state: FloatArray = np.empty(0, np.float32)

    @property
    def total(self) -> int:
        """How many frames have been fed."""
        return self.first + len(self.frames)

    @property
    def segment(self) -> int:
        return self.network.stepper.segments.loop.segment_for(self.chunks)

    @property
    def next_input(self) -> range:
        """The frames that the next chunk takes. The first takes its context as well."""
        layout = self.network.layout
        end = (self.chunks + 1) * layout.chunk + layout.right
        return range(end - layout.chunk if self.chunks else -layout.left, end)

    def append(self, frames: FloatArray) -> None:
        """On a GPU, the outputs will be where these frames are."""
        self.frames = np.concatenate([to_device_of(frames, self.frames), frames])

    def next_chunk(self) -> StreamChunk:
        times = self.next_input
        frames = namespace(self.frames).empty((len(times), self.frames.shape[1]), np.float32)
        copy_clamped(frames, self.frames, times.start - self.first)
        return StreamChunk(frames, self.ivector, self.state)

    def advance(self, state: FloatArray) -> None:
        """Count a chunk as computed, and drop the frames that nothing will read again."""
        self.state, self.chunks = state, self.chunks + 1
        layout, keep = self.network.layout, self.next_input.start
        if self.network.endings:
            keep = self.chunks * layout.chunk - int(layout.history)
        keep = max(min(keep, self.total - 1), self.first)  # the last frame may serve as padding
        self.frames, self.first = self.frames[keep - self.first :], keep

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


def step_streams(streams: Sequence[StreamState], ended: Sequence[bool]) -> list[FloatArray]:
    """Run every chunk that has its input, and all the rest of the streams that have ended."""
    outputs: list[list[FloatArray]] = [
        [namespace(each.frames).empty((0, each.network.output_dim), np.float32)] for each in streams
    ]

    def is_ready(number: int) -> bool:
        stream = streams[number]
        if stream.next_input.stop <= stream.total:
            return True
        # Once it has ended, copies of the last frame stand in for the missing input.
        return ended[number] and not stream.network.endings and stream.outputs_left() > 0

    while ready := list(filter(is_ready, range(len(streams)))):
        # The earliest segment goes first, so that streams which have just joined catch up.
        leader = min((streams[number] for number in ready), key=lambda stream: stream.segment)
        network, segment = leader.network, leader.segment
        batch = [n for n in ready if (streams[n].network, streams[n].segment) == (network, segment)]
        batch = batch[: network.stepper.max_batch]
        results = network.stepper.step(segment, [streams[n].next_chunk() for n in batch])
        for number, (output, state) in zip(batch, results):
            outputs[number].append(output[: streams[number].outputs_left()])
            streams[number].advance(state)
    for stream, has_ended, pieces in zip(streams, ended, outputs):
        if has_ended and stream.network.endings:
            pieces.append(stream.ending(stream.network.endings))
    return [np.concatenate(each) for each in outputs]


def stream_all(
    network: StreamNetwork, utterances: Iterable[UtteranceIo | None]
) -> Iterator[UtteranceIo]:
    for utterance in filter(None, checked(network.stepper.segments.nnet, utterances)):
        with located(f"utterance {quoted(utterance.key)}"):
            _stream_one(network, utterance)
        yield utterance


def _stream_one(network: StreamNetwork, utterance: UtteranceIo) -> None:
    """Fill in the output. As in Kaldi, a chunk takes the i-vector of its input's end."""
    stream, features = StreamState(network), utterance.features
    utterance.expect(-(-len(features) // network.layout.subsampling), network.output_dim)
    # With online i-vectors, each chunk must be fed by itself, to take its own.
    ahead = 0 if utterance.ivector_period else _FRAMES_FED_AT_ONCE
    done = 0
    while stream.total < len(features):
        end = min(stream.next_input.stop + ahead, len(features))
        stream.append(features[stream.total : end])
        stream.ivector = utterance.ivector_at(end)
        (output,) = step_streams([stream], [end == len(features)])
        utterance.receive(done, output)
        done += len(output)
