"""Descriptors in Kaldi's normal form: Append of sums of forwarding expressions.

A forwarding expression maps each index to one row of one node. Nodes are named by number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace, replace
from typing import Any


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


Forwarding = NodeRef | Offset | Switch | Round | ReplaceIndex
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


def renumbered(descriptor: Descriptor, numbers: Mapping[int, int]) -> Descriptor:
    """The same descriptor, reading node `numbers[n]` in place of each node n."""

    def visit(part: Any) -> Any:
        if isinstance(part, NodeRef):
            return NodeRef(numbers[part.node], part.scale)
        if isinstance(part, Switch):
            return Switch(tuple(map(visit, part.sources)))
        if isinstance(part, Sum | Failover):
            return type(part)(visit(part.first), visit(part.second))
        return part if isinstance(part, Const) else replace(part, source=visit(part.source))

    return tuple(map(visit, descriptor))


def rebuilt(descriptor: Descriptor, change: Callable[[Part], Part]) -> Descriptor:
    """The descriptor with `change` applied to every expression, innermost first."""
    parts = []
    for part in descriptor:
        inner = rebuilt(operands(part), change)
        if isinstance(part, Sum | Failover):
            part = type(part)(*inner)
        elif inner:
            fields = {"sources": inner} if isinstance(part, Switch) else {"source": inner[0]}
            part = replace(part, **fields)  # type: ignore[arg-type]
        parts.append(change(part))
    return tuple(parts)
