"""What vector-sum and matrix-sum share: the sums of tables, of one table, and of single files."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import FileOptions, Skip, Tally, are_tables, map_table, write_value
from nnetkit.features.checks import check_finite
from nnetkit.io.files import input_name, is_specifier
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.scripts import read_value
from nnetkit.io.tables import RandomAccessReader, TableReader

Holder = ObjectHolder[FloatArray]


@dataclass
class SumOptions(FileOptions):
    average: bool = option(False, "Divide by the number of terms")


def _add_to(total: FloatArray, term: FloatArray, scale: float = 1.0) -> None:
    if term.shape != total.shape:
        found, wanted = (" x ".join(map(str, each.shape)) for each in (term, total))
        raise NnetkitError(f"it has {found} values, but the first term has {wanted}")
    check_finite(term, "the term")
    total += scale * term


def sum_of_table(rspecifier: str, holder: Holder) -> tuple[FloatArray, int]:
    """In double precision, with the number of terms."""
    total: FloatArray = np.zeros(0)
    with TableReader(rspecifier, holder) as reader:
        tally = Tally(reader)
        for key, term in log.progress(reader):
            with tally.entry(key):
                if not term.size:
                    raise Skip("it is empty")
                if not total.size:
                    total = np.zeros(term.shape)
                _add_to(total, term)
        tally.finish()
    return total, tally.done


def _sum_of_files(rxfilenames: Sequence[str], holder: Holder, scales: list[float]) -> FloatArray:
    total: FloatArray = np.zeros(0)
    for number, (rxfilename, scale) in enumerate(zip(rxfilenames, scales)):
        term = read_value(rxfilename, holder)
        if number == 0:
            total = np.zeros(term.shape)
        with located(input_name(rxfilename)):
            _add_to(total, term, scale)
    return total


def _sum_by_key(
    rspecifiers: Sequence[str], wspecifier: str, holder: Holder, scales: list[float], average: bool
) -> None:
    """The keys are those of the first table. As in Kaldi, the others may lack fewer than half."""
    num_sums = num_missing = 0
    with ExitStack() as stack:
        others = [stack.enter_context(RandomAccessReader(each, holder)) for each in rspecifiers[1:]]

        def sum_for(key: str, first: FloatArray) -> FloatArray:
            nonlocal num_sums, num_missing
            total, terms = np.zeros(first.shape), 1
            _add_to(total, first, scales[0])
            for table, scale in zip(others, scales[1:]):
                if (term := table.get(key)) is None:
                    log.warn(f"{table.name} has no entry {quoted(key, 200)}; the sum lacks it")
                    continue
                with located(table.name):
                    _add_to(total, term, scale)
                terms += 1
            num_sums += 1
            num_missing += len(rspecifiers) - terms
            return (total / terms if average else total).astype(np.float32)

        map_table(rspecifiers[0], wspecifier, holder, sum_for)
    if 2 * num_missing >= num_sums:
        raise NnetkitError(f"the {num_sums} sums lack {num_missing} terms; do the keys match?")


def write_sum(
    arguments: list[str],
    holder: Holder,
    options: SumOptions,
    first_scales: Sequence[float] = (1, 1),
) -> None:
    """`first_scales` multiply the first two inputs."""
    *sources, target = arguments
    scales = [*first_scales, *[1.0] * len(sources)]
    with np.errstate(all="ignore"):
        if len(sources) == 1 and is_specifier(sources[0]) and not is_specifier(target):
            total, count = sum_of_table(sources[0], holder)
            total *= scales[0]
        elif are_tables(*arguments):
            return _sum_by_key(sources, target, holder, scales, options.average)
        else:
            total, count = _sum_of_files(sources, holder, scales), len(sources)
        result = (total / count if options.average else total).astype(np.float32)
    write_value(target, holder, result, options.binary)
