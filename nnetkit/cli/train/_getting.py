"""What the tools that make examples share."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Skip, Tally, found_in, optional_lookup
from nnetkit.io.holders import MATRIX, ObjectHolder
from nnetkit.io.tables import RandomAccessReader, TableReader, TableWriter
from nnetkit.train.egs.example import Example
from nnetkit.train.egs.formats import EXAMPLE
from nnetkit.train.egs.making import chunk_example
from nnetkit.train.egs.splitting import Chunk, SplitOptions, Splitter
from nnetkit.train.egs.values import VALUES, Values, compressed

T = TypeVar("T")


@dataclass
class InputOptions:
    compress: bool = option(True, "Compress dense matrices")
    online_ivectors: str = option("", "Rspecifier of i-vector matrices, a row for each period")
    ivectors: str = option("", "The same as --online-ivectors")
    online_ivector_period: int = option(1, "Frames for each row of the i-vectors")
    length_tolerance: int = option(100, "Frames by which i-vectors and features may differ")
    srand: int = option(0, "Seed for the choice of chunks and i-vectors")


@dataclass
class GetEgsOptions(SplitOptions):
    targets_length_tolerance: int = option(2, "Output frames by which the targets may be off")


class UtteranceInputs(NamedTuple):
    key: str
    feats: Values
    ivectors: FloatArray | None
    period: int  # frames for each row of the i-vectors

    def ivector(self, first: int, count: int, rng: random.Random) -> FloatArray | None:
        """The i-vector of a random one of `count` frames from `first`."""
        if self.ivectors is None:
            return None
        row = rng.randrange(first, first + count) // self.period
        return np.asarray(self.ivectors[min(max(row, 0), len(self.ivectors) - 1)])


def write_examples(
    arguments: list[str],
    holder: ObjectHolder[T],
    options: InputOptions,
    make: Callable[[UtteranceInputs, T], Iterator[tuple[str, Example]]],
    example_holder: ObjectHolder[Example] = EXAMPLE,
    by_targets: bool = False,
) -> None:
    """`arguments` name the features, the targets and the output.

    The features are read in order and the targets looked up, or with `by_targets` the reverse.
    """
    tables: list[tuple[str, ObjectHolder[Any]]] = [(arguments[0], VALUES), (arguments[1], holder)]
    in_order, looked_up = reversed(tables) if by_targets else tables
    period, written = options.online_ivector_period, 0
    if period < 1:
        raise UsageError("--online-ivector-period must be at least 1")
    with (
        TableReader(*in_order) as reader,
        RandomAccessReader(*looked_up) as lookup,
        optional_lookup(options.online_ivectors or options.ivectors, MATRIX) as ivector_table,
        TableWriter(arguments[2], example_holder) as writer,
    ):
        tally = Tally(reader)
        for key, value in log.progress(reader):
            with tally.entry(key):
                found = found_in(lookup, key)
                feats, target = (found, value) if by_targets else (value, found)
                frames = feats.shape[0]
                ivectors = None if ivector_table is None else found_in(ivector_table, key)
                covered = frames if ivectors is None else len(ivectors) * period
                if not frames or not covered or abs(covered - frames) > options.length_tolerance:
                    also = "" if ivectors is None else f", and i-vectors for {covered}"
                    raise Skip(f"it has {frames} frames{also}")
                if isinstance(feats, np.ndarray) and not np.isfinite(feats).all():
                    of_table = f" of {lookup.name}" if by_targets else ""
                    raise NnetkitError(f"the features{of_table} hold NaN or infinity")
                for name, example in make(UtteranceInputs(key, feats, ivectors, period), target):
                    if options.compress:
                        ios = (io._replace(values=compressed(io.values)) for io in example.ios)
                        example = example._replace(ios=tuple(ios))
                    writer.write(name, example)
                    written += 1
        tally.finish()
    log.info(f"Wrote {written} examples.")


def write_chunks(
    arguments: list[str],
    holder: ObjectHolder[T],
    inputs: InputOptions,
    options: GetEgsOptions,
    targets_of: Callable[[T, Chunk], Values],
) -> None:
    rng = random.Random(inputs.srand)
    splitter, step = Splitter(options, rng), options.frame_subsampling_factor

    def make(utterance: UtteranceInputs, targets: T) -> Iterator[tuple[str, Example]]:
        frames, given = utterance.feats.shape[0], len(targets)  # type: ignore[arg-type]
        wanted = -(-frames // step)
        if not given or abs(given - wanted) > options.targets_length_tolerance:
            raise Skip(f"it has {given} targets, but {frames} frames give {wanted} outputs")
        chunks = splitter.chunks(frames)
        if not chunks:
            raise Skip(f"its {frames} frames are fewer than --num-frames={options.num_frames}")
        for chunk in chunks:
            ivector = utterance.ivector(chunk.first - chunk.left, frames, rng)
            example = chunk_example(
                utterance.feats, chunk, targets_of(targets, chunk), step, ivector
            )
            yield f"{utterance.key}-{chunk.first}", example

    write_examples(arguments, holder, inputs, make)
