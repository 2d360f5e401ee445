"""Fills option dataclasses from a YAML file, and remembers the line that each value came from."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from typing import Any

from nnetkit.base.errors import NnetkitError, UsageError, quoted, suggestion
from nnetkit.base.options import FlagSet
from nnetkit.io.files import input_name
from nnetkit.io.text import read_text

_MAX_CHARACTERS = 1 << 20
_BOOLEANS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


class Settings:
    """The key `b` in the section `a` is the flag `--a.b`. A list is words with spaces between."""

    def __init__(self, options: Any) -> None:
        self._flag_set = FlagSet(options)
        self._flags = self._flag_set.flags
        self._places = {name: f"--{name}" for name, flag in self._flags.items() if flag.was_given}
        self._source = "the settings"

    def __getitem__(self, name: str) -> Any:
        return getattr(self._flags[name].owner, self._flags[name].attribute)

    def values(self) -> dict[str, Any]:
        return {name: self[name] for name in self._flags}

    def place(self, name: str) -> str:
        """Where a value was set, for messages."""
        return self._places.get(name, f"{self._source}, {name}")

    def require(self, condition: object, name: str, expected: str) -> None:
        if not condition:
            value = quoted(str(self[name]), 200)
            raise NnetkitError(f"{self.place(name)}: bad value {value}: expected {expected}")

    def read(self, path: str, file_names: Collection[str] = ()) -> None:
        """The settings in `file_names` are paths, which start from the YAML file's folder."""
        self._source = input_name(path)
        lines: dict[str, int] = {}
        for name, text, line in self._entries(_parse(path), ""):
            place = f"{self._source}, line {line}"
            if name in lines:
                raise NnetkitError(f"{place}: {name} is also set on line {lines[name]}")
            lines[name], flag = line, self._flags[name]
            if name in file_names and text:
                text = os.path.join(os.path.dirname(path), os.path.expanduser(text))
            elif isinstance(flag.default, bool):
                text = _BOOLEANS.get(text.lower(), text or "null")
            try:
                self._flag_set.fill(f"--{name}={text}")
            except UsageError as error:
                expected = str(error).rpartition(": ")[2]
                raise NnetkitError(
                    f"{place}: bad value {quoted(text)} for {name}: {expected}"
                ) from None
            if not flag.was_given:
                self._places[name] = f"{place}, {name}"

    def _entries(self, mapping: Any, prefix: str) -> Iterator[tuple[str, str, int]]:
        if mapping is None or mapping.tag.endswith(":null"):
            return
        if mapping.id != "mapping":
            under = f" under {prefix[:-1]}" if prefix else ""
            raise self._error(mapping, f"expected lines of the form 'name: value'{under}")
        sections = {name.rpartition(".")[0] for name in self._flags} - {""}
        for key, value in mapping.value:
            typed = prefix + self._scalar(key)
            name = typed.replace("_", "-")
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


def _unseen_cause(text: str, line: int) -> str:
    """The parser may stop only at the line after the mistake."""
    for number, content in list(enumerate(text.split("\n"), 1))[max(line - 2, 0) : line]:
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
        problem = f"{error.problem}{_unseen_cause(typed, line)}"
        raise NnetkitError(f"{source}, line {line}: this is not YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise NnetkitError(f"{source}, line {line}: this is not YAML: {error.reason}") from None
    except (RecursionError, ValueError, OverflowError):
        raise NnetkitError(f"{source}: it is nested too deeply, or has a bad escape") from None
