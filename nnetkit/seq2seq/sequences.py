"""Operations that move the rows of sequences, or measure them.

To move rows is to give a GatherRowsComponent row numbers, which follow from the lengths.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nnetkit.base.arrays import IntArray
from nnetkit.seq2seq.errors import ArrayIndexError, SequenceError
from nnetkit.seq2seq.graph.nodes import OPEN, FromLengths, GatherRows, Level
from nnetkit.seq2seq.graph.values import Value, padded_row_numbers
from nnetkit.seq2seq.variables import Variable, as_variable, concat

_MEMORY_UNIT = 4  # memories are padded to a multiple of this, so that few shapes are compiled
_MASKED = -1e30


def from_lengths(
    sequence: Variable, function: Callable[[IntArray], Any], dtype: DTypeLike = "int64"
) -> Variable:
    """One number for each sample, as a function of the lengths."""
    origin = FromLengths(lambda value: Value(function(value.lengths)[:, None]))
    return Variable(origin, (sequence,), 1, Level.SAMPLE, dtype=np.dtype(dtype))


def lengths_of(sequence: Any) -> Variable:
    return from_lengths(as_variable(sequence, True), lambda lengths: lengths)


def fill_like(like: Any, dim: int, value: float, dtype: DTypeLike = "float32") -> Variable:
    """A constant row for each sample of `like`."""
    like = as_variable(like)
    if like.in_step:
        raise SequenceError(f"{like} exists only inside its decoder's block")
    origin = FromLengths(lambda batch: Value(np.full((batch.samples, dim), value, dtype)))
    return Variable(origin, (like,), dim, Level.SAMPLE, dtype=np.dtype(dtype))


def _row_numbers(sequence: Variable, level: Level, of: Callable[[IntArray], Value]) -> Variable:
    return Variable(FromLengths(lambda value: of(value.lengths)), (sequence,), OPEN, level)


def _gathered(x: Variable, row_numbers: Variable, dim: int) -> Variable:
    return Variable(GatherRows(), (x, row_numbers), dim, row_numbers.level, dtype=x.dtype)


def reverse(sequence: Any) -> Variable:
    """Each sequence backwards."""

    def rows(lengths: IntArray) -> Value:
        ends = lengths.cumsum()
        first_plus_last = np.repeat((ends - lengths) + (ends - 1), lengths)
        return Value((first_plus_last - np.arange(lengths.sum()))[:, None], lengths)

    x = as_variable(sequence, True)
    return _gathered(x, _row_numbers(x, Level.SEQUENCE, rows), x.dim)


def step_at(sequence: Any, step: int) -> Variable:
    """One row of each sequence. A negative step counts from each sequence's own end."""

    def rows(lengths: IntArray) -> Value:
        short = np.flatnonzero(lengths <= max(step, -1 - step))
        if short.size:
            raise ArrayIndexError(f"sample {short[0]} has {lengths[short[0]]} steps, so no {step}")
        ends = lengths.cumsum()
        return Value(((ends if step < 0 else ends - lengths) + step)[:, None])

    x = as_variable(sequence, True)
    return _gathered(x, _row_numbers(x, Level.SAMPLE, rows), x.dim)


def truncate(sequence: Any, kept: Any = None, max_length: int | None = None) -> Variable:
    """The first `kept[i]` rows of sequence i, or all. More than `max_length` are refused."""

    def rows(lengths: IntArray) -> Value:
        wanted = lengths if kept is None else np.asarray(kept).reshape(-1)
        if wanted.dtype.kind not in "iu" or wanted.shape != lengths.shape:
            raise SequenceError(f"expected {len(lengths)} whole numbers as the lengths")
        if ((wanted < 0) | (wanted > lengths)).any():
            raise SequenceError(f"the lengths {wanted} do not fit sequences of {lengths} rows")
        if max_length is not None and wanted.max() > max_length:
            raise SequenceError(
                f"an input has {wanted.max()} steps, but the maximum is {max_length}"
            )
        is_wanted = np.arange(lengths.max()) < wanted[:, None]
        return Value(padded_row_numbers(lengths, lengths.max())[is_wanted][:, None], wanted)

    x = as_variable(sequence, True)
    if kept is None and max_length is None:
        return x
    return _gathered(x, _row_numbers(x, Level.SEQUENCE, rows), x.dim)


def from_steps(steps: Sequence[Any], like: Variable) -> Variable:
    """From a variable for each step, to sequences as long as those of `like`."""

    def rows(lengths: IntArray) -> Value:
        if lengths.max() > len(steps):
            raise ArrayIndexError(f"{lengths.max()} steps read an array's {len(steps)} slots")
        return Value(np.flatnonzero(np.arange(len(steps)) < lengths[:, None])[:, None], lengths)

    zeros = fill_like(like, as_variable(steps[0]).dim, 0)  # adding them repeats a single row
    side_by_side = concat([zeros + each for each in steps])
    return _gathered(side_by_side, _row_numbers(like, Level.SEQUENCE, rows), zeros.dim)


def _memory_rows(lengths: IntArray) -> Value:
    units = -(-max(lengths.max(), 1) // _MEMORY_UNIT)
    return Value(padded_row_numbers(lengths, units * _MEMORY_UNIT))


def as_memory(x: Variable) -> Variable:
    """Each sequence as one long row, padded with zeros."""
    return _gathered(x, _row_numbers(x, Level.SAMPLE, _memory_rows), OPEN)


def padding_mask(keys: Variable, values: Variable) -> Variable:
    """What to add to scores over `as_memory(keys)`, so that a softmax ignores the padding."""

    def mask(first: Value, second: Value) -> Value:
        assert first.lengths is not None and second.lengths is not None
        if not np.array_equal(first.lengths, second.lengths):
            raise SequenceError("the keys and the values of attention differ in their lengths")
        return Value((_memory_rows(first.lengths).rows < 0) * _MASKED)

    return Variable(FromLengths(mask), (keys, values), OPEN, Level.SAMPLE)
