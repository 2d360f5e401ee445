from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.options import option
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.lattice.edits import add_word_penalty
from nnetkit.lattice.files import (
    UNSORTED_COMPACT_LATTICE,
)
from nnetkit.lattice.lattice import CompactLattice


@dataclass
class Options:
    word_ins_penalty: float = option(0.0, "Add this to the graph cost of each word")


@tool(
    usage="<lattice-rspecifier> <lattice-wspecifier>",
    example="lattice-add-penalty --word-ins-penalty=0.5 ark:1.lats ark:penalized.lats",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Add a cost for each word to lattices."""

    def penalized(_: str, lattice: CompactLattice) -> CompactLattice:
        return add_word_penalty(lattice, options.word_ins_penalty)

    map_table(arguments[0], arguments[1], UNSORTED_COMPACT_LATTICE, penalized)
