"""One line of an xconfig: `layer-type key=value key="value with = in it" ...`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nnetkit.base.errors import NnetkitError, quoted

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,999}")

# An unquoted value may hold spaces, as a descriptor does, so it runs up to the next key.
_QUOTE_OR_KEY = re.compile(r'"[^"]*"|(?<![^\s)"])([A-Za-z0-9_-]+)=')
_REFUSED = {
    "$": "it looks like a shell variable that was not expanded",
    "'": 'put values in double quotes, as in ng-affine-options="max-change=1.5"',
    "|": "an xconfig cannot run commands",
    "\\": "a layer must be on one line",
}


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that hold more than a comment, with single spaces between their words."""
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        if words := line.partition("#")[0].split():
            yield number, " ".join(words)


def split_options(text: str) -> dict[str, str]:
    """The values of `key=value ...`, without their quotes."""
    for character, reason in _REFUSED.items():
        if character in text:
            raise NnetkitError(f"unexpected {quoted(text[text.index(character) :], 30)}: {reason}")
    if text.count('"') % 2:
        raise NnetkitError("a double quote is not closed")
    keys = [found for found in _QUOTE_OR_KEY.finditer(text) if found[1]]
    starts = [found.start() for found in keys] + [len(text)]
    if starts[0] > 0:
        raise NnetkitError(f"expected key=value, with no space before '=', at {quoted(text)}")
    values: dict[str, str] = {}
    for found, end in zip(keys, starts[1:]):
        if found[1] in values:
            raise NnetkitError(f"option {quoted(found[1])} is given twice")
        values[found[1]] = text[found.end() : end].replace('"', " ").strip()
    return values


def join_options(values: dict[str, object]) -> str:
    """The inverse of `split_options`."""
    return " ".join(
        f'{key}="{value}"' if "=" in str(value) else f"{key}={value}"
        for key, value in values.items()
    )
