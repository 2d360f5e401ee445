from __future__ import annotations

from nnetkit.cli.lattice._common import (
    for_each,
    padded,
    write_if_wanted,
)
from nnetkit.cli.tables._entries import optional_writer
from nnetkit.cli.tool import tool
from nnetkit.io.holders import INT_VECTOR
from nnetkit.io.tables import TableWriter
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
)
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.times import depth_per_frame


@tool(
    usage="<lattice-rspecifier> <depth-wspecifier> [<lattice-wspecifier>]",
    example="lattice-depth-per-frame ark:1.lats ark,t:depths.txt",
    arguments=(2, 3),
)
def main(arguments: list[str]) -> None:
    """Write how many arcs cross each frame. The lattices can be passed on to the next tool."""
    rspecifier, depth_wspecifier, lattice_wspecifier = padded(arguments, 3)

    def handle(key: str, lattice: CompactLattice) -> None:
        depths.write(key, depth_per_frame(lattice))
        write_if_wanted(lattices, key, lattice)

    with (
        TableWriter(depth_wspecifier, INT_VECTOR) as depths,
        optional_writer(lattice_wspecifier, COMPACT_LATTICE) as lattices,
    ):
        for_each(rspecifier, COMPACT_LATTICE, handle)
