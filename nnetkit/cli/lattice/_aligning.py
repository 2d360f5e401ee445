"""What the two tools for word alignment share."""

from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.options import ignored_option, option
from nnetkit.cli.lattice._common import for_each
from nnetkit.cli.tables._entries import Skip
from nnetkit.io.tables import TableWriter
from nnetkit.lattice.files import COMPACT_LATTICE
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.word_alignment import WordAligner


@dataclass
class AlignedOutputOptions:
    output_error_lats: bool = option(True, "Also write lattices that are only partly aligned")
    output_if_empty: bool = option(False, "Write a lattice as it came if none of it can be aligned")
    test: bool = ignored_option(False, "it turns on Kaldi's self-test")


def align_table(
    aligner: WordAligner, rspecifier: str, wspecifier: str, options: AlignedOutputOptions
) -> None:
    clean = 0

    def handle(key: str, lattice: CompactLattice) -> None:
        nonlocal clean
        aligned, problem = aligner.align(lattice)
        if not problem:
            clean += 1
        elif not aligned.num_states and lattice.num_states and options.output_if_empty:
            log.warn(f"{quoted(key, 200)} is written unaligned: {problem}")
            aligned = lattice
        elif aligned.num_states and options.output_error_lats:
            log.warn(f"{quoted(key, 200)} is only partly aligned: {problem}")
        else:
            raise Skip(problem)
        writer.write(key, aligned)

    with TableWriter(wspecifier, COMPACT_LATTICE) as writer:
        tally = for_each(rspecifier, COMPACT_LATTICE, handle)
        faulty = tally.done + tally.skipped - clean
        log.info(f"Successfully aligned {clean} lattices; {faulty} had errors.")
        if faulty >= clean:
            raise NnetkitError(
                f"{faulty} of the {faulty + clean} lattices in {tally.source} did not align; were "
                "they made with this model and these words?"
            )
