"""`nnetkit shims`: launchers under Kaldi's names. It is not installed as a command of its own."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.cli.launchers import is_launcher, launcher
from nnetkit.cli.registry import tool_modules, tool_source
from nnetkit.cli.tool import tool
from nnetkit.io.files import open_output


@dataclass
class Options:
    all: bool = option(False, "Also stand in for Kaldi's feature and table tools")


def _kaldi_names(name: str) -> list[str]:
    """As the tool declares them. Importing every tool to ask it would take ten times as long."""
    with open(tool_source(name), encoding="utf-8") as file:
        source = file.read()
    declared = re.search(r'kaldi_name="(.+?)"', source)
    variants = re.search(r"kaldi_variants=\((.*?)\)", source, re.DOTALL)
    endings = re.findall(r'"(.+?)"', variants[1]) if variants else []
    return [declared[1] + ending for ending in ("", *endings)] if declared else []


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
    names = {kaldis: ours for ours in tool_modules() for kaldis in _kaldi_names(ours)}
    if options.all:
        names |= {name: name for name in tool_modules() if not name.startswith("nnet-")}
    paths = {os.path.join(folder, name): ours for name, ours in names.items()}
    for path in paths:
        if os.path.lexists(path) and not (os.path.isfile(path) and is_launcher(path)):
            raise NnetkitError(f"{path} exists and is not a launcher of ours; choose a new folder")
    os.makedirs(folder, exist_ok=True)
    for path, ours in paths.items():
        with open_output(os.path.abspath(path), allow_commands=False) as stream:
            stream.write(launcher(ours))
        mode = os.stat(path).st_mode
        os.chmod(path, mode | (mode & 0o444) >> 2)
    line = f"export PATH={shlex.quote(os.path.abspath(folder))}:$PATH"
    log.info(f"Wrote {len(paths)} launchers. Put this at the end of path.sh: {line}")
