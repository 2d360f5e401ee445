from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import found_in, map_table
from nnetkit.cli.tool import tool
from nnetkit.decode.error_rate import align_words
from nnetkit.io.holders import TOKEN_VECTOR
from nnetkit.io.tables import RandomAccessReader


@dataclass
class Options:
    special_symbol: str = option("<eps>", "What stands opposite an inserted or deleted word")
    separator: str = option(";", "What stands between two pairs")


@tool(
    usage="<reference-rspecifier> <hypothesis-rspecifier> <pairs-wspecifier>",
    example="align-text ark:data/test/text ark:hyp.txt ark,t:-",
    arguments=3,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Pair up the words of references and hypotheses, as in `key a a ; b <eps> ; c d`."""
    gap = options.special_symbol

    def paired(key: str, reference: list[str]) -> list[str]:
        hypothesis = found_in(hypotheses, key)
        if gap in reference or gap in hypothesis:
            raise NnetkitError(f"{quoted(gap)} is among the words; choose another --special-symbol")
        tokens = []
        for wanted, given in align_words(reference, hypothesis):
            tokens += [wanted or gap, given or gap, options.separator]
        return tokens[:-1]

    with RandomAccessReader(arguments[1], TOKEN_VECTOR) as hypotheses:
        map_table(arguments[0], arguments[2], TOKEN_VECTOR, paired)
