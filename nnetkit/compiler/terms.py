"""Evaluates descriptors: which row of which node each row of a descriptor reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray, IntArray
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.descriptors import (
    Clamp,
    Const,
    Failover,
    IfDefined,
    NodeRef,
    Offset,
    Part,
    ReplaceIndex,
    Round,
    Sum,
    Switch,
)

CONSTANT = -1  # the node of a Const term, whose value is its scale

IsComputable = Callable[[Part, Indexes], BoolArray]


class Term(NamedTuple):
    """Rows `rows` of the descriptor gain `scale` times `node` at `indexes`."""

    node: int
    scale: float
    rows: IntArray
    indexes: Indexes


def terms_of(
    part: Part,
    indexes: Indexes,
    is_computable: IsComputable | None,
    rows: IntArray | None = None,
) -> Iterator[Term]:
    """The terms whose sum is `part` at `indexes`.

    Without `is_computable`, they are those that decide whether the part is computable: both sides
    of a Failover, and nothing of an IfDefined.
    """
    if not indexes.size:
        return
    if rows is None:
        rows = np.arange(indexes.size)
    while isinstance(part, Offset | Round | ReplaceIndex | Clamp):
        indexes, part = _moved(part, indexes), part.source
    if isinstance(part, NodeRef):
        yield Term(part.node, part.scale, rows, indexes)
    elif isinstance(part, Const):
        yield Term(CONSTANT, part.value, rows, indexes)
    else:
        for operand, where in _branches(part, indexes, is_computable):
            yield from terms_of(operand, indexes[where], is_computable, rows[where])


def _moved(part: Offset | Round | ReplaceIndex | Clamp, indexes: Indexes) -> Indexes:
    if isinstance(part, Offset):
        return ix.shifted(indexes, part.t, part.x)
    if isinstance(part, Clamp):
        t = ix.t_of(indexes)
        below, above = (part.low - t).clip(0), (t - part.high).clip(0)
        return ix.with_t(indexes, t + (below // part.period - above // part.period) * part.period)
    if isinstance(part, Round):
        return ix.with_t(indexes, ix.t_of(indexes) // part.modulus * part.modulus)
    return (ix.with_t if part.variable == "t" else ix.with_x)(indexes, part.value)


def _branches(
    part: Switch | Sum | Failover | IfDefined, indexes: Indexes, is_computable: IsComputable | None
) -> list[tuple[Part, BoolArray | slice]]:
    """Each operand, with the rows at which it is read."""
    if isinstance(part, Switch):
        choice = ix.t_of(indexes) % len(part.sources)
        return [(source, choice == i) for i, source in enumerate(part.sources)]
    if isinstance(part, IfDefined):
        return [(part.source, is_computable(part.source, indexes))] if is_computable else []
    if isinstance(part, Sum) or is_computable is None:
        return [(part.first, slice(None)), (part.second, slice(None))]
    first = is_computable(part.first, indexes)
    return [(part.first, first), (part.second, ~first)]
