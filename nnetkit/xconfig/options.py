"""The kinds of option that a layer can have, and the values on one line."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from nnetkit.base.errors import NnetkitError, quoted, suggestion
from nnetkit.xconfig.lines import split_options

MAX_DIM = 1 << 24
MAX_FRAMES = 100_000
UNSET = -1  # how Kaldi spells a size or a proportion that is not given

_INTEGER = re.compile(r"[+-]?[0-9]{1,10}")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


class Option(NamedTuple):
    """`parse` returns None for a bad value. An option whose default is None must be given."""

    default: Any
    expected: str
    parse: Callable[[str], Any]


def parse_integer(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) else None


def parse_number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


def _parser_with_condition(
    parse: Callable[[str], Any], condition: Callable[[Any], bool]
) -> Callable[[str], Any]:
    def checked(text: str) -> Any:
        value = parse(text)
        return value if value is not None and condition(value) else None

    return checked


def integer(default: int | None, low: int = -MAX_FRAMES, high: int = MAX_FRAMES) -> Option:
    expected = f"an integer from {low} to {high}"
    return Option(
        default, expected, _parser_with_condition(parse_integer, lambda value: low <= value <= high)
    )


def number(
    default: float, expected: str = "a number", condition: Callable[[float], bool] = math.isfinite
) -> Option:
    return Option(default, expected, _parser_with_condition(parse_number, condition))


def positive(default: float) -> Option:
    return number(default, "a number above 0", lambda value: value > 0)


def proportion(default: float) -> Option:
    return number(default, "a number from 0 to 1", lambda x: 0 <= x <= 1 or x == default)


def flag(default: bool) -> Option:
    return Option(default, "true or false", lambda text: _BOOLEANS.get(text.lower()))


def choice(default: str, *others: str) -> Option:
    names = (default, *others)
    return Option(
        default,
        f"one of {', '.join(names)}",
        _parser_with_condition(str, lambda text: text in names),
    )


def component_options(default: str = "") -> Option:
    """More options for a component, which checks them itself."""
    return Option(
        default,
        'options in quotes, such as "max-change=1.5"',
        _parser_with_condition(str, _are_pairs),
    )


def as_typed(option: Option) -> Option:
    """An option that goes to a component in the user's spelling, and only if it is given."""
    valid = _parser_with_condition(str, lambda text: not text or option.parse(text) is not None)
    return Option("", option.expected, valid)


def _are_pairs(text: str) -> bool:
    return not text or "=" in text.split()[0]


def _are_rising(text: str) -> bool:
    values = [parse_integer(word.strip()) for word in text.split(",")]
    known = [value for value in values if value is not None]
    return known == values and all(a < b for a, b in pairwise(known))


_BOOLEANS = {"true": True, "false": False}

SIZE = integer(None, 1, MAX_DIM)
OPTIONAL_SIZE = integer(UNSET, UNSET, MAX_DIM)._replace(expected=SIZE.expected)
OPTIONAL_NUMBER = as_typed(number(0.0))
OFFSETS = Option(None, "rising integers such as -1,0,1", _parser_with_condition(str, _are_rising))
FILE_NAME = Option(
    None, "a file name", _parser_with_condition(str, lambda text: text not in ("", "-"))
)


class LayerOptions:
    """The options of one layer. It notes which are read, to report those that have no effect."""

    def __init__(self, text: str, known: Mapping[str, Option]) -> None:
        self.typed = split_options(text)
        self.values = {key: option.default for key, option in known.items()}
        self._known = known
        self._read: set[str] = set()
        for key, value in self.typed.items():
            if key not in known:
                hint = suggestion(key, known) or f"; the options are {', '.join(sorted(known))}"
                raise NnetkitError(f"unknown option {quoted(f'{key}={value}')}{hint}")
            self.values[key] = known[key].parse(value)
            if self.values[key] is None:
                raise self.bad_value(key, known[key].expected)
        for key, value in self.values.items():
            if value is None:
                raise self.bad_value(key, known[key].expected)

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return self.values[key]

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def size(self, key: str, fallback: int) -> int:
        """An optional size, which becomes `fallback` if it was not given."""
        if self[key] <= 0:
            self.values[key] = fallback
        return int(self[key])

    def pairs(self, *keys: str) -> str:
        """`key=value` for each of these options that has a value."""
        return " ".join(f"{key}={self[key]}" for key in keys if self[key] != "")

    def if_changed(self, key: str) -> str:
        """`key=value` if the layer has this option and it is not at its default."""
        return self.pairs(key) if key in self and self[key] != self._known[key].default else ""

    def require(self, condition: object, key: str, expected: str) -> None:
        if not condition:
            raise self.bad_value(key, expected)

    def bad_value(self, key: str, expected: str) -> NnetkitError:
        if key not in self.typed:
            return NnetkitError(f"option '{key}' must be given: expected {expected}")
        return NnetkitError(f"bad value {quoted(f'{key}={self.typed[key]}')}: expected {expected}")

    def without_effect(self) -> list[str]:
        unread = [key for key in self.typed if key not in self._read]
        return [key for key in unread if self.values[key] != self._known[key].default]
