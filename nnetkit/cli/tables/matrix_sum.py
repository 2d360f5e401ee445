from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.options import option
from nnetkit.cli.tables._sums import SumOptions, write_sum
from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.io.holders import MATRIX


@dataclass
class Options(SumOptions):
    scale1: float = option(1.0, "Multiply the first input by this")
    scale2: float = option(1.0, "Multiply the second input by this")


@tool(
    usage="<matrix-rspecifier|rxfilename>... <matrix-wspecifier|wxfilename>",
    example="matrix-sum --binary=false scp:cmvn.scp global_cmvn.stats",
    arguments=(2, ANY_NUMBER),
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Add matrices: tables key by key, one table into a single file, or single files."""
    write_sum(arguments, MATRIX, options, (options.scale1, options.scale2))
