"""Merges examples of one shape into minibatches."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.train.egs.example import Example, NnetIo, Supervision
from nnetkit.train.egs.values import compressed, stacked

_SIZES = r"[0-9]{1,9}(:[0-9]{1,9})?(,[0-9]{1,9}(:[0-9]{1,9})?)*"
_RULE = rf"[0-9]{{1,9}}={_SIZES}"


def structure(example: Example) -> Hashable:
    """Equal for examples that can be merged."""
    ios = [(part.name, part.indexes.tobytes(), part.values.shape[1]) for part in example.ios]
    outputs = [
        (part.name, part.indexes.tobytes(), part.num_pdfs, part.end_to_end, part.deriv_weights.size)
        for part in example.supervisions
    ]
    return (*ios, *outputs)


def _merged_io(parts: Sequence[NnetIo], stride: int, compress: bool) -> NnetIo:
    if len(parts) * stride > ix.MAX_N:
        raise NnetkitError(f"a minibatch is limited to {ix.MAX_N} sequences")
    # The sequence number is the lowest field of an index, so adding to an index renumbers it.
    firsts = (stride * np.arange(len(parts))).repeat([len(part.indexes) for part in parts])
    indexes = np.concatenate([part.indexes for part in parts]) + firsts
    values = stacked([part.values for part in parts])
    return NnetIo(parts[0].name, indexes, compressed(values) if compress else values)


def _merged_supervision(parts: Sequence[Supervision]) -> Supervision:
    from nnetkit.fst.acceptor import concatenated

    first = parts[0]
    if len(parts) == 1:
        return first
    if first.num_sequences > 1:
        raise NnetkitError("these chain examples are merged already")
    if any(part.weight != first.weight for part in parts):
        raise NnetkitError("chain examples with different weights cannot be merged")
    graphs = tuple(part.graphs[0] for part in parts)
    return first._replace(
        indexes=ix.grid(ix.t_of(first.indexes), len(parts)),
        num_sequences=len(parts),
        graphs=graphs if first.end_to_end else (concatenated(graphs),),
        deriv_weights=np.stack([part.deriv_weights for part in parts], 1).ravel(),
        alignment=(),
    )


def merge(examples: Sequence[Example], compress: bool = False) -> Example:
    """One minibatch from examples that have the same `structure`."""
    stride = examples[0].num_sequences
    ios = [_merged_io(parts, stride, compress) for parts in zip(*(each.ios for each in examples))]
    outputs = map(_merged_supervision, zip(*(each.supervisions for each in examples)))
    return Example(tuple(sorted(ios, key=lambda part: part.name)), tuple(outputs))


class MinibatchSizes:
    """Allowed sizes, as `64`, `32,64` or `1:64`; or by an example's rows, `100=64/200=32,16`."""

    def __init__(self, text: str) -> None:
        error = UsageError(
            f"bad minibatch size {quoted(text)}: expected something like 64, 32,64, 1:64 "
            "or 100=64/200=32"
        )
        if not re.fullmatch(f"{_SIZES}|{_RULE}(/{_RULE})*", text):
            raise error
        self._ranges_by_rows: dict[int, list[tuple[int, int]]] = {}
        for rule in text.split("/"):
            rows, _, sizes = rule.rpartition("=")
            bounds = [each.split(":") for each in sizes.split(",")]
            ranges = [(int(each[0]), int(each[-1])) for each in bounds]
            is_repeated = int(rows or 0) in self._ranges_by_rows
            if is_repeated or not all(0 < low <= high for low, high in ranges):
                raise error
            self._ranges_by_rows[int(rows or 0)] = ranges

    def largest(self, example: Example, available: int = 1 << 31) -> int:
        """The largest size for such examples that is at most `available`, or 0."""
        rows = max(len(part.indexes) for part in example.parts)
        nearest = min(self._ranges_by_rows, key=lambda nominal: abs(nominal - rows))
        ranges = self._ranges_by_rows[nearest]
        return max((min(high, available) for low, high in ranges if low <= available), default=0)


class Merger:
    """Holds back less than one minibatch of each shape. `discarded` has the keys left over."""

    def __init__(self, sizes: MinibatchSizes, compress: bool = False) -> None:
        self.sizes, self.compress = sizes, compress
        self.discarded: list[str] = []

    def minibatches(
        self, examples: Iterable[tuple[str, Example]]
    ) -> Iterator[tuple[list[str], Example]]:
        """Each minibatch, after the keys of its examples."""
        waiting: dict[Hashable, list[tuple[str, Example]]] = {}
        full_size: dict[Hashable, int] = {}
        for key, example in examples:
            shape = structure(example), *[part.weight for part in example.supervisions]
            if shape not in waiting:
                waiting[shape], full_size[shape] = [], self.sizes.largest(example)
            waiting[shape].append((key, example))
            if len(waiting[shape]) == full_size[shape]:
                del full_size[shape]
                yield self._merged(waiting.pop(shape))
        for rest in reversed(waiting.values()):
            while rest and (size := self.sizes.largest(rest[0][1], len(rest))):
                yield self._merged(rest[:size])
                del rest[:size]
            self.discarded += [key for key, _ in rest]

    def _merged(self, group: list[tuple[str, Example]]) -> tuple[list[str], Example]:
        return [key for key, _ in group], merge([each for _, each in group], self.compress)
