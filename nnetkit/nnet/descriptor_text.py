"""Descriptors as text: parsed straight into normal form, and printed as Kaldi prints them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

import numpy as np

from nnetkit.base.errors import NnetkitError, quoted, suggestion
from nnetkit.nnet.descriptors import (
    Const,
    Descriptor,
    Failover,
    Forwarding,
    IfDefined,
    NodeRef,
    Offset,
    Part,
    ReplaceIndex,
    Round,
    Sum,
    Switch,
    operands,
)

MAX_DEPTH = 128
MAX_OFFSET = 100_000

_FUNCTIONS = (
    *("Append", "Sum", "Failover", "IfDefined", "Offset"),
    *("Switch", "Scale", "Const", "Round", "ReplaceIndex"),
)
_TOKEN = re.compile(r"[(),]|[^(),\s]+")
_INTEGER = re.compile(r"[+-]?[0-9]{1,10}")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_TOO_DEEP = f"the descriptor is nested more than {MAX_DEPTH} deep"


def parse_descriptor(text: str, nodes: Mapping[str, int]) -> Descriptor:
    """`nodes` numbers the names that the descriptor may read."""
    parser = _DescriptorParser(text, nodes)
    descriptor = parser.expression(1.0, 0)
    parser.expect("")
    _check_depth(descriptor)
    return descriptor


def format_descriptor(descriptor: Descriptor, names: Sequence[str]) -> str:
    parts = [_format(part, names) for part in descriptor]
    return parts[0] if len(parts) == 1 else f"Append({', '.join(parts)})"


def _format(part: Part, names: Sequence[str]) -> str:
    if isinstance(part, NodeRef):
        name = names[part.node]
        return name if part.scale == 1 else f"Scale({part.scale:g}, {name})"
    words = [_format(operand, names) for operand in operands(part)]
    if isinstance(part, Offset):
        words += [f"{part.t}, {part.x}" if part.x else str(part.t)]
    elif isinstance(part, Round):
        words += [str(part.modulus)]
    elif isinstance(part, ReplaceIndex):
        words += [part.variable, str(part.value)]
    elif isinstance(part, Const):
        words += [f"{part.value:g}", str(part.dim)]
    return f"{type(part).__name__}({', '.join(words)})"


def inside_sums(wrap: Callable[[Forwarding], Forwarding], part: Part) -> Part:
    """Apply `wrap` to each forwarding expression of a part: normal form has sums outermost."""
    if isinstance(part, Sum | Failover):
        return type(part)(inside_sums(wrap, part.first), inside_sums(wrap, part.second))
    if isinstance(part, IfDefined):
        return IfDefined(inside_sums(wrap, part.source))
    return part if isinstance(part, Const) else wrap(part)


def shifted(source: Forwarding, t: int, x: int) -> Forwarding:
    """Offset(source, t, x) in normal form."""
    if isinstance(source, Offset):
        return shifted(source.source, t + source.t, x + source.x)
    if max(abs(t), abs(x)) > MAX_OFFSET:
        raise NnetkitError(f"an offset adds up to more than the limit of {MAX_OFFSET}")
    return Offset(source, t, x) if t or x else source


def _check_depth(level: Sequence[Part]) -> None:
    for _ in range(MAX_DEPTH):
        level = [operand for part in level for operand in operands(part)]
        if not level:
            return
    raise NnetkitError(_TOO_DEEP)


def _single_precision(value: float) -> float:
    if abs(value) > _LARGEST_FLOAT:
        raise NnetkitError(f"the number {value:g} in the descriptor is too large")
    return float(np.float32(value))


def _combine(function: str, parts: Sequence[Part]) -> Part:
    """Sum, Failover or Switch of operands that hold no Append."""
    if function == "Failover":
        return Failover(*parts)
    if function == "Sum":
        total = reduce(lambda rest, part: Sum(part, rest), reversed(parts))
        _check_depth([total])  # a long Sum nests, though it is written flat
        return total
    if len(parts) == 1:
        return inside_sums(lambda source: Switch((source,)), parts[0])
    sources = tuple(part for part in parts if isinstance(part, Forwarding))
    if len(sources) < len(parts):
        raise NnetkitError(
            "Switch cannot hold Sum, Failover, IfDefined or Const; pass those through a "
            "NoOpComponent first"
        )
    return Switch(sources)


class _DescriptorParser:
    def __init__(self, text: str, nodes: Mapping[str, int]) -> None:
        self._tokens = [*_TOKEN.findall(text), ""]
        self._position = 0
        self._nodes = nodes

    def expression(self, scale: float, depth: int) -> Descriptor:
        """Read one expression, whose nodes and constants are all multiplied by `scale`."""
        if depth > MAX_DEPTH + 1:  # printing may add an Append outside and a Scale inside
            raise NnetkitError(_TOO_DEEP)
        word = self._take("a node or a function", lambda word: word not in ("", "(", ")", ","))
        if not self._accept("("):
            return (NodeRef(self._node(word), scale),)
        if word not in _FUNCTIONS:
            nearest = suggestion(word, _FUNCTIONS)
            raise NnetkitError(f"unknown descriptor function {quoted(word)}{nearest}")
        descriptor = self._arguments(word, scale, depth + 1)
        self.expect(")")
        return descriptor

    def expect(self, token: str) -> None:
        self._take(f"'{token}'" if token else "nothing more", lambda word: word == token)

    def _arguments(self, function: str, scale: float, depth: int) -> Descriptor:
        if function in ("Scale", "Const"):
            value = _single_precision(scale * self._number())
            self.expect(",")
            if function == "Scale":
                return self.expression(value, depth)
            return (Const(value, self._integer("a dimension", 1, 2**31 - 1)),)
        first = self.expression(scale, depth)
        if function == "IfDefined":
            return tuple(map(IfDefined, first))
        if function in ("Offset", "Round", "ReplaceIndex"):
            wrap = self._index_map(function)
            return tuple(inside_sums(wrap, part) for part in first)
        given = [first]
        while self._accept(","):
            given.append(self.expression(scale, depth))
        if function == "Append":
            return tuple(part for descriptor in given for part in descriptor)
        if function == "Failover" and len(given) != 2:
            raise NnetkitError(f"Failover takes two operands, not {len(given)}")
        if any(len(descriptor) != len(first) for descriptor in given):
            raise NnetkitError(f"the operands of {function} must Append the same number of terms")
        return tuple(_combine(function, parts) for parts in zip(*given))

    def _index_map(self, function: str) -> Callable[[Forwarding], Forwarding]:
        """Read the other arguments of Offset, Round or ReplaceIndex; the result applies it."""
        self.expect(",")
        if function == "Round":
            return partial(Round, modulus=self._integer("a modulus", 1))
        if function == "ReplaceIndex":
            variable = self._take("'t' or 'x'", lambda word: word in ("t", "x"))
            self.expect(",")
            return partial(ReplaceIndex, variable=variable, value=self._integer("an index"))
        t = self._integer("an offset")
        return partial(shifted, t=t, x=self._integer("an offset") if self._accept(",") else 0)

    def _node(self, name: str) -> int:
        if name not in self._nodes:
            raise NnetkitError(
                f"no input-node, component-node or dim-range-node is named {quoted(name)}"
                + suggestion(name, self._nodes)
            )
        return self._nodes[name]

    def _integer(self, what: str, lowest: int = -MAX_OFFSET, highest: int = MAX_OFFSET) -> int:
        def fits(word: str) -> bool:
            return bool(_INTEGER.fullmatch(word)) and lowest <= int(word) <= highest

        return int(self._take(f"{what} from {lowest} to {highest}", fits))

    def _number(self) -> float:
        return _single_precision(float(self._take("a number", _NUMBER.fullmatch)))

    def _accept(self, token: str) -> bool:
        found = self._tokens[self._position] == token
        if found:
            self._position += 1
        return found

    def _take(self, wanted: str, fits: Callable[[str], object]) -> str:
        word = self._tokens[self._position]
        if not fits(word):
            before = "".join(self._tokens[max(0, self._position - 6) : self._position])
            place = f"after {quoted(before)} in" if before else "at the start of"
            found = quoted(word) if word else "its end"
            raise NnetkitError(f"expected {wanted} {place} the descriptor, found {found}")
        self._position += 1
        return word
