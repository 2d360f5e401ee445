from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.options import option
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
from nnetkit.cli.lattice._pairs import FLOAT_PAIRS
from nnetkit.cli.tables._entries import Skip, optional_writer
from nnetkit.cli.tool import tool
from nnetkit.io.holders import FLOAT, INT_VECTOR, POSTERIOR
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
)
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.mbr import decode_mbr


@dataclass
class Options:
    one_best_times: bool = option(False, "Write the times of the result's words, not of all slots")


@tool(
    usage="<lattice-rspecifier> <words-wspecifier> [<risk-wspecifier> [<sausage-wspecifier> "
    "[<times-wspecifier>]]]",
    example="lattice-mbr-decode --acoustic-scale=0.1 ark:1.lats ark,t:1.tra '' ark,t:1.sau",
    arguments=(2, 5),
    options=[Options, Scales, WordLogOptions],
)
def main(
    arguments: list[str], options: Options, scales: Scales, log_options: WordLogOptions
) -> None:
    """Write the word ids with the fewest expected errors: minimum Bayes risk decoding.

    The risk is that number of errors. The sausage has the words that compete in each slot, in the
    form of a posterior; the times are each slot's start and end, in frames. '' skips an output.
    """
    rspecifier, *wspecifiers = padded(arguments, 5)
    word_log = WordLog(log_options)
    total_risk, total_words = 0.0, 0

    def handle(key: str, lattice: CompactLattice) -> None:
        nonlocal total_risk, total_words
        sausage = decode_mbr(scales.apply(lattice))
        if not len(sausage.chosen):
            raise Skip(NO_PATH)
        timed = sausage.words()
        ids = [word.word for word in timed]
        word_log.show(key, ids)
        write_if_wanted(words, key, ids)
        write_if_wanted(risks, key, sausage.risk)
        if sausages is not None:
            sausages.write(key, sausage.posteriors())
        if times is not None:
            word_times = np.array([(word.start, word.end) for word in timed])
            times.write(key, word_times if options.one_best_times else sausage.slot_times())
        total_risk += sausage.risk
        total_words += len(ids)

    with (
        optional_writer(wspecifiers[0], INT_VECTOR) as words,
        optional_writer(wspecifiers[1], FLOAT) as risks,
        optional_writer(wspecifiers[2], POSTERIOR) as sausages,
        optional_writer(wspecifiers[3], FLOAT_PAIRS) as times,
    ):
        tally = for_each(rspecifier, COMPACT_LATTICE, handle)
    log.info(
        f"Average Bayes Risk per sentence is {total_risk / tally.done:g} and per word, "
        f"{ratio(total_risk, total_words):g}"
    )
