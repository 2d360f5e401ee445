"""Telling an xconfig from a config. Every config load asks, so this imports no layer."""

from __future__ import annotations

import re

_CONFIG_WORDS = frozenset(
    ["component", "component-node", "input-node", "output-node", "dim-range-node"]
)
_LAYER_WORD = re.compile(r"input|output|[\w-]+-(layer|component|block)")


def is_xconfig(text: str) -> bool:
    """The first line of a recognizable kind decides, so a typo gets the right parser's error."""
    for line in text.splitlines():
        words = line.partition("#")[0].split(None, 1)
        if not words:
            continue
        if words[0] in _CONFIG_WORDS:
            return False
        if _LAYER_WORD.fullmatch(words[0][:100]):
            return True
    return False
