from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, located
from nnetkit.base.options import ignored_option, option
from nnetkit.cli.tool import tool
from nnetkit.fst.symbols import read_symbols
from nnetkit.io.files import input_name
from nnetkit.lm.arpa import read_arpa, read_numbered_arpa
from nnetkit.lm.const_arpa import NO_UNK, to_const_arpa
from nnetkit.lm.const_arpa_file import write_const_arpa


@dataclass
class Options:
    bos_symbol: int = option(-1, "The number of <s>; needed without --read-symbol-table")
    eos_symbol: int = option(-1, "The number of </s>; needed without --read-symbol-table")
    unk_symbol: int = option(
        NO_UNK, "The number of the word that stands in for unknown ones, or -1 for none"
    )
    read_symbol_table: str = option("", "words.txt, for a model whose words are not numbers")
    max_arpa_warnings: int = ignored_option(30, "each kind of fault gets one warning")


@tool(
    usage="<arpa-in> <const-arpa-out>",
    example="arpa-to-const-arpa --read-symbol-table=lm/words.txt lm/big.arpa.gz G.carpa",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Convert an ARPA language model to the const-arpa form that rescoring reads.

    The model may be gzipped. As in Kaldi, its words are numbers, unless --read-symbol-table gives
    their table. N-grams with a word that the table lacks are left out, with a warning.
    """
    source, target = arguments
    bos, eos = options.bos_symbol, options.eos_symbol
    if options.read_symbol_table:
        table = read_symbols(options.read_symbol_table)
        numbers = {name: number for number, name in table.names.items()}
        bos = numbers.get("<s>", -1) if bos == -1 else bos
        eos = numbers.get("</s>", -1) if eos == -1 else eos
        if -1 in (bos, eos):
            raise NnetkitError(f"{table.source} lacks <s> or </s>")
        model, _ = read_arpa(source, numbers)
    elif -1 in (bos, eos):
        raise UsageError("give --bos-symbol and --eos-symbol, or else --read-symbol-table")
    else:
        model = read_numbered_arpa(source)
    with located(input_name(source)):
        const_arpa = to_const_arpa(model, bos, eos, options.unk_symbol)
    write_const_arpa(target, const_arpa)
    log.info(f"Wrote {len(model.words) - 1} n-grams of up to {model.order} words.")
