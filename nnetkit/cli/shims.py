"""`nnetkit shims`: launchers under Kaldi's names. It is not installed as a command of its own."""

from __future__ import annotations

import os
import shlex
import sys
from dataclasses import dataclass

import nnetkit
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.cli.registry import load_tool, tool_modules
from nnetkit.cli.tool import tool
from nnetkit.io.files import open_output

_MARK = b"# Written by nnetkit shims.\n"


@dataclass
class Options:
    all: bool = option(False, "Also stand in for Kaldi's feature and table tools")


def _launcher(name: str) -> bytes:
    """It works from any folder, and whether or not nnetkit's environment is active."""
    root = os.path.dirname(os.path.dirname(os.path.abspath(nnetkit.__file__)))
    code = f"import sys; sys.path[0] = {root!r}; from nnetkit.cli.main import main; main()"
    command = shlex.join([sys.executable, "-c", code, name])
    return b"#!/bin/sh\n" + _MARK + os.fsencode(f'exec {command} "$@"\n')


def _is_ours(path: str) -> bool:
    with open(path, "rb") as file:
        return _MARK in file.read(100)


@tool(
    usage="<folder>",
    example="nnetkit shims ~/shims; echo 'export PATH=~/shims:$PATH' >> path.sh",
    arguments=1,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Write nnet3-* launchers, so that a recipe with the folder first on its PATH runs our tools.

    The recipe's other commands stay Kaldi's.
    """
    (folder,) = arguments
    names: dict[str, str] = {}
    for name in tool_modules():
        if (found := load_tool(name)).kaldi_name:
            names |= {found.kaldi_name + ending: name for ending in ("", *found.kaldi_variants)}
    if options.all:
        names |= {name: name for name in tool_modules() if not name.startswith("nnet-")}
    paths = {os.path.join(folder, name): ours for name, ours in names.items()}
    for path in paths:
        if os.path.lexists(path) and not (os.path.isfile(path) and _is_ours(path)):
            raise NnetkitError(f"{path} exists and is not a launcher of ours; choose a new folder")
    os.makedirs(folder, exist_ok=True)
    for path, ours in paths.items():
        with open_output(os.path.abspath(path), allow_commands=False) as stream:
            stream.write(_launcher(ours))
        mode = os.stat(path).st_mode
        os.chmod(path, mode | (mode & 0o444) >> 2)
    line = f"export PATH={shlex.quote(os.path.abspath(folder))}:$PATH"
    log.info(f"Wrote {len(paths)} launchers. Put this at the end of path.sh: {line}")
