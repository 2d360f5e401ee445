from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import (
    FileOptions,
    Skip,
    are_tables,
    found_in,
    map_table,
    write_value,
)
from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.io.holders import MATRIX
from nnetkit.io.scripts import read_value
from nnetkit.io.tables import RandomAccessReader


@dataclass
class Options(FileOptions):
    length_tolerance: int = option(
        0, "Cut to the shortest input if lengths differ by at most this; else skip the utterance"
    )


def _pasted(parts: list[FloatArray], tolerance: int) -> FloatArray:
    lengths = [len(part) for part in parts]
    if not min(lengths) or max(lengths) - min(lengths) > tolerance:
        listed = ", ".join(map(str, lengths))
        raise Skip(f"the inputs have {listed} frames, and --length-tolerance is {tolerance}")
    return np.hstack([part[: min(lengths)] for part in parts])


@tool(
    usage="<rspecifier|rxfilename> <rspecifier|rxfilename>... <wspecifier|wxfilename>",
    example="paste-feats --length-tolerance=2 scp:mfcc.scp scp:pitch.scp ark:-",
    arguments=(3, ANY_NUMBER),
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Join the columns of several sets of features."""
    *sources, target = arguments
    if not are_tables(*arguments):
        parts = [read_value(source, MATRIX) for source in sources]
        return write_value(target, MATRIX, _pasted(parts, options.length_tolerance), options.binary)
    with ExitStack() as stack:
        others = [stack.enter_context(RandomAccessReader(each, MATRIX)) for each in sources[1:]]

        def paste(key: str, first: FloatArray) -> FloatArray:
            parts = [first, *(found_in(table, key) for table in others)]
            return _pasted(parts, options.length_tolerance)

        map_table(sources[0], target, MATRIX, paste)
