"""One line of a network config: `first-token key=value key='value with spaces' ...`."""

from __future__ import annotations

import builtins
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted, suggestion

REQUIRED: Any = object()
MAX_DIM = 1 << 24

_MAX_INT = 2**31 - 1
_MIN_FLOAT, _MAX_FLOAT = 1e-45, 3.4028235e38
_NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
_KEY = re.compile(rf"({_NAME})=")
_NEXT_KEY = re.compile(r"\s[^\s=]*=")
_WORD = re.compile(r"\S")
_INT = re.compile(r"[+-]?[0-9]{1,20}")
_FLOAT = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?)", re.I)


def is_valid_name(name: str) -> bool:
    return re.fullmatch(_NAME, name) is not None


def _is_misspelling(typed: str, wanted: str) -> bool:
    """Whether two keys differ by a slip, which input-x-dim and input-y-dim do not."""
    if re.sub("-[xyz]-", "", typed) == re.sub("-[xyz]-", "", wanted):
        return False
    ours, theirs = Counter(typed.lower()), Counter(wanted)
    stray_letters = (ours - theirs).total() + (theirs - ours).total()
    return stray_letters <= 2 and bool(suggestion(typed.lower(), [wanted]))


class ConfigLine:
    """Typed access to the values. It notes which keys were asked for, to report the others."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        self.values: dict[str, str] = {}
        self._asked: set[str] = set()
        self._used: set[str] = set()
        first = self.text.split(None, 1)[0] if self.text else ""
        self.first_token = "" if "=" in first else first
        if self.first_token and not is_valid_name(self.first_token):
            raise NnetkitError(f"a config line cannot begin with {quoted(first)}")
        position = len(self.first_token)
        while word := _WORD.search(self.text, position):
            position = self._parse_pair(word.start())

    def _parse_pair(self, start: builtins.int) -> builtins.int:
        """Store the pair that begins at `start`, and return where it ends."""
        text = self.text
        found = _KEY.match(text, start)
        if not found:
            raise NnetkitError(
                f"expected key=value, with no spaces around '=', at {quoted(text[start:])}"
            )
        key, start = found[1], found.end()
        if text.startswith(("'", '"'), start):
            end = text.find(text[start], start + 1) + 1
            if not end:
                raise NnetkitError(f"the value of {quoted(key)} has no closing quote")
            value = text[start + 1 : end - 1]
        else:  # it may hold spaces, as a descriptor does
            following = _NEXT_KEY.search(text, start)
            end = following.start() if following else len(text)
            value = text[start:end].strip()
        kept = self.values.setdefault(key, value)
        if kept != value:
            log.warn(f"option {quoted(key)} is given twice; using the first value, {quoted(kept)}")
        return end

    def has(self, key: str) -> builtins.bool:
        self._asked.add(key)
        return key in self.values

    def _given(self, key: str, default: object) -> builtins.bool:
        if self.has(key):
            self._used.add(key)
            return True
        if default is not REQUIRED:
            return False
        for typed in self.values:
            if typed not in self._asked and _is_misspelling(typed, key):
                raise NnetkitError(f"unknown option {self._pair(typed)}; did you mean '{key}'?")
        raise NnetkitError(f"option '{key}' is missing")

    def _pair(self, key: str) -> str:
        return quoted(f"{key}={self.values[key]}")

    def bad_value(self, key: str, expected: str) -> NnetkitError:
        """The error for a value that is not what `expected` describes."""
        if key not in self.values:
            return NnetkitError(f"option '{key}' must be given here: expected {expected}")
        return NnetkitError(f"bad value {self._pair(key)}: expected {expected}")

    def string(self, key: str, default: str = REQUIRED) -> str:
        return self.values[key] if self._given(key, default) else default

    def int(
        self,
        key: str,
        default: builtins.int = REQUIRED,
        low: builtins.int = -_MAX_INT - 1,
        high: builtins.int = _MAX_INT,
    ) -> builtins.int:
        if not self._given(key, default):
            return default
        if not _INT.fullmatch(self.values[key]):
            raise self.bad_value(key, "an integer")
        value = int(self.values[key])
        if not low <= value <= high:
            raise self.bad_value(key, f"an integer from {low} to {high}")
        return value

    def dim(self, key: str, default: builtins.int = REQUIRED) -> builtins.int:
        """A size: positive, and within the limit."""
        return self.int(key, default, 1, MAX_DIM)

    def float(
        self,
        key: str,
        default: builtins.float = REQUIRED,
        low: builtins.float = -_MAX_FLOAT,
        high: builtins.float = _MAX_FLOAT,
    ) -> builtins.float:
        if not self._given(key, default):
            return default
        if not _FLOAT.fullmatch(self.values[key]):
            raise self.bad_value(key, "a number")
        value = float(self.values[key])
        if abs(value) < _MIN_FLOAT:  # the model's file would hold zero
            value *= 0
        if not low <= value <= high:
            bound = f"at least {low:g}" if value < low else f"at most {high:g}"
            raise self.bad_value(key, f"a number that is {bound}")
        return value

    def bool(self, key: str, default: builtins.bool = REQUIRED) -> builtins.bool:
        if not self._given(key, default):
            return default
        letter = self.values[key][:1].lower()  # Kaldi looks no further
        if letter not in ("t", "f"):
            raise self.bad_value(key, "true or false")
        return letter == "t"

    def int_list(self, key: str, default: Sequence[builtins.int] = REQUIRED) -> list[builtins.int]:
        if not self._given(key, default):
            return list(default)
        words = [word.strip() for word in re.split("[:,]", self.values[key]) if word]
        if not all(_INT.fullmatch(word) and abs(int(word)) <= _MAX_INT for word in words):
            raise self.bad_value(key, "integers with commas between them")
        return [int(word) for word in words]

    def check_all_used(self) -> None:
        for key in self.values:
            if key in self._used:
                continue
            if key in self._asked:
                raise NnetkitError(f"option {self._pair(key)} does not go with the others given")
            raise NnetkitError(
                f"unknown option {self._pair(key)}{suggestion(key, sorted(self._asked))}"
            )
