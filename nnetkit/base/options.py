"""Options as dataclass fields, set from Kaldi-style `--name=value` words.

A flag beats a file: `FlagSet.set` takes what the user gave, and `FlagSet.fill` takes a value from
a file or a model, which it drops if the user gave that option.
"""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from nnetkit.base.errors import UsageError, quoted, suggestion

T = TypeVar("T")

_GIVEN = "_given_by_user"  # an attribute of an options object: names of its fields
_TRUE = ("true", "t", "1", "")
_FALSE = ("false", "f", "0")
_KIND_NAMES = {bool: "true or false", int: "an integer", float: "a number"}


def option(default: T, help: str, *, name: str = "", choices: Sequence[str] = ()) -> T:
    """A field with a flag. The flag is the field's name with hyphens, unless `name` is given.

    The default's type (bool, int, float or str) is the option's type.
    """
    metadata = {"help": help, "name": name, "choices": tuple(choices)}
    return cast(T, dataclasses.field(default=default, metadata=metadata))


def ignored_option(default: T, reason: str) -> T:
    """A flag of Kaldi's that is accepted so that old recipes run, and that changes nothing."""
    return option(default, f"No effect: {reason}")


def option_group(kind: type[T], *, prefix: str = "", **defaults: Any) -> T:
    """A field that holds more options. With a prefix, their flags read `--prefix.name`."""
    metadata = {"prefix": f"{prefix}." if prefix else ""}
    return dataclasses.field(default_factory=lambda: kind(**defaults), metadata=metadata)


class Flag(NamedTuple):
    """One option, bound to the object that holds its value."""

    owner: Any
    attribute: str
    default: Any
    help: str
    choices: tuple[str, ...]

    @property
    def was_given(self) -> bool:
        return self.attribute in vars(self.owner).get(_GIVEN, ())


def _flags_of(options: Any, prefix: str) -> Iterator[tuple[str, Flag]]:
    for field in dataclasses.fields(options):
        value, about = getattr(options, field.name), field.metadata
        if "prefix" in about:
            yield from _flags_of(value, prefix + about["prefix"])
        elif "help" in about:
            name = about["name"] or field.name.replace("_", "-")
            yield prefix + name, Flag(options, field.name, value, about["help"], about["choices"])


def split_flag(word: str) -> tuple[str, str | None]:
    """The normalized name of `--name=value`, and its value if it has one."""
    name, equals, value = word[2:].partition("=")
    return name.strip().lower().replace("_", "-"), value.strip() if equals else None


def _parse_value(kind: type, text: str) -> Any:
    if kind is bool and text.lower() in _TRUE + _FALSE:
        return text.lower() in _TRUE
    if kind is int and re.fullmatch(r"[+-]?[0-9]{1,10}", text) and -(2**31) <= int(text) < 2**31:
        return int(text)
    if kind is float and "_" not in text and not math.isnan(float(text)):
        return float(text)
    if kind is str:
        return text
    raise ValueError(text)


class FlagSet:
    """The flags of some option objects. Setting a flag changes the object."""

    def __init__(self, *options: Any) -> None:
        self.flags = {name: flag for each in options for name, flag in _flags_of(each, "")}

    def set(self, word: str) -> None:
        """Apply a flag that the user gave."""
        flag, value = self._parsed(word)
        setattr(flag.owner, flag.attribute, value)
        vars(flag.owner).setdefault(_GIVEN, set()).add(flag.attribute)

    def fill(self, word: str) -> None:
        """Apply a value from elsewhere, unless the user gave that flag. It is checked anyway."""
        flag, value = self._parsed(word)
        if not flag.was_given:
            setattr(flag.owner, flag.attribute, value)

    def _parsed(self, word: str) -> tuple[Flag, Any]:
        if not word.startswith("--"):
            raise UsageError(f"expected an option such as --name=value, found {quoted(word)}")
        name, text = split_flag(word)
        flag = self.flags.get(name)
        if flag is None:
            nearest = suggestion(f"--{name}", (f"--{known}" for known in self.flags))
            raise UsageError(f"unknown option {quoted(word)}{nearest}")
        kind = type(flag.default)
        if text is None and kind is not bool:
            raise UsageError(f"option --{name} needs a value, as in --{name}=...")
        try:
            value = _parse_value(kind, text or "")
        except ValueError:
            raise UsageError(f"bad value in {quoted(word)}: expected {_KIND_NAMES[kind]}") from None
        if not flag.choices:
            return flag, value
        for choice in flag.choices:
            if choice.lower() == value.lower():
                return flag, choice
        choices = ", ".join(flag.choices)
        raise UsageError(f"bad value in {quoted(word)}: expected one of {choices}")

    def describe(self) -> list[str]:
        """One help line for each flag."""
        lines = []
        for name, flag in sorted(self.flags.items()):
            kind = type(flag.default)
            default, accepted = str(flag.default), kind.__name__
            if kind is bool:
                default = default.lower()
            elif kind is str:
                default, accepted = f'"{default}"', "|".join(flag.choices) or "string"
            lines.append(f"  --{name:<27} : {flag.help} ({accepted}, default = {default})")
        return lines
