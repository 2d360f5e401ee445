"""The `input=` of a layer: a descriptor over layer names, with the shorthands of xconfig.

`-3` is the previous layer three frames ago, `name@-3` the same for any layer, and `[-2]` the
layer two lines up.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from nnetkit.base.errors import NnetkitError, quoted, suggestion
from nnetkit.xconfig.options import MAX_DIM, SIZE, Option, choice, integer, number, parse_integer
from nnetkit.xconfig.signals import Signal, append, call, merge, offset

MAX_DEPTH = 100
MAX_LENGTH = 100_000

_TOKEN = re.compile(r"[(),@]|[^\s(),@]+")
_RELATIVE = re.compile(r"\[-([0-9]{1,9})\](.*)")
_FRAMES = integer(0)

_ANY_COUNT = ("Append", "Sum", "Switch")
# The arguments that each function needs. None stands for a descriptor.
_FUNCTIONS: dict[str, tuple[Option | None, ...]] = {
    **dict.fromkeys(_ANY_COUNT, (None,)),
    "Failover": (None, None),
    "IfDefined": (None,),
    "Offset": (None, _FRAMES),
    "Round": (None, integer(1, low=1)),
    "ReplaceIndex": (None, choice("t", "x"), _FRAMES),
    "Scale": (number(1.0), None),
    "Const": (number(1.0), SIZE),
}


def parse_input(text: str, earlier: Sequence[str], look_up: Callable[[str], Signal]) -> Signal:
    """`earlier` names the layers above this one, in order."""
    if len(text) > MAX_LENGTH:
        raise NnetkitError(f"a descriptor is limited to {MAX_LENGTH} characters")
    parser = _Parser(text, earlier, look_up)
    signal = parser.descriptor(0)
    parser.expect("")
    return signal


def _shown(token: str) -> str:
    return quoted(token) if token else "the end"


class _Parser:
    def __init__(self, text: str, earlier: Sequence[str], look_up: Callable[[str], Signal]) -> None:
        self._tokens = _TOKEN.findall(text)[::-1]  # the next one is the last
        self._earlier = earlier
        self._look_up = look_up

    def _next(self) -> str:
        return self._tokens.pop() if self._tokens else ""

    def _accept(self, token: str) -> bool:
        return self._tokens[-1:] == [token] and bool(self._next())

    def expect(self, wanted: str) -> None:
        if (token := self._next()) != wanted:
            raise NnetkitError(f"expected {_shown(wanted)}, but found {_shown(token)}")

    def _value(self, kind: Option) -> Any:
        token = self._next()
        if (value := kind.parse(token)) is None:
            raise NnetkitError(f"expected {kind.expected}, but found {_shown(token)}")
        return value

    def descriptor(self, depth: int) -> Signal:
        if depth > MAX_DEPTH:
            raise NnetkitError(f"the descriptor is nested more than {MAX_DEPTH} deep")
        token = self._next()
        if token in ("", "(", ")", ",", "@"):
            raise NnetkitError(f"expected a layer or a function, but found {_shown(token)}")
        if self._accept("("):
            return self._function(token, depth)
        if parse_integer(token) is not None:  # -3 is short for [-1]@-3
            self._tokens += [token, "@"]
            token = "[-1]"
        signal = self._look_up(self._layer_name(token))
        return offset(signal, self._value(_FRAMES)) if self._accept("@") else signal

    def _layer_name(self, token: str) -> str:
        relative = _RELATIVE.fullmatch(token)
        if not relative:
            return token
        if not 0 < int(relative[1]) <= len(self._earlier):
            raise NnetkitError(
                f"there is no layer {int(relative[1])} above this one; "
                "begin with a line such as 'input name=input dim=40', or name the input"
            )
        return self._earlier[-int(relative[1])] + relative[2]

    def _function(self, name: str, depth: int) -> Signal:
        if name not in _FUNCTIONS:
            raise NnetkitError(f"unknown function {quoted(name)}{suggestion(name, _FUNCTIONS)}")
        arguments: list[Any] = []
        for kind in _FUNCTIONS[name]:
            if arguments:
                self.expect(",")
            arguments.append(self._value(kind) if kind else self.descriptor(depth + 1))
        if name == "Offset" and self._accept(","):
            arguments.append(self._value(_FRAMES))  # the shift in x
        length = 0
        while name in _ANY_COUNT and length <= MAX_LENGTH and self._accept(","):
            arguments.append(self.descriptor(depth + 1))
            length += len(str(arguments[-1]))
        result = _apply(name, arguments)
        if len(result.text) > MAX_LENGTH or result.dim > MAX_DIM:
            raise NnetkitError(
                f"a descriptor is limited to {MAX_LENGTH} characters and dimension {MAX_DIM}"
            )
        self.expect(")")
        return result


def _apply(function: str, arguments: list[Any]) -> Signal:
    signals = [each for each in arguments if isinstance(each, Signal)]
    if function == "Append":
        return append(*signals)
    if len(signals) == len(arguments):
        return merge(function, *signals)
    return call(function, signals[0].dim if signals else arguments[1], *arguments)
