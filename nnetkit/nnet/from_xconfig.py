"""Networks from an xconfig, with errors that name its lines and not those of its expansion."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.files import split_offset
from nnetkit.nnet.config import apply_lines, random_generator
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.xconfig.expand import Expansion, expand_xconfig
from nnetkit.xconfig.layer import Config
from nnetkit.xconfig.layers.features import matrix_option


def readable_dims(nnet: Nnet) -> dict[str, int]:
    """The nodes that new layers can read."""
    return {
        node.name: nnet.node_dim(index)
        for index, node in enumerate(nnet.nodes)
        if node.kind not in (NodeKind.COMPONENT_INPUT, NodeKind.OUTPUT)
    }


def apply_xconfig(
    nnet: Nnet,
    text: str,
    source: str,
    seed: int,
    stand_ins: bool,
    allow_commands: bool = True,
) -> None:
    """With `stand_ins`, a fixed transform whose file does not exist is random."""
    expansion = expand_xconfig(text, source, readable_dims(nnet))
    made = expansion.files
    lines = []
    for place, layer, _ in expansion.layers:
        path = layer.transform_file
        missing = path and path not in made and not os.path.exists(split_offset(path)[0])
        if missing:
            absent = f"{place}: the transform {quoted(path, 200)} does not exist"
            if not stand_ins:
                raise NnetkitError(
                    f"{absent}; estimate it first, or use the ref.config that nnet-xconfig "
                    "writes, in which it is random"
                )
            log.warn(f"{absent}; using a random one")
        lines += [(place, line) for line in layer.lines_of(Config.REF if missing else Config.FINAL)]
    _apply(nnet, lines, made, source, seed, allow_commands)


def apply_expansion(nnet: Nnet, expansion: Expansion, config: Config, source: str) -> None:
    _apply(nnet, list(expansion.lines(config)), expansion.files, source, 0)


def _apply(
    nnet: Nnet,
    lines: list[tuple[str, str]],
    files: Mapping[str, str],
    source: str,
    seed: int,
    allow_commands: bool = True,
) -> None:
    """The files that the layers make are read from copies, so that nothing is left behind."""
    if not files:
        apply_lines(nnet, lines, source, random_generator(seed), allow_commands)
        return
    with tempfile.TemporaryDirectory(prefix="nnetkit-") as folder:
        for number, (path, contents) in enumerate(files.items()):
            copy = Path(folder, f"{number}.mat")
            copy.write_text(contents)
            lines = list(_with_ending(lines, matrix_option(path), matrix_option(str(copy))))
        apply_lines(nnet, lines, source, random_generator(seed), allow_commands)


def _with_ending(lines: list[tuple[str, str]], old: str, new: str) -> Iterator[tuple[str, str]]:
    for place, line in lines:
        yield place, line.removesuffix(old) + new if line.endswith(old) else line
