from __future__ import annotations

from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.fst.reading import FST


@tool(
    usage="<fsts-rspecifier> <fsts-wspecifier>",
    example="fstcopy ark:graphs.fsts ark,t:-",
    arguments=2,
)
def main(arguments: list[str]) -> None:
    """Copy a table of FSTs, such as training graphs."""
    map_table(arguments[0], arguments[1], FST, lambda key, fst: fst)
