"""One embedding for each utterance, as nnet3-xvector-compute defines it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from nnetkit.backends.interface import Backend, as_device
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import namespace, on_device, to_device_of
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.compiler.requests import check_simple
from nnetkit.compiler.time_use import time_use
from nnetkit.nnet.network import Nnet
from nnetkit.runtime.batching.chunking import Chunker, Chunking
from nnetkit.runtime.batching.joining import Joiner
from nnetkit.runtime.batching.pieces import BatchShape, Piece, PieceBatch, copy_clamped
from nnetkit.runtime.inference import checked, frames_per_batch, make_engine
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.pooling import PoolingSplit, split_at_pooling
from nnetkit.runtime.utterance import UtteranceIo

_SEGMENTS_PER_BATCH = 32
# Frames are summed in runs of this many from the start of their chunk, wherever batches cut it.
# It is a multiple of the period of every FramePairing.
_FRAMES_PER_SUM = 48


@dataclass
class XvectorOptions:
    chunk_size: int = option(-1, "Average the embeddings of chunks this long; -1 takes all frames")
    min_chunk_size: int = option(100, "A shorter chunk is padded or skipped")
    pad_input: bool = option(True, "Pad a short chunk with its edge frames; if false, skip it")


def _sums_and_squares(rows: FloatArray) -> FloatArray:
    """A line for each run of frames. A last run that is short is filled up with zeros."""
    whole = len(rows) - len(rows) % _FRAMES_PER_SUM
    last = np.zeros((_FRAMES_PER_SUM if whole < len(rows) else 0, rows.shape[1]), rows.dtype)
    last[: len(rows) - whole] = rows[whole:]
    lines = []
    for runs in (rows[:whole], last):
        # Eight frames at a time round less, and a variance is a small difference of these sums.
        eights = runs.reshape(-1, _FRAMES_PER_SUM // 8, 8, rows.shape[1])
        sums, squares = np.einsum("abij->abj", eights), np.einsum("abij,abij->abj", eights, eights)
        lines.append(np.hstack([sums.sum(axis=1), squares.sum(axis=1)]))
    return np.concatenate(lines)


class _Chunk(UtteranceIo):
    """A part of an utterance that gives one embedding. `weight` counts its unpadded frames."""

    def __init__(self, key: str, features: FloatArray, weight: int, last: bool) -> None:
        super().__init__(key, features)
        self.weight, self.last = weight, last


class _SummedChunk(_Chunk):
    """Keeps the sums of its output frames, and not the frames."""

    pooled = True

    def expect(self, frames: int, dim: int) -> None:
        self.missing = self.count = frames
        self.sums: dict[int, FloatArray] = {}

    def receive(self, first: int, rows: FloatArray) -> None:
        self.sums[first] = _sums_and_squares(rows)

    def statistics(self, squares: bool) -> FloatArray:
        """One row, as the pooling reads it: the count, the sums, and perhaps those of squares."""
        if on_device(row := self.output):
            return to_device_of(self.features, row if squares else row[:, : 1 + row.size // 2])
        parts = np.concatenate([self.sums[first] for first in sorted(self.sums)])
        sums, count = parts.sum(axis=0, dtype=np.float64), np.full(1, self.count, np.float64)
        return np.concatenate([count, sums if squares else sums[: sums.size // 2]])[None]


class _WholeChunks:
    """The general way: one computation for each length."""

    def __init__(self, output_dim: int) -> None:
        self._output_dim = output_dim

    def add(self, utterance: UtteranceIo) -> Iterator[PieceBatch]:
        frames = len(utterance.features)
        utterance.expect(1, self._output_dim)
        yield PieceBatch(
            BatchShape(range(frames), range(1)), [Piece(utterance, 0, 1, 0, frames, None)]
        )

    def flush(self) -> Iterator[PieceBatch]:
        yield from ()


class XvectorExtractor:
    """The network must be in test mode. `skipped` and `padded` count utterances."""

    names_short_ones = True

    def __init__(
        self, nnet: Nnet, backend: Backend, options: XvectorOptions, compiling: CompileOptions
    ) -> None:
        check_simple(nnet)
        if options.chunk_size != -1 and options.chunk_size < 1:
            raise UsageError(f"--chunk-size={options.chunk_size} must be positive, or -1")
        if not options.pad_input and 0 < options.chunk_size < options.min_chunk_size:
            raise UsageError("--chunk-size is below --min-chunk-size, so every chunk is skipped")
        self.skipped = self.padded = 0
        self._nnet, self._options = nnet, options
        self._dim = nnet.node_dim(nnet.node_index("output"))
        self._batch_frames = frames_per_batch(backend)
        self._alignment = 1 if as_device(backend) else _FRAMES_PER_SUM  # a GPU sums by itself
        self._split = split = split_at_pooling(nnet)
        if not split and (use := time_use(nnet)).finite and use.left > 0:
            raise NnetkitError(
                "the network does not pool over time, so it gives no embedding; "
                "nnet-compute gives its output for each frame"
            )
        halves = (split.frames, split.segment) if split else (nnet,)
        self._engines = [make_engine(half, backend, compiling) for half in halves]

    def _chunks(self, utterance: UtteranceIo) -> Iterator[_Chunk]:
        options, key, features = self._options, utterance.key, utterance.features
        size = options.chunk_size if options.chunk_size > 0 else len(features)
        least = options.min_chunk_size
        parts = [features[start : start + size] for start in range(0, len(features), size)]
        parts = [part for part in parts if options.pad_input or len(part) >= least]
        if len(features) < least and self.names_short_ones:
            fate = "padded" if parts else "skipped"
            log.warn(f"utterance {quoted(key)} is {fate}: {len(features)} frames are under {least}")
            self.padded += bool(parts)
            self.skipped += not parts
        for number, part in enumerate(parts, 1):
            padded = part
            if len(part) < least:
                padded = namespace(part).empty((least, part.shape[1]), np.float32)
                copy_clamped(padded, part, -((least - len(part)) // 2))
            if not self._split:
                yield _Chunk(key, padded, len(part), number == len(parts))
                continue
            padded = padded[: self._split.max_frames]
            if len(padded) <= sum(self._split.context):
                raise NnetkitError(
                    f"utterance {quoted(key)}: a chunk has {len(padded)} frames, but the network "
                    f"needs {sum(self._split.context) + 1}; raise --min-chunk-size"
                )
            yield _SummedChunk(key, padded, len(part), number == len(parts))

    def _through_halves(
        self, split: PoolingSplit, chunks: Iterable[_Chunk | None], threads: int
    ) -> Iterator[_Chunk]:
        """The frame layers run over joined chunks, and the later layers on their sums."""
        dim = split.frames.node_dim(split.frames.node_index("output"))
        joiner = Joiner(split.context, 1, self._batch_frames, dim, self._alignment, padded=False)

        def pooled() -> Iterator[_Chunk | None]:
            for chunk in self._engines[0].with_pauses(joiner, chunks, threads):
                if isinstance(chunk, _SummedChunk):
                    chunk = _Chunk(
                        chunk.key, chunk.statistics(split.squares), chunk.weight, chunk.last
                    )
                yield chunk

        one_row = Chunking(outputs=1, subsampling=1, left=0, right=0, first_left=0, last_right=0)
        batcher = Chunker(one_row, _SEGMENTS_PER_BATCH, self._dim, paddable=True, fixed=True)
        return self._engines[1].in_order(batcher, pooled())

    def compute(
        self, utterances: Iterable[UtteranceIo | None], threads: int = 1
    ) -> Iterator[tuple[str, FloatArray]]:
        chunks = (
            chunk
            for each in checked(self._nnet, utterances)
            for chunk in (self._chunks(each) if each else [None])
        )
        if self._split:
            done = self._through_halves(self._split, chunks, threads)
        else:
            done = self._engines[0].in_order(_WholeChunks(self._dim), chunks, threads)
        # An utterance's embedding is the weighted mean of those of its chunks.
        terms: list[FloatArray] = []
        weight = 0
        for chunk in done:
            if chunk.last and not terms and on_device(chunk.output):
                yield chunk.key, chunk.output[0]  # a mean of one is not worth its launches
                continue
            terms.append(chunk.weight * chunk.output[0])
            weight += chunk.weight
            if chunk.last:
                total = np.stack(terms).sum(axis=0, dtype=np.float64)
                yield chunk.key, (total / weight).astype(np.float32)
                terms, weight = [], 0
