from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import FileOptions, map_table_or_file
from nnetkit.cli.tool import tool
from nnetkit.io.holders import VECTOR


@dataclass
class Options(FileOptions):
    change_dim: int = option(-1, "Cut each vector to this length, or pad it with zeros")
    scale: float = option(1.0, "Multiply by this")


@tool(
    usage="<vector-rspecifier|rxfilename> <vector-wspecifier|wxfilename>",
    example="copy-vector scp:xvector.scp ark,t:-",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Copy vectors."""

    def copy(_: str, vector: FloatArray) -> FloatArray:
        if options.change_dim >= 0:
            vector = np.pad(
                vector[: options.change_dim], (0, max(0, options.change_dim - len(vector)))
            )
        return vector if options.scale == 1 else vector * np.float32(options.scale)

    with np.errstate(all="ignore"):
        map_table_or_file(arguments, VECTOR, copy, options.binary)
