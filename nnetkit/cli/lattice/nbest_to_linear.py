from __future__ import annotations

from nnetkit.cli.lattice._common import (
    for_each,
    padded,
    write_if_wanted,
)
from nnetkit.cli.tables._entries import Skip, optional_writer
from nnetkit.cli.tool import tool
from nnetkit.io.holders import FLOAT, INT_VECTOR
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
)
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.paths import (
    NOT_ONE_PATH,
    is_one_path,
    only_path,
)


@tool(
    usage="<lattice-rspecifier> <alignment-wspecifier> [<words-wspecifier> "
    "[<graph-cost-wspecifier> [<acoustic-cost-wspecifier>]]]",
    example="lattice-to-nbest --n=10 ark:1.lats ark:- | nbest-to-linear ark:- '' ark,t:-",
    arguments=(2, 5),
)
def main(arguments: list[str]) -> None:
    """Write the alignment, word ids and costs of lattices of one path. '' skips an output."""
    rspecifier, *wspecifiers = padded(arguments, 5)

    def handle(key: str, lattice: CompactLattice) -> None:
        if not is_one_path(lattice):
            raise Skip(NOT_ONE_PATH)
        path = only_path(lattice)
        write_if_wanted(alignments, key, path.alignment)
        write_if_wanted(words, key, path.words)
        write_if_wanted(graph_costs, key, path.graph_cost)
        write_if_wanted(acoustic_costs, key, path.acoustic_cost)

    with (
        optional_writer(wspecifiers[0], INT_VECTOR) as alignments,
        optional_writer(wspecifiers[1], INT_VECTOR) as words,
        optional_writer(wspecifiers[2], FLOAT) as graph_costs,
        optional_writer(wspecifiers[3], FLOAT) as acoustic_costs,
    ):
        for_each(rspecifier, COMPACT_LATTICE, handle)
