"""The little scripts that `nnetkit shims` writes, each of which starts one tool."""

from __future__ import annotations

import os
import re
import shlex
import sys
from contextlib import suppress

import nnetkit

_MARK = b"# Written by nnetkit shims.\n"
_MOST_BYTES = 1 << 14


def launcher(name: str) -> bytes:
    """It works from any folder, and whether or not nnetkit's environment is active."""
    root = os.path.dirname(os.path.dirname(os.path.abspath(nnetkit.__file__)))
    code = f"import sys; sys.path[0] = {root!r}; from nnetkit.cli.main import main; main()"
    command = shlex.join([sys.executable, "-c", code, name])
    return b"#!/bin/sh\n" + _MARK + os.fsencode(f'exec {command} "$@"\n')


def is_launcher(path: str) -> bool:
    """Of any installation."""
    with open(path, "rb") as file:
        return _MARK in file.read(100)


def launched_tool(program: str) -> str | None:
    """The tool that a shell would start for this name, if it finds a launcher of our own."""
    paths = (os.path.join(folder, program) for folder in os.get_exec_path())
    path = next((each for each in paths if os.path.isfile(each) and os.access(each, os.X_OK)), "")
    with suppress(OSError), open(path, "rb") as file:
        script = file.read(_MOST_BYTES)
        found = re.search(rb' ([a-z0-9-]+) "\$@"\n\Z', script)
        if found and script == launcher(found[1].decode()):
            return found[1].decode()
    return None
