"""Finds tools by name: `copy-feats` is the module `copy_feats` in one of the groups."""

from __future__ import annotations

import importlib
import os
from functools import cache

from nnetkit.base.errors import UsageError, quoted, suggestion
from nnetkit.cli.tool import Tool

GROUPS = {
    "nnet": "Networks",
    "decode": "Decoding and scoring",
    "lattice": "Lattices",
    "graph": "Graphs and alignment",
    "train": "Training",
    "features": "Audio and features",
    "tables": "Tables",
}


@cache
def tool_modules() -> dict[str, str]:
    """Every tool's name, with the module that holds it."""
    here = os.path.dirname(__file__)
    return {
        file[:-3].replace("_", "-"): f"nnetkit.cli.{group}.{file[:-3]}"
        for group in GROUPS
        for file in sorted(os.listdir(os.path.join(here, group)))
        if file.endswith(".py") and not file.startswith("_")
    }


def tool_source(name: str) -> str:
    *_, group, module = tool_modules()[name].split(".")
    return os.path.join(os.path.dirname(__file__), group, f"{module}.py")


def load_tool(name: str) -> Tool:
    modules = {**tool_modules(), "shims": "nnetkit.cli.shims"}
    if name not in modules:
        raise UsageError(f"there is no tool {quoted(name)}{suggestion(name, modules)}")
    found: Tool = importlib.import_module(modules[name]).main
    return found
