"""Changes to one example: its times, its context, and the name and weight of its output."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import NnetkitError
from nnetkit.train.egs.example import SHAPES_REMEMBERED, Example, NnetIo, Supervision
from nnetkit.train.egs.values import scaled, some_rows


def part_named(example: Example, name: str) -> NnetIo | Supervision:
    for part in example.parts:
        if part.name == name:
            return part
    raise NnetkitError(f"the example has nothing named '{name}'")


def _replaced(example: Example, old: NnetIo | Supervision, new: NnetIo | Supervision) -> Example:
    if isinstance(new, NnetIo):
        return Example(tuple([new if p is old else p for p in example.ios]), example.supervisions)
    outputs = tuple(new if p is old else p for p in example.supervisions)
    return example._replace(supervisions=outputs)


def with_output_name(example: Example, name: str) -> Example:
    output = part_named(example, "output")
    return _replaced(example, output, output._replace(name=name))


def with_language(example: Example, key: str) -> Example:
    """A chain example whose key ends in a query such as `?lang=en&w=1` trains `output-en`."""
    _, has_query, query = key.rpartition("?")
    languages = [
        each.removeprefix("lang=") for each in query.split("&") if each.startswith("lang=")
    ]
    if not (has_query and languages and example.supervisions):
        return example
    output = example.supervisions[0]
    return _replaced(example, output, output._replace(name=f"output-{languages[0]}"))


def with_weight(example: Example, factor: float) -> Example:
    if factor == 1:
        return example
    output = part_named(example, "output")
    if isinstance(output, NnetIo):
        return _replaced(example, output, output._replace(values=scaled(output.values, factor)))
    return _replaced(example, output, output._replace(weight=output.weight * factor))


def shifted(example: Example, frames: int) -> Example:
    """All moves in time but the i-vector. Chain outputs move by whole subsampled frames."""
    ios = tuple(
        part if part.name == "ivector" else part._replace(indexes=ix.shifted(part.indexes, frames))
        for part in example.ios
    )
    outputs = []
    for part in example.supervisions:
        times = ix.t_of(part.indexes[:: part.num_sequences])
        if len(times) < 2 or times[1] <= times[0]:
            raise NnetkitError("cannot shift a chain example without two frames in order")
        step = int(times[1] - times[0])
        moved = ix.shifted(part.indexes, step * math.floor(0.5 + frames / step))
        outputs.append(part._replace(indexes=moved))
    return Example(ios, tuple(outputs))


def times_of(example: Example, name: str) -> Sequence[int]:
    """The distinct times, in order, of one part of an example that is not merged."""
    if example.num_sequences > 1:
        raise NnetkitError("frames and context cannot be selected once examples are merged")
    return _times(part_named(example, name).indexes.tobytes())


@lru_cache(SHAPES_REMEMBERED)
def _times(packed_indexes: bytes) -> tuple[int, ...]:
    return tuple(sorted(set(ix.t_of(np.frombuffer(packed_indexes, np.int64)).tolist())))


def cropped(example: Example, name: str, first: int, last: int) -> Example:
    """Keep only the rows of one matrix whose times are from `first` to `last`."""
    part = part_named(example, name)
    rows = _rows_between(part.indexes.tobytes(), first, last)
    indexes = part.indexes[rows]
    if len(indexes) == len(part.indexes):
        return example
    if not indexes.size or not isinstance(part, NnetIo):
        raise NnetkitError(f"'{name}' has no rows with times from {first} to {last}")
    return _replaced(example, part, NnetIo(name, indexes, some_rows(part.values, rows)))


@lru_cache(SHAPES_REMEMBERED)
def _rows_between(packed_indexes: bytes, first: int, last: int) -> IntArray | slice:
    times = ix.t_of(np.frombuffer(packed_indexes, np.int64))
    rows = np.flatnonzero((first <= times) & (times <= last))
    are_adjacent = rows.size and rows[-1] - rows[0] + 1 == rows.size
    return slice(int(rows[0]), int(rows[-1]) + 1) if are_adjacent else rows
