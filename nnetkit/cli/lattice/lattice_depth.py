from __future__ import annotations

import numpy as np

from nnetkit.base import log
from nnetkit.cli.lattice._common import (
    for_each,
    padded,
    ratio,
    write_if_wanted,
)
from nnetkit.cli.tables._entries import optional_writer
from nnetkit.cli.tool import tool
from nnetkit.io.holders import FLOAT
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
)
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.times import depth_per_frame


@tool(
    usage="<lattice-rspecifier> [<depth-wspecifier>]",
    example="lattice-depth ark:1.lats ark,t:-",
    arguments=(1, 2),
)
def main(arguments: list[str]) -> None:
    """Write how many arcs of each lattice cross a frame on average, and log the overall mean."""
    rspecifier, wspecifier = padded(arguments, 2)
    totals = np.zeros(2, np.int64)

    def handle(key: str, lattice: CompactLattice) -> None:
        depths = depth_per_frame(lattice)
        totals[:] += depths.sum(), len(depths)
        write_if_wanted(writer, key, depths.mean() if len(depths) else 1.0)

    with optional_writer(wspecifier, FLOAT) as writer:
        for_each(rspecifier, COMPACT_LATTICE, handle)
    crossings, frames = totals.tolist()
    # Kaldi's steps/oracle_wer.sh reads this line.
    log.info(f"Overall density is {ratio(crossings, frames):g} over {frames} frames.")
