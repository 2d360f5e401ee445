from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.errors import UsageError
from nnetkit.base.options import option
from nnetkit.cli.lattice._common import (
    NO_PATH,
    Scales,
    for_each,
)
from nnetkit.cli.tables._entries import Skip
from nnetkit.cli.tool import tool
from nnetkit.io.tables import TableWriter
from nnetkit.lattice.edits import to_compact, to_state_level
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
)
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.paths import best_paths, random_paths


@dataclass
class Options:
    n: int = option(1, "The most paths to write for a lattice")
    random: bool = option(False, "Draw the paths at random, each arc of a state equally often")
    srand: int = option(0, "The seed for --random")


@tool(
    usage="<lattice-rspecifier> <lattice-wspecifier>",
    example="lattice-to-nbest --acoustic-scale=0.1 --n=10 ark:1.lats ark:nbest.lats",
    arguments=2,
    options=[Options, Scales],
)
def main(arguments: list[str], options: Options, scales: Scales) -> None:
    """Write the best paths of each lattice, as lattices with the keys KEY-1, KEY-2 and so on.

    As in Kaldi, a pause joins the word before it. For word times, align the words afterwards.
    """
    if options.n < 1:
        raise UsageError(f"--n must be at least 1, not {options.n}")
    chance = np.random.default_rng(options.srand % 2**32) if options.random else None

    def handle(key: str, lattice: CompactLattice) -> None:
        scaled = scales.apply(lattice)
        paths = random_paths(scaled, options.n, chance) if chance else best_paths(scaled, options.n)
        if not paths:
            raise Skip(NO_PATH)
        for rank, path in enumerate(paths, 1):
            writer.write(f"{key}-{rank}", to_compact(to_state_level(scales.undo(path))))

    with TableWriter(arguments[1], COMPACT_LATTICE) as writer:
        for_each(arguments[0], COMPACT_LATTICE, handle)
