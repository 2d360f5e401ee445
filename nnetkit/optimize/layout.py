"""Undoes the passes that manage memory, so that an optimized computation can be optimized again.

The passes expect the compiler's layout: every matrix is allocated and zeroed before the work
starts, and is freed after it.
"""

from __future__ import annotations

import numpy as np

from nnetkit.computation.accesses import earliest, lifetimes
from nnetkit.computation.commands import COMPRESSIONS, TRANSFERS, Command, CommandType
from nnetkit.optimize.context import PassContext

_SIZING = (CommandType.ALLOC_MATRIX, CommandType.DEALLOC_MATRIX, CommandType.SWAP_MATRIX)


def restore_layout(context: PassContext) -> int:
    packed = context.packed
    compressions = packed.is_any(*COMPRESSIONS)
    packed.select(~compressions)
    changes = int(compressions.sum())
    return changes + _restore_sizing(context) if context.options.optimize else changes


def _restore_sizing(context: PassContext) -> int:
    packed, accesses = context.packed, context.accesses()
    count, end = len(packed.matrices), len(packed.commands)
    # The setup is the sizing commands, and each zeroing that is the first access to its matrix.
    first = earliest(count, packed.matrix_of[accesses.submatrix], accesses.command, end)
    first = first[first < end]
    zeroings = first[packed.is_zeroing()[first] & packed.is_whole()[packed.commands[first, 1]]]
    is_setup = packed.is_any(*_SIZING)
    is_setup[zeroings] = True

    work = (~is_setup & ~packed.is_any(*TRANSFERS)).nonzero()[0]
    allocations = packed.find(CommandType.ALLOC_MATRIX, CommandType.SWAP_MATRIX)
    has_compilers_layout = (
        np.array_equal(np.sort(zeroings), allocations + 1)
        and not packed.is_any(CommandType.SWAP_MATRIX).any()
        and not (work.size and is_setup[work[0] : work[-1]].any())
    )
    if has_compilers_layout:
        return 0

    lifetime, whole_submatrices = lifetimes(packed), packed.whole_submatrices()
    starts = [
        command
        for whole in whole_submatrices[(lifetime.created < end) & ~lifetime.is_input].tolist()
        for command in (
            Command(CommandType.ALLOC_MATRIX, whole),
            Command(CommandType.SET_CONST, whole, alpha=0.0),
        )
    ]
    ends = [
        Command(CommandType.DEALLOC_MATRIX, whole)
        for whole in whole_submatrices[(lifetime.created < end) & ~lifetime.is_output].tolist()
    ]
    packed.select(~is_setup)
    packed.insert([0] * len(starts) + [len(packed.commands)] * len(ends), starts + ends)
    return allocations.size
