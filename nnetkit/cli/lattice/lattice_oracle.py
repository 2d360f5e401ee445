from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.cli.lattice._common import (
    NO_PATH,
    WordLog,
    WordLogOptions,
    for_each,
    padded,
    ratio,
    write_if_wanted,
)
from nnetkit.cli.tables._entries import Skip, found_in, optional_writer
from nnetkit.cli.tool import tool
from nnetkit.fst.symbols import Symbols
from nnetkit.io.holders import INT, INT_VECTOR
from nnetkit.io.tables import RandomAccessReader
from nnetkit.io.text import read_lines
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
)
from nnetkit.lattice.lattice import CompactLattice
from nnetkit.lattice.oracle import find_oracle


@dataclass
class Options:
    wildcard_symbols: str = option("", "Word ids that are never errors, separated by colons")
    wildcard_symbols_list: str = option("", "A file of such words; needs --word-symbol-table")
    write_lattices: str = option("", "A wspecifier for the closest paths, as lattices")


@tool(
    usage="<lattice-rspecifier> <reference-rspecifier> <words-wspecifier> [<errors-wspecifier>]",
    example="lattice-oracle ark:1.lats ark:text.int ark,t:oracle.tra",
    arguments=(3, 4),
    options=[Options, WordLogOptions],
)
def main(arguments: list[str], options: Options, log_options: WordLogOptions) -> None:
    """Write each lattice's word ids that are closest to a reference, and log the error rate."""
    rspecifier, reference_rspecifier, words_wspecifier, errors_wspecifier = padded(arguments, 4)
    word_log = WordLog(log_options)
    wildcards = _wildcards(options, word_log.symbols)
    totals = np.zeros(4, np.int64)

    def handle(key: str, lattice: CompactLattice) -> None:
        oracle = find_oracle(lattice, found_in(references, key).tolist(), wildcards)
        if oracle is None:
            raise Skip(NO_PATH)
        counts = len(oracle.reference), oracle.insertions, oracle.deletions, oracle.substitutions
        totals[:] += counts
        log.info(f"{_summary(*counts)} sub ]")
        word_log.show(f"{key} (oracle)", oracle.words)
        word_log.show(f"{key} (reference)", oracle.reference)
        write_if_wanted(words, key, oracle.words)
        write_if_wanted(errors, key, oracle.errors)
        write_if_wanted(paths, key, oracle.path)

    with (
        optional_writer(words_wspecifier, INT_VECTOR) as words,
        optional_writer(errors_wspecifier, INT) as errors,
        optional_writer(options.write_lattices, COMPACT_LATTICE) as paths,
        RandomAccessReader(reference_rspecifier, INT_VECTOR) as references,
    ):
        for_each(rspecifier, COMPACT_LATTICE, handle)
    log.info(f"Overall {_summary(*totals.tolist())} substitutions ]")


def _summary(words: int, insertions: int, deletions: int, substitutions: int) -> str:
    """Kaldi's steps/oracle_wer.sh reads these fields by their places."""
    errors = insertions + deletions + substitutions
    return (
        f"%WER {ratio(100 * errors, words):g} [ {errors} / {words}, {insertions} insertions, "
        f"{deletions} deletions, {substitutions}"
    )


def _wildcards(options: Options, symbols: Symbols | None) -> list[int]:
    fields = options.wildcard_symbols.split(":") if options.wildcard_symbols else []
    if not all(field.isdecimal() and len(field) < 10 for field in fields):
        raise UsageError(
            f"--wildcard-symbols takes word ids such as 3:7, not {quoted(options.wildcard_symbols)}"
        )
    wildcards = [int(field) for field in fields]
    if options.wildcard_symbols_list:
        if symbols is None:
            raise UsageError("--wildcard-symbols-list needs --word-symbol-table")
        ids = {name: number for number, name in symbols.names.items() if number < 2**31}
        lines = read_lines(options.wildcard_symbols_list, keep_bytes=True)
        for word in filter(None, map(str.strip, lines)):
            if word not in ids:
                raise NnetkitError(f"{symbols.source} lacks the wildcard {quoted(word)}")
            wildcards.append(ids[word])
    return wildcards
