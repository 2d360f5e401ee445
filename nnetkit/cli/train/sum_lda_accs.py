from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.options import option
from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.train.lda import read_lda_stats, write_lda_stats


@dataclass
class Options:
    binary: bool = option(True, "Write the statistics in binary")


@tool(
    usage="<stats-out> <stats>...",
    example="sum-lda-accs lda_stats 1.lda_stats 2.lda_stats",
    arguments=(2, ANY_NUMBER),
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Add up files of LDA statistics. The output comes first."""
    write_lda_stats(read_lda_stats(arguments[1:]), arguments[0], options.binary)
