"""Descriptors in Kaldi's normal form: Append of sums of forwarding expressions.

A forwarding expression maps each index to one row of one node. Nodes are named by number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class NodeRef:
    node: int
    scale: float = 1.0


@dataclass(frozen=True)
class Offset:
    source: Forwarding
    t: int
    x: int = 0


@dataclass(frozen=True)
class Switch:
    sources: tuple[Forwarding, ...]


@dataclass(frozen=True)
class Round:
    source: Forwarding
    modulus: int


@dataclass(frozen=True)
class ReplaceIndex:
    source: Forwarding
    variable: str  # "t" or "x"
    value: int


@dataclass(frozen=True)
class Clamp:
    """The compiler's own, which no file holds. A t beyond `low` or `high` moves back towards it
    in steps of `period`, for as long as it does not pass it.
    """

    source: Forwarding
    low: int
    high: int
    period: int


@dataclass(frozen=True)
class Const:
    value: float
    dim: int


@dataclass(frozen=True)
class IfDefined:
    source: Part


@dataclass(frozen=True)
class Sum:
    first: Part
    second: Part


@dataclass(frozen=True)
class Failover:
    first: Part
    second: Part


Forwarding = NodeRef | Offset | Switch | Round | ReplaceIndex | Clamp
Part = Forwarding | Const | IfDefined | Sum | Failover
Descriptor = tuple[Part, ...]  # the operands of Append


def operands(part: Part) -> tuple[Part, ...]:
    if isinstance(part, NodeRef | Const):
        return ()
    if isinstance(part, Switch):
        return part.sources
    if isinstance(part, Sum | Failover):
        return part.first, part.second
    return (part.source,)


def walk(descriptor: Descriptor) -> Iterator[Part]:
    """Every expression in the descriptor, outermost first."""
    for part in descriptor:
        yield part
        yield from walk(operands(part))


def rebuilt(descriptor: Descriptor, change: Callable[[Part], Part]) -> Descriptor:
    """The descriptor with `change` applied to every expression, innermost first."""
    parts = []
    for part in descriptor:
        inner = rebuilt(operands(part), change)
        if isinstance(part, Sum | Failover):
            part = type(part)(*inner)
        elif inner:
            fields = {"sources": inner} if isinstance(part, Switch) else {"source": inner[0]}
            part = replace(part, **fields)
        parts.append(change(part))
    return tuple(parts)
