"""Operations that only move the rows of sequences, or measure them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nnetkit.base.arrays import IntArray
from nnetkit.seq2seq.errors import ArrayIndexError, SequenceError
from nnetkit.seq2seq.graph.variables import OPEN, Level, Op, Value, Variable, as_variable, concat

_MEMORY_UNIT = 4  # memories are padded to a multiple of this, so that few shapes are compiled
_HIDDEN = -1e30


class RowMap(NamedTuple):
    """The input rows, side by side, of each result row. None is used twice, and -1 is zeros."""

    picks: IntArray
    lengths: IntArray | None = None


def padded_rows(lengths: IntArray, width: int) -> IntArray:
    """For each sample and place, its row among the sequences; -1 beyond a sequence's end."""
    places = np.arange(width)
    return np.where(places < lengths[:, None], (lengths.cumsum() - lengths)[:, None] + places, -1)


def picked(rows: NDArray[Any], picks: IntArray) -> NDArray[Any]:
    if not len(rows):
        return np.zeros((*picks.shape, rows.shape[1]), rows.dtype)
    result = rows.take(picks, axis=0)
    result[picks < 0] = 0
    return result


def _moved(x: Variable, dim: int, level: Level, mapping: Callable[[IntArray], RowMap]) -> Variable:
    return Variable(Op.ROWS, (x,), dim, level, mapping, dtype=x.dtype)


def reverse(sequence: Any) -> Variable:
    """Each sequence backwards."""

    def mapping(lengths: IntArray) -> RowMap:
        mirrors = np.repeat(2 * lengths.cumsum() - lengths - 1, lengths)
        return RowMap((mirrors - np.arange(len(mirrors)))[:, None], lengths)

    x = as_variable(sequence, True)
    return _moved(x, x.dim, Level.SEQUENCE, mapping)


def step_at(sequence: Any, step: int) -> Variable:
    """One row of each sequence. A negative step counts from each sequence's own end."""

    def mapping(lengths: IntArray) -> RowMap:
        short = np.flatnonzero(lengths <= max(step, -1 - step))
        if short.size:
            raise ArrayIndexError(f"sample {short[0]} has {lengths[short[0]]} steps, so no {step}")
        return RowMap((lengths.cumsum() + step - (lengths if step >= 0 else 0))[:, None])

    x = as_variable(sequence, True)
    return _moved(x, x.dim, Level.SAMPLE, mapping)


def unstack(steps: Sequence[Any], pace: Variable) -> Variable:
    """From a variable for each step, to sequences as long as those of `pace`."""

    def mapping(lengths: IntArray) -> RowMap:
        if lengths.max() > len(steps):
            raise ArrayIndexError(f"{lengths.max()} steps read an array's {len(steps)} slots")
        samples, places = np.nonzero(padded_rows(lengths, len(steps)) >= 0)
        return RowMap((samples * len(steps) + places)[:, None], lengths)

    zeros = fill_like(pace, as_variable(steps[0]).dim, 0)  # adding them repeats a single row
    wide = concat([zeros + each for each in steps])
    return Variable(Op.ROWS, (wide, pace), zeros.dim, Level.SEQUENCE, mapping)


def _memory_rows(lengths: IntArray) -> IntArray:
    return padded_rows(lengths, -(-max(lengths.max(), 1) // _MEMORY_UNIT) * _MEMORY_UNIT)


def as_memory(x: Variable) -> Variable:
    """Each sequence as one long row, padded with zeros."""
    return _moved(x, OPEN, Level.SAMPLE, lambda lengths: RowMap(_memory_rows(lengths)))


def measure(x: Variable, dim: int, of: Callable[[Any], Any], dtype: DTypeLike) -> Variable:
    """A row for each sample, as a function of the Value of `x`. It has no gradient."""
    if x.level is Level.STEP:
        raise SequenceError(f"{x} exists only inside its decoder's block")
    return Variable(Op.MEASURE, (x,), dim, Level.SAMPLE, of, dtype=np.dtype(dtype))


def padding_offsets(keys: Variable, values: Variable) -> Variable:
    """What to add to scores over `as_memory(keys)`, so that a softmax ignores the padding."""

    def offsets(first: Value, second: Value) -> NDArray[Any]:
        assert first.lengths is not None and second.lengths is not None
        if not np.array_equal(first.lengths, second.lengths):
            raise SequenceError("the keys and the values of attention differ in their lengths")
        return (_memory_rows(first.lengths) < 0) * _HIDDEN

    return Variable(Op.MEASURE, (keys, values), OPEN, Level.SAMPLE, offsets)


def lengths_of(sequence: Any) -> Variable:
    return measure(as_variable(sequence, True), 1, lambda value: value.lengths[:, None], "int64")


def fill_like(like: Any, dim: int, value: float, dtype: DTypeLike = "float32") -> Variable:
    """A constant row for each sample of `like`."""

    def filled(batch: Value) -> NDArray[Any]:
        return np.full((batch.samples, dim), value, dtype)

    return measure(as_variable(like), dim, filled, dtype)


def truncate(sequence: Any, lengths: Any) -> Variable:
    """The first `lengths[i]` rows of sequence i. The lengths are concrete."""
    x, kept = as_variable(sequence, True), np.asarray(lengths).reshape(-1)

    def mapping(own: IntArray) -> RowMap:
        if kept.dtype.kind not in "iu" or kept.shape != own.shape:
            raise SequenceError(f"expected {len(own)} whole numbers as the lengths")
        if ((kept < 0) | (kept > own)).any():
            raise SequenceError(f"the lengths {kept} do not fit sequences of {own} rows")
        rows = padded_rows(own, own.max())
        return RowMap(rows[np.arange(own.max()) < kept[:, None]][:, None], kept)

    return _moved(x, x.dim, Level.SEQUENCE, mapping)


def limit_length(x: Variable, most: int) -> Variable:
    """The same sequences, refused if one is longer than `most`."""

    def mapping(lengths: IntArray) -> RowMap:
        if lengths.max() > most:
            raise SequenceError(f"an input has {lengths.max()} steps, but the maximum is {most}")
        return RowMap(np.arange(lengths.sum())[:, None], lengths)

    return _moved(x, x.dim, Level.SEQUENCE, mapping)
