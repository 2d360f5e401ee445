"""What flows between layers: a descriptor of the config, with its dimension."""

from __future__ import annotations

from typing import NamedTuple

from nnetkit.base.errors import NnetkitError


class Signal(NamedTuple):
    text: str
    dim: int

    def __str__(self) -> str:
        return self.text


def call(function: str, dim: int, *arguments: object) -> Signal:
    return Signal(f"{function}({', '.join(map(str, arguments))})", dim)


def append(*signals: Signal) -> Signal:
    return call("Append", sum(signal.dim for signal in signals), *signals)


def merge(function: str, *signals: Signal) -> Signal:
    """A function whose operands all have the result's dimension."""
    first = signals[0].dim
    for signal in signals:
        if signal.dim != first:
            raise NnetkitError(
                f"dimension mismatch: {function} has operands of dimension {first} and {signal.dim}"
            )
    return call(function, first, *signals)


def total(*signals: Signal) -> Signal:
    return merge("Sum", *signals)


def scale(factor: float, signal: Signal) -> Signal:
    return call("Scale", signal.dim, factor, signal)


def offset(signal: Signal, frames: int) -> Signal:
    return call("Offset", signal.dim, signal, frames) if frames else signal
