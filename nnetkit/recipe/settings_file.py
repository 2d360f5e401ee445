"""Fills option dataclasses from a YAML file, and remembers the line that each value came from."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from nnetkit.base.errors import NnetkitError, UsageError, quoted, suggestion
from nnetkit.base.options import FlagSet
from nnetkit.base.stock import own_or_stock, stock_file
from nnetkit.io.files import input_name
from nnetkit.io.text import read_text

_MAX_CHARACTERS = 1 << 20
_BOOLEANS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def digest(contents: bytes) -> str:
    return "sha256:" + hashlib.sha256(contents).hexdigest()[:20]


class SettingsFile:
    """The key `b` in the section `a` is the flag `--a.b`, and a flag beats the file.

    `path_names` are the settings that name files. A list is read as words with spaces between.
    """

    def __init__(self, options: Any, path_names: Collection[str] = ()) -> None:
        self._flag_set = FlagSet(options)
        self._flags = self._flag_set.flags
        self._defaults = FlagSet(type(options)()).flags
        self._path_names = path_names
        self._places = {name: f"--{name}" for name, flag in self._flags.items() if flag.was_given}
        self._source = "the settings"

    def __getitem__(self, name: str) -> Any:
        return getattr(self._flags[name].owner, self._flags[name].attribute)

    def values(self) -> dict[str, Any]:
        return {name: self[name] for name in self._flags}

    def defaults(self) -> dict[str, Any]:
        return {name: flag.default for name, flag in self._defaults.items()}

    def files(self) -> dict[str, Path]:
        return {name: Path(self[name]) for name in self._path_names if self[name]}

    def identity(self) -> dict[str, Any]:
        """What a run that resumes must agree in. Files count by their contents, so may move."""
        digests = {name: digest(path.read_bytes()) for name, path in self.files().items()}
        return self.values() | digests

    def set_default(self, name: str, value: object) -> None:
        """It holds unless the file or a flag has set `name`."""
        if name not in self._places:
            self._flag_set.fill(f"--{name}={value}")

    def place(self, name: str) -> str:
        """Where a value was set, for messages."""
        return self._places.get(name, f"{self._source}, {name}")

    def require(self, condition: object, name: str, expected: str) -> None:
        if not condition:
            value = quoted(str(self[name]), 200)
            raise NnetkitError(f"{self.place(name)}: bad value {value}: expected {expected}")

    def require_ranges(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        for name, (low, high) in ranges.items():
            expected = f"{low:g} to {high:g}" if high < math.inf else f"at least {low:g}"
            self.require(low <= self[name] <= high, name, expected)

    def read(self, path: str, not_from_stock: Collection[str] = ()) -> None:
        """An experiment, and any file that it names, may be a stock one.

        The settings in `not_from_stock` are taken only from an experiment of the user's own.
        """
        if not os.path.isfile(path) and stock_file(f"{path}.yaml"):
            path += ".yaml"
        typed_path, path = path, own_or_stock(path)
        left_out = not_from_stock if path != typed_path else ()
        self._source = input_name(path)
        for name in self.files():  # so far, those that flags name
            self._flag_set.set(f"--{name}={own_or_stock(self[name])}")
        line_of: dict[str, int] = {}
        for name, text, line in self._entries(_parse(path), ""):
            place = f"{self._source}, line {line}"
            if name in line_of:
                raise NnetkitError(f"{place}: {name} is also set on line {line_of[name]}")
            line_of[name] = line
            if name in left_out:
                continue
            if name in self._path_names and text:  # paths start from the YAML file's folder
                text = own_or_stock(os.path.expanduser(text), os.path.dirname(path))
            self._fill(name, text, place)
        for name, file in self.files().items():
            self.require(file.is_file(), name, "a file that exists")

    def _fill(self, name: str, text: str, place: str) -> None:
        if isinstance(self._flags[name].default, bool):
            # A flag without a value means true, but a key without one is a mistake.
            text = _BOOLEANS.get(text.lower(), text or "null")
        try:
            self._flag_set.fill(f"--{name}={text}")
        except UsageError as error:
            expected = str(error).rpartition(": ")[2]
            raise NnetkitError(
                f"{place}: bad value {quoted(text)} for {name}: {expected}"
            ) from None
        self._places.setdefault(name, f"{place}, {name}")

    def _entries(self, mapping: Any, prefix: str) -> Iterator[tuple[str, str, int]]:
        """The name, value and line of each setting in a YAML mapping and in its sections."""
        if mapping is None or mapping.tag.endswith(":null"):
            return
        if mapping.id != "mapping":
            under = f" under {prefix[:-1]}" if prefix else ""
            raise self._error(mapping, f"expected lines of the form 'name: value'{under}")
        sections = {name.rpartition(".")[0] for name in self._flags} - {""}
        for key, value in mapping.value:
            typed = prefix + self._scalar(key)
            name = typed.lower().replace("_", "-")
            if name in sections:
                yield from self._entries(value, f"{name}.")
            elif name in self._flags:
                items = value.value if value.id == "sequence" else [value]
                yield name, " ".join(map(self._scalar, items)), key.start_mark.line + 1
            else:
                nearest = suggestion(name, [*self._flags, *sections])
                raise self._error(key, f"unknown setting {quoted(typed)}{nearest}")

    def _scalar(self, node: Any) -> str:
        if node.id != "scalar":
            raise self._error(node, "expected a plain value here; check the indentation")
        return "" if node.tag.endswith(":null") else str(node.value)

    def _error(self, node: Any, problem: str) -> NnetkitError:
        return NnetkitError(f"{self._source}, line {node.start_mark.line + 1}: {problem}")


def _invisible_cause(text: str, line: int) -> str:
    """A hint at white space that YAML forbids. The parser may notice it only a line later."""
    lines = text.split("\n")
    for number in range(max(line - 1, 1), min(line, len(lines)) + 1):
        content = lines[number - 1]
        if "\xa0" in content or content.lstrip(" ").startswith("\t"):
            what = "a no-break space" if "\xa0" in content else "a tab"
            return f"; line {number} has {what}, so type plain spaces there"
    return ""


def _parse(path: str) -> Any:
    """Nodes and not objects: they know their lines, and no tag in the file is acted on."""
    import yaml

    typed, source = read_text(path), input_name(path)
    text = typed.expandtabs(4)
    if len(text) > _MAX_CHARACTERS:
        raise NnetkitError(f"{source}: settings are limited to {_MAX_CHARACTERS} characters")
    try:
        return yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"{error.problem}{_invisible_cause(typed, line)}"
        raise NnetkitError(f"{source}, line {line}: this is not YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise NnetkitError(f"{source}, line {line}: this is not YAML: {error.reason}") from None
    except (RecursionError, ValueError, OverflowError):
        raise NnetkitError(f"{source}: it is nested too deeply, or has a bad escape") from None
