from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.options import option
from nnetkit.cli.lattice._common import (
    NO_PATH,
    Scales,
)
from nnetkit.cli.tables._entries import Skip, map_table
from nnetkit.cli.tool import tool
from nnetkit.lattice.edits import add_word_penalty
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
)
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.paths import best_paths


@dataclass
class Options:
    word_ins_penalty: float = option(0.0, "A cost for each word, which counts only for the choice")


@tool(
    usage="<lattice-rspecifier> <lattice-wspecifier>",
    example="lattice-1best --acoustic-scale=0.1 ark:1.lats ark:best.lats",
    arguments=2,
    options=[Options, Scales],
)
def main(arguments: list[str], options: Options, scales: Scales) -> None:
    """Keep only the best path of each lattice, with its costs as they were."""
    penalty = options.word_ins_penalty

    def best(_: str, lattice: CompactLattice) -> CompactLattice:
        paths = best_paths(add_word_penalty(scales.apply(lattice), penalty), 1)
        if not paths:
            raise Skip(NO_PATH)
        return scales.undo(add_word_penalty(paths[0], -penalty))

    map_table(arguments[0], arguments[1], COMPACT_LATTICE, best)
