from __future__ import annotations

import numpy as np

from nnetkit.base import log
from nnetkit.cli.lattice._common import (
    NO_PATH,
    Scales,
    WordLog,
    WordLogOptions,
    for_each,
    padded,
    ratio,
    write_if_wanted,
)
from nnetkit.cli.tables._entries import Skip, optional_writer
from nnetkit.cli.tool import tool
from nnetkit.io.holders import INT_VECTOR
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
)
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.paths import best_path


@tool(
    usage="<lattice-rspecifier> [<words-wspecifier> [<alignment-wspecifier>]]",
    example="lattice-best-path --acoustic-scale=0.1 ark:1.lats ark,t:1.tra ark:1.ali",
    arguments=(1, 3),
    options=[Scales, WordLogOptions],
)
def main(arguments: list[str], scales: Scales, log_options: WordLogOptions) -> None:
    """Write the word ids and the alignment of each lattice's best path."""
    rspecifier, words_wspecifier, alignment_wspecifier = padded(arguments, 3)
    word_log = WordLog(log_options)
    totals = np.zeros(3)

    def handle(key: str, lattice: CompactLattice) -> None:
        path = best_path(scales.apply(lattice))
        if path is None:
            raise Skip(NO_PATH)
        graph, acoustic, frames = path.graph_cost, path.acoustic_cost, len(path.alignment)
        totals[:] += graph, acoustic, frames
        log.info(
            f"For utterance {key}, best cost {graph:g} + {acoustic:g} = {graph + acoustic:g} "
            f"over {frames} frames."
        )
        word_log.show(key, path.words)
        write_if_wanted(words, key, path.words)
        write_if_wanted(alignments, key, path.alignment)

    with (
        optional_writer(words_wspecifier, INT_VECTOR) as words,
        optional_writer(alignment_wspecifier, INT_VECTOR) as alignments,
    ):
        for_each(rspecifier, COMPACT_LATTICE, handle)
    graph, acoustic = (ratio(cost, totals[2]) for cost in totals[:2])
    log.info(
        f"Overall cost per frame is {graph + acoustic:g} = {graph:g} [graph] + {acoustic:g} "
        f"[acoustic] over {totals[2]:.0f} frames."
    )
