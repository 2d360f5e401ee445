"""Rules for the order of commands: matrices exist while in use, and are written before read."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nnetkit.base.arrays import BoolArray
from nnetkit.base.errors import NnetkitError
from nnetkit.computation.accesses import WRITE, creations, earliest, latest, releases
from nnetkit.computation.analysis import Analysis
from nnetkit.computation.commands import COMPRESSIONS, CommandType
from nnetkit.computation.packed import PackedComputation, Table
from nnetkit.nnet.network import Nnet

Fault = tuple[int, str]


def _first(is_bad: BoolArray, positions: Table, matrices: Table, message: str) -> Iterator[Fault]:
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
        cell = int(np.where(undefined, reads, analysis.end).argmin())
        yield (
            int(reads[cell]),
            f"it reads {analysis.cells.describe(cell)}, which nothing has written",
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
        (at, packed.submatrices[submatrix, 0]),
        (compressions, packed.matrix_at(compressions)),
    ):
        yield from _first(positions < created[matrix], positions, matrix, "{} is not allocated")
        yield from _first(positions > freed[matrix], positions, matrix, "{} has been freed")

    outputs, matrix = packed.find(CommandType.PROVIDE_OUTPUT), packed.submatrices[submatrix, 0]
    provided = earliest(created.size, packed.matrix_at(outputs), outputs, analysis.end)
    is_late = (mode & WRITE != 0) & (at > provided[matrix])
    yield from _first(is_late, at, matrix, "{} is changed after it was given as an output")


def _compression_faults(
    nnet: Nnet, packed: PackedComputation, analysis: Analysis
) -> Iterator[Fault]:
    count, end, life = len(packed.matrices), analysis.end, analysis.lifetimes
    packs, unpacks = (packed.find(kind) for kind in COMPRESSIONS)
    if not (packs.size or unpacks.size):
        return
    matrix = packed.matrix_at(packs)
    packed_at = earliest(count, matrix, packs, end)
    yield from _first(packs > packed_at[matrix], packs, matrix, "{} is compressed a second time")
    yield from _first(life.is_output[matrix], packs, matrix, "{} is an output, and is compressed")
    keeps_signs = np.zeros(count, bool)
    keeps_signs[matrix] = packed.alphas[packs] == 0
    matrix = packed.matrix_at(unpacks)
    unpacked_at = earliest(count, matrix, unpacks, end)
    is_plain = (unpacks < packed_at[matrix]) | (unpacks > unpacked_at[matrix])
    yield from _first(is_plain, unpacks, matrix, "{} is not compressed")

    at, submatrix, _ = analysis.accesses
    used = packed.submatrices[submatrix, 0]
    for matrix, positions in ((used, at), releases(packed)):
        is_packed = (positions > packed_at[matrix]) & (positions < unpacked_at[matrix])
        yield from _first(is_packed, positions, matrix, "{} is still compressed")

    is_sign_read = keeps_signs[used] & (at > unpacked_at[used])
    backprops = is_sign_read & (packed.types[at] == CommandType.BACKPROP)
    content = np.array([each.backward_reads_signs_only for each in nnet.components], bool)
    operands = packed.commands[at[backprops]]
    is_sign_read[backprops] = ~content[operands[:, 1]] | (operands[:, 4] != submatrix[backprops])
    yield from _first(is_sign_read, at, used, "only the signs of {} were kept")


def check_all_used(analysis: Analysis, min_proportion: float) -> None:
    """Only MatrixExtender's padding may go untouched; anything else means a command is missing."""
    cells = analysis.cells
    accessed = latest(analysis.lifetimes.created.size, cells.matrix, analysis.last_access)
    if (accessed[1:] < 0).any():
        raise NnetkitError(f"no command uses matrix m{(accessed[1:] < 0).argmax() + 1}")
    unused = (analysis.last_access < 0) & ~cells.may_be_padding(min_proportion)
    if unused.any():
        raise NnetkitError(
            f"no command uses {cells.describe(int(unused.argmax()))}, which starts too early to be "
            f"padding (the first {min_proportion:.0%} of a matrix's rows cannot be)"
        )
