"""Rules for the order of commands: matrices exist while in use, and are written before read."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nnetkit.base.arrays import BoolArray
from nnetkit.base.errors import NnetkitError
from nnetkit.computation.accesses import WRITE, creations, earliest, latest, releases
from nnetkit.computation.analysis import Analysis
from nnetkit.computation.commands import COMPRESSIONS, BackpropArg, CommandType
from nnetkit.computation.packed import Int64Array, PackedComputation
from nnetkit.nnet.network import Nnet

Fault = tuple[int, str]


def _first(
    is_bad: BoolArray, positions: Int64Array, matrices: Int64Array, message: str
) -> Iterator[Fault]:
    """The first that is bad, if any is. The message has a place for its matrix."""
    if is_bad.any():
        found = is_bad.argmax()
        yield int(positions[found]), message.format(f"m{matrices[found]}")


def order_faults(nnet: Nnet, packed: PackedComputation, analysis: Analysis) -> Iterator[Fault]:
    """The first breach of each rule, with its command's position."""
    yield from _lifetime_faults(packed, analysis)
    yield from _compression_faults(nnet, packed, analysis)
    reads = analysis.first_read
    undefined = (reads <= analysis.first_write) & (reads < analysis.end)
    if undefined.any():
        variable = int(np.where(undefined, reads, analysis.end).argmin())
        yield (
            int(reads[variable]),
            f"it reads {analysis.variables.describe(variable)}, which nothing has written",
        )


def _lifetime_faults(packed: PackedComputation, analysis: Analysis) -> Iterator[Fault]:
    created, freed, _, is_output = analysis.lifetimes
    matrix, at = creations(packed)
    yield from _first(at > created[matrix], at, matrix, "{} is allocated a second time")
    matrix, at = releases(packed)
    yield from _first(at > freed[matrix], at, matrix, "{} is freed a second time")
    yield from _first(at < created[matrix], at, matrix, "{} is freed before it is allocated")
    yield from _first(is_output[matrix], at, matrix, "{} is an output, so it cannot be freed")

    at, submatrix, mode = analysis.accesses
    compressions = packed.find(*COMPRESSIONS)
    for positions, matrix in (
        (at, packed.matrix_of[submatrix]),
        (compressions, packed.matrix_at(compressions)),
    ):
        yield from _first(positions < created[matrix], positions, matrix, "{} is not allocated")
        yield from _first(positions > freed[matrix], positions, matrix, "{} has been freed")

    outputs, matrix = packed.find(CommandType.PROVIDE_OUTPUT), packed.matrix_of[submatrix]
    provided = earliest(created.size, packed.matrix_at(outputs), outputs, analysis.end)
    is_late = (mode & WRITE != 0) & (at > provided[matrix])
    yield from _first(is_late, at, matrix, "{} is changed after it was given as an output")


def _compression_faults(
    nnet: Nnet, packed: PackedComputation, analysis: Analysis
) -> Iterator[Fault]:
    count, end, lifetime = len(packed.matrices), analysis.end, analysis.lifetimes
    compressions, decompressions = (packed.find(kind) for kind in COMPRESSIONS)
    if not (compressions.size or decompressions.size):
        return
    matrix = packed.matrix_at(compressions)
    compressed_at = earliest(count, matrix, compressions, end)
    yield from _first(
        compressions > compressed_at[matrix], compressions, matrix, "{} is compressed a second time"
    )
    yield from _first(
        lifetime.is_output[matrix], compressions, matrix, "{} is an output, and is compressed"
    )
    keeps_signs = np.zeros(count, bool)
    keeps_signs[matrix] = packed.alphas[compressions] == 0
    matrix = packed.matrix_at(decompressions)
    decompressed_at = earliest(count, matrix, decompressions, end)
    is_plain = (decompressions < compressed_at[matrix]) | (decompressions > decompressed_at[matrix])
    yield from _first(is_plain, decompressions, matrix, "{} is not compressed")

    at, submatrix, _ = analysis.accesses
    used = packed.matrix_of[submatrix]
    for matrix, positions in ((used, at), releases(packed)):
        is_compressed = (positions > compressed_at[matrix]) & (positions < decompressed_at[matrix])
        yield from _first(is_compressed, positions, matrix, "{} is still compressed")

    # Where only signs were kept, the one reader allowed is a backprop that needs no more.
    is_sign_read = keeps_signs[used] & (at > decompressed_at[used])
    backprops = is_sign_read & (packed.types[at] == CommandType.BACKPROP)
    needs_signs_only = np.array([each.backward_reads_signs_only for each in nnet.components], bool)
    operands = packed.commands[at[backprops]]
    is_output_operand = operands[:, BackpropArg.OUTPUT] == submatrix[backprops]
    is_sign_read[backprops] = ~(
        needs_signs_only[operands[:, BackpropArg.COMPONENT]] & is_output_operand
    )
    yield from _first(is_sign_read, at, used, "only the signs of {} were kept")


def check_all_used(analysis: Analysis, min_proportion: float) -> None:
    """Only MatrixExtender's padding may go untouched; anything else means a command is missing."""
    variables = analysis.variables
    accessed = latest(analysis.lifetimes.created.size, variables.matrix, analysis.last_access)
    if (accessed[1:] < 0).any():
        raise NnetkitError(f"no command uses matrix m{(accessed[1:] < 0).argmax() + 1}")
    unused = (analysis.last_access < 0) & ~variables.may_be_padding(min_proportion)
    if unused.any():
        first_unused = variables.describe(int(unused.argmax()))
        raise NnetkitError(
            f"no command uses {first_unused}, which starts too early to be "
            f"padding (the first {min_proportion:.0%} of a matrix's rows cannot be)"
        )
