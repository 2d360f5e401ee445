from __future__ import annotations

from nnetkit.cli.tables._sums import SumOptions, write_sum
from nnetkit.cli.tool import ANY_NUMBER, tool
from nnetkit.io.holders import VECTOR


@tool(
    usage="<vector-rspecifier|rxfilename>... <vector-wspecifier|wxfilename>",
    example="vector-sum --binary=false counts.vec counts.vec -",
    arguments=(2, ANY_NUMBER),
    options=[SumOptions],
)
def main(arguments: list[str], options: SumOptions) -> None:
    """Add vectors: tables key by key, one table into a single file, or single files."""
    write_sum(arguments, VECTOR, options)
