"""Computes a network's output for utterances of any length, as nnet3-compute defines it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from nnetkit.backends.interface import Backend, as_device
from nnetkit.base import indexes as ix
from nnetkit.base.devices import to_host
from nnetkit.base.errors import NnetkitError, UsageError, located, quoted
from nnetkit.base.options import option
from nnetkit.compiler.context import MAX_CONTEXT, network_context
from nnetkit.compiler.recurrences import outer_inputs
from nnetkit.compiler.requests import check_simple, frames_request
from nnetkit.compiler.time_use import finite_nodes, time_use, with_ivector_period
from nnetkit.lowering.pairs import FramePairing
from nnetkit.nnet.network import Nnet
from nnetkit.plan.plan import Plan
from nnetkit.runtime.batching.joining import Joiner
from nnetkit.runtime.batching.pieces import Batcher, BatchShape
from nnetkit.runtime.batching.short_utterances import ShortBatcher
from nnetkit.runtime.device_engine import engine_on
from nnetkit.runtime.engine import Engine, U
from nnetkit.runtime.planner import CompileOptions, Planner
from nnetkit.runtime.utterance import UtteranceIo

if TYPE_CHECKING:
    from nnetkit.runtime.batching.chunking import Chunking

# Input frames in one batch: enough to make context a small loss, and few enough to stay in cache.
FRAMES_PER_BATCH = 1536
# A recurrence runs one frame at a time, so only the number of sequences makes its products tall.
_RECURRENT_SEQUENCES = 64
_GPU_RECURRENT_SEQUENCES = 1024
_MAX_RECURRENT_FRAMES = 16384

_CHUNK_OPTION_RANGES = {
    "frame_subsampling_factor": (1, MAX_CONTEXT),
    "frames_per_chunk": (1, 2**31),
    "extra_left_context": (0, MAX_CONTEXT),
    "extra_right_context": (0, MAX_CONTEXT),
    "extra_left_context_initial": (-1, MAX_CONTEXT),
    "extra_right_context_final": (-1, MAX_CONTEXT),
}


@dataclass
class ChunkOptions:
    frame_subsampling_factor: int = option(1, "Frames for each output; 3 for chain models")
    frames_per_chunk: int = option(50, "Chunk length, for networks whose output depends on it")
    extra_left_context: int = option(0, "Frames before each chunk, for a recurrence to warm up")
    extra_right_context: int = option(0, "Frames after each chunk, for a backward recurrence")
    extra_left_context_initial: int = option(-1, "If not -1, the extra context of a first chunk")
    extra_right_context_final: int = option(-1, "If not -1, the extra context of a last chunk")

    def check(self) -> None:
        for name, (lowest, highest) in _CHUNK_OPTION_RANGES.items():
            value = getattr(self, name)
            if not lowest <= value <= highest:
                flag = name.replace("_", "-")
                raise UsageError(f"bad value in '--{flag}={value}': expected {lowest} to {highest}")


def check_input(nnet_dims: tuple[int, int], utterance: UtteranceIo) -> None:
    """`nnet_dims` are those of the input and the i-vector, which is 0 if there is none."""
    (input_dim, ivector_dim), ivectors = nnet_dims, utterance.ivectors
    if utterance.features.shape[1] != input_dim:
        raise NnetkitError(
            f"the features have dimension {utterance.features.shape[1]}, but the network "
            f"takes {input_dim}; were they made with the model's own feature options?"
        )
    if ivectors is None and ivector_dim:
        raise NnetkitError(
            f"the network takes i-vectors of dimension {ivector_dim}, but none are given; "
            "the tools take --ivectors or --online-ivectors"
        )
    if ivectors is not None and (ivectors.shape[1] != ivector_dim or not ivectors.size):
        raise NnetkitError(
            f"the i-vectors have dimension {ivectors.shape[1]}, "
            f"but the network takes {ivector_dim or 'none'}"
        )
    if utterance.known_finite:
        return
    for what, values in (("features", utterance.features), ("i-vectors", ivectors)):
        if values is not None and not np.isfinite(values).all():
            values = to_host(values)
            row, col = np.argwhere(~np.isfinite(values))[0]
            raise NnetkitError(f"the {what} hold {values[row, col]} at row {row}, column {col}")


def screen_together(utterances: Sequence[UtteranceIo]) -> None:
    """Look for NaN in all at once, which on a GPU is one wait. `check_input` says where it is."""
    arrays = [a for each in utterances for a in (each.features, each.ivectors) if a is not None]
    if np.isfinite(np.concatenate([each.ravel() for each in arrays])).all():
        for each in utterances:
            each.known_finite = True


def input_dims(nnet: Nnet) -> tuple[int, int]:
    """Those of the features and of the i-vector, which is 0 if there is none."""
    ivector = nnet.find_node("ivector")
    return nnet.node_dim(nnet.node_index("input")), 0 if ivector is None else nnet.node_dim(ivector)


def checked(nnet: Nnet, utterances: Iterable[U | None]) -> Iterator[U | None]:
    """The same utterances, each after `check_input`."""
    dims = input_dims(nnet)
    for utterance in utterances:
        if utterance:
            with located(f"utterance {quoted(utterance.key)}"):
                check_input(dims, utterance)
        yield utterance


def _plan(planner: Planner, for_joined: Planner | None, shape: BatchShape) -> Plan:
    """`for_joined` has the network in a form that takes an i-vector for each frame, if needed."""
    request = frames_request(planner.nnet, shape.inputs, shape.outputs, shape.sequences)
    step = shape.outputs.step
    if shape.pads_itself:
        return planner.plan(request, step, edges=(len(shape.inputs), step))
    # Pieces are joined only in a batch of one sequence.
    if for_joined and len(request.inputs) > 1 and shape.sequences == 1:
        request.inputs[1].indexes = ix.grid(shape.inputs, shape.sequences)
        return for_joined.plan(request, step)
    return planner.plan(request, step, chunk_frames=shape.chunk_frames)


def frames_per_batch(backend: Backend) -> int:
    device = as_device(backend)
    return device.batch_frames if device else FRAMES_PER_BATCH


def make_engine(
    nnet: Nnet, backend: Backend, options: CompileOptions, joined: bool = False
) -> Engine:
    """With `joined`, a batch holds utterances end to end, so the i-vector is given by frame."""
    needed = joined and nnet.find_node("ivector") is not None
    for_joined = Planner(with_ivector_period(nnet, 1), options) if needed else None
    plan_for = partial(_plan, Planner(nnet, options), for_joined)
    return engine_on(backend, plan_for, options.cache_capacity)


class Inference:
    """The network must be in test mode. Any number of threads may call `compute` at once."""

    def __init__(
        self, nnet: Nnet, backend: Backend, options: ChunkOptions, compiling: CompileOptions
    ) -> None:
        check_simple(nnet)
        options.check()
        self.nnet, self.options = nnet, options
        self.output_dim = nnet.node_dim(nnet.node_index("output"))
        self._batch_frames = frames_per_batch(backend)
        self._recurrent_limits = _RECURRENT_SEQUENCES, _MAX_RECURRENT_FRAMES
        self._on_device = as_device(backend) is not None
        if self._on_device:
            self._recurrent_limits = _GPU_RECURRENT_SEQUENCES, 4 * self._batch_frames
        self._use = use = time_use(nnet)
        if use.finite and max(use.left, use.right) <= MAX_CONTEXT:
            self.context = int(use.left), int(use.right)
        else:
            self.context = network_context(nnet)
        self._alignment = 1  # of utterances that are joined, in outputs; a GPU has no pairs
        if use.finite and not self._on_device:
            step = options.frame_subsampling_factor
            self._alignment = FramePairing(nnet, step).period // step
        self._engine = make_engine(nnet, backend, compiling, use.finite)

    def compute(
        self, utterances: Iterable[U | None], online_ivectors: bool = False, threads: int = 1
    ) -> Iterator[U]:
        """Each utterance with its `output`, in order. None among them is a pause in the input."""
        joined = self._use.finite and not online_ivectors
        batcher = self._finite_batcher() if joined else self._chunker(online_ivectors)
        return self._engine.in_order(batcher, checked(self.nnet, utterances), threads)

    def _joiner(self) -> Joiner:
        step = self.options.frame_subsampling_factor
        frames = max(self._batch_frames, 4 * sum(self.context))
        return Joiner(self.context, step, -(-frames // step), self.output_dim, self._alignment)

    def _finite_batcher(self) -> Batcher:
        step, context = self.options.frame_subsampling_factor, sum(self.context)
        size = sum(component.num_parameters for component in self.nnet.components)
        return ShortBatcher(
            self._joiner(), context, step, self.output_dim, FRAMES_PER_BATCH // 2, size
        )

    def _chunker(self, online_ivectors: bool) -> Batcher:
        from nnetkit.runtime.batching.chunking import Chunker, Chunking

        options, use, (left, right) = self.options, self._use, self.context
        step = options.frame_subsampling_factor
        unit = math.lcm(step, self.nnet.modulus)
        frames = -(-options.frames_per_chunk // unit) * unit

        chunk_left, first_left = _chunk_contexts(
            left, use.left, options.extra_left_context, options.extra_left_context_initial
        )
        chunk_right, last_right = _chunk_contexts(
            right, use.right, options.extra_right_context, options.extra_right_context_final
        )
        span = chunk_left + frames + chunk_right
        if use.recurrent:
            most_sequences, most_frames = self._recurrent_limits
            sequences = min(most_sequences, max(most_frames // span, 1))
        else:
            sequences = -(-self._batch_frames // span)
        chunking = Chunking(frames // step, step, chunk_left, chunk_right, first_left, last_right)
        paddable = use.right <= right  # no output looks beyond the frames that it requires
        joiner = self._joiner() if use.finite else None
        share = not online_ivectors and self._can_share_overlap(chunking)
        return Chunker(
            chunking,
            sequences,
            self.output_dim,
            paddable,
            joiner=joiner,
            share_overlap=share,
            # Where a batch is one long chunk, short ones would each need a plan of their own.
            free_padding=use.finite and not self._on_device and sequences > 1,
        )

    def _can_share_overlap(self, chunking: Chunking) -> bool:
        """Whether the layers below a recurrence may compute a frame once for both its chunks.

        That takes a back end that leaves out unwanted rows, and the same pairs in every chunk.
        """
        nnet, frames = self.nnet, chunking.outputs * chunking.subsampling
        overlap = chunking.left + chunking.right
        if self._on_device or not self._use.recurrent or not frames // 16 <= overlap <= frames:
            return False
        below = (nnet.nodes[node].component for node in finite_nodes(nnet))
        same_pairs = frames % FramePairing(nnet, chunking.subsampling).period_of(below) == 0
        return same_pairs and any(each.finite for each in outer_inputs(nnet).values())


def _chunk_contexts(required: int, reach: float, extra: int, extra_at_edge: int) -> tuple[int, int]:
    """On one side, the context of most chunks and that of the chunk at the utterance's edge.

    Context beyond the network's reach would change nothing, and is left out.
    """
    useful = max(reach, required)
    at_edge = extra if extra_at_edge < 0 else extra_at_edge
    return int(min(required + extra, useful)), int(min(required + at_edge, useful))
