from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.options import option
from nnetkit.cli.lattice._common import (
    NO_PATH,
    CtmOptions,
    Scales,
    for_each,
    open_ctm,
    padded,
    ratio,
)
from nnetkit.cli.lattice._pairs import FLOAT_PAIRS
from nnetkit.cli.tables._entries import Skip, found_in, optional_lookup
from nnetkit.cli.tool import tool
from nnetkit.io.holders import INT_VECTOR
from nnetkit.io.text import encode_text
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
)
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.mbr import decode_mbr


@dataclass
class Options:
    decode_mbr: bool = option(True, "Take the words with the fewest expected errors")
    print_silence: bool = option(False, "Also write the gaps between words, as word 0")
    confidence_digits: int = option(2, "Decimal places of confidences, and of times")


@tool(
    usage="<lattice-rspecifier> [<words-rspecifier> [<times-rspecifier>]] <ctm-file>",
    example="lattice-to-ctm-conf --acoustic-scale=0.1 --frame-shift=0.03 ark:1.lats 1.ctm",
    arguments=(2, 4),
    options=[Options, Scales, CtmOptions],
)
def main(arguments: list[str], options: Options, scales: Scales, ctm: CtmOptions) -> None:
    """Write the word ids of each lattice with times and confidences, as CTM.

    The times are rough unless the words are aligned first. Decoding starts from the given words,
    or from the best path; --decode-mbr=false keeps those. Given times only select utterances.
    """
    rspecifier, words_rspecifier, times_rspecifier = padded(arguments[:-1], 3)
    digits = options.confidence_digits
    total_risk, total_words = 0.0, 0

    def handle(key: str, lattice: CompactLattice) -> None:
        nonlocal total_risk, total_words
        start = None if given_words is None else found_in(given_words, key).tolist()
        if given_times is not None:
            found_in(given_times, key)
        sausage = decode_mbr(scales.apply(lattice), words=start, improve=options.decode_mbr)
        if not len(sausage.chosen):
            raise Skip(NO_PATH)
        words = sausage.words(options.print_silence)
        for word in words:
            line = ctm.line(key, word.start, word.end, word.word, digits)
            output.write(encode_text(f"{line} {word.confidence:.{digits}f}\n"))
        confidence = ratio(sum(word.confidence for word in words), len(words))
        log.info(
            f"For utterance {key}, Bayes Risk {sausage.risk:g}, avg. confidence per-word "
            f"{confidence:g}"
        )
        total_risk += sausage.risk
        total_words += len(words)

    with (
        open_ctm(arguments[-1]) as output,
        optional_lookup(words_rspecifier, INT_VECTOR) as given_words,
        optional_lookup(times_rspecifier, FLOAT_PAIRS) as given_times,
    ):
        tally = for_each(rspecifier, COMPACT_LATTICE, handle)
    log.info(
        f"Overall average Bayes Risk per sentence is {total_risk / tally.done:g} and per word, "
        f"{ratio(total_risk, total_words):g}"
    )
