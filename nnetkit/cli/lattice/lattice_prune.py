from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import quoted
from nnetkit.base.options import option
from nnetkit.cli.lattice._common import (
    NO_PATH,
    AcousticScale,
)
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.lattice.edits import prune
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
)
from nnetkit.lattice.lattice import CompactLattice


@dataclass
class Options:
    beam: float = option(10.0, "Keep what is on a path within this cost of the best, once scaled")


@tool(
    usage="<lattice-rspecifier> <lattice-wspecifier>",
    example="lattice-prune --acoustic-scale=0.1 --beam=4 ark:1.lats ark:pruned.lats",
    arguments=2,
    options=[Options, AcousticScale],
)
def main(arguments: list[str], options: Options, scales: AcousticScale) -> None:
    """Remove the unlikely states and arcs of lattices."""
    sizes = []

    def pruned(key: str, lattice: CompactLattice) -> CompactLattice:
        kept = scales.undo(prune(scales.apply(lattice), options.beam))
        if not kept.num_states:
            log.warn(f"{quoted(key, 200)} is left empty: {NO_PATH}")
        sizes.append((lattice.num_states, kept.num_states, len(lattice.arcs), len(kept.arcs)))
        return kept

    map_table(arguments[0], arguments[1], COMPACT_LATTICE, pruned)
    states, kept_states, arcs, kept_arcs = np.mean(sizes, axis=0)
    log.info(
        f"Overall, pruned from on average {states:g} to {kept_states:g} states, and from {arcs:g} "
        f"to {kept_arcs:g} arcs, over {len(sizes)} utterances."
    )
