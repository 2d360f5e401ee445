from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import quoted
from nnetkit.base.options import option
from nnetkit.cli.lattice._common import (
    CtmOptions,
    for_each,
    open_ctm,
)
from nnetkit.cli.tables._entries import Skip
from nnetkit.cli.tool import tool
from nnetkit.io.text import encode_text
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
)
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.paths import (
    NOT_ONE_PATH,
    is_one_path,
)
from nnetkit.lattice.times import timed_words


@dataclass
class Options:
    print_silence: bool = option(False, "Also write the pauses, as word 0")
    precision: int = option(2, "Decimal places of times; a short --frame-shift gets more")


@tool(
    usage="<lattice-rspecifier> <ctm-file>",
    example="lattice-1best ark:1.lats ark:- | "
    "lattice-align-words word_boundary.int final.mdl ark:- ark:- | nbest-to-ctm ark:- 1.ctm",
    arguments=2,
    options=[Options, CtmOptions],
)
def main(arguments: list[str], options: Options, ctm: CtmOptions) -> None:
    """Write the word ids and times of word-aligned lattices of one path, as CTM."""
    # As in Kaldi, the default shift of 0.01 already gets three.
    needed_digits = 4 if ctm.frame_shift < 0.001 else 3 if ctm.frame_shift <= 0.01 else 0
    digits = max(options.precision, needed_digits)

    def handle(key: str, lattice: CompactLattice) -> None:
        if not is_one_path(lattice):
            raise Skip(NOT_ONE_PATH)
        if lattice.finals["length"][-1]:
            log.warn(f"the times of {quoted(key, 200)} are rough: its words are not aligned")
        for word, start, end, _ in timed_words(lattice, options.print_silence):
            output.write(encode_text(ctm.line(key, start, end, word, digits) + "\n"))

    with open_ctm(arguments[1]) as output:
        for_each(arguments[0], COMPACT_LATTICE, handle)
