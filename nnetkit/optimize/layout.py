"""Undoes the passes that manage memory, so that an optimized computation can be optimized again.

The passes expect the compiler's layout: every matrix is allocated and zeroed before the work
starts, and is freed after it.
"""

from __future__ import annotations

import numpy as np

from nnetkit.computation.accesses import earliest, lifetimes
from nnetkit.computation.commands import COMPRESSIONS, TRANSFERS, Command, CommandType
from nnetkit.optimize.job import Job

_SIZING = (CommandType.ALLOC_MATRIX, CommandType.DEALLOC_MATRIX, CommandType.SWAP_MATRIX)


def restore_layout(job: Job) -> int:
    packed = job.packed
    compressions = packed.is_any(*COMPRESSIONS)
    packed.select(~compressions)
    changes = int(compressions.sum())
    return changes + _restore_sizing(job) if job.options.optimize else changes


def _restore_sizing(job: Job) -> int:
    packed, accesses = job.packed, job.accesses()
    count, end = len(packed.matrices), len(packed.commands)
    first = earliest(count, packed.submatrices[accesses.submatrix, 0], accesses.command, end)
    first = first[first < end]
    zeroings = first[packed.is_zeroing()[first] & packed.is_whole()[packed.commands[first, 1]]]
    is_setup = packed.is_any(*_SIZING)
    is_setup[zeroings] = True

    work = (~is_setup & ~packed.is_any(*TRANSFERS)).nonzero()[0]
    allocations = packed.find(CommandType.ALLOC_MATRIX, CommandType.SWAP_MATRIX)
    is_plain = (
        np.array_equal(np.sort(zeroings), allocations + 1)
        and not packed.is_any(CommandType.SWAP_MATRIX).any()
        and not (work.size and is_setup[work[0] : work[-1]].any())
    )
    if is_plain:
        return 0

    life, wholes = lifetimes(packed), packed.whole_submatrices()
    starts = [
        command
        for whole in wholes[(life.created < end) & ~life.is_input].tolist()
        for command in (
            Command(CommandType.ALLOC_MATRIX, whole),
            Command(CommandType.SET_CONST, whole, alpha=0.0),
        )
    ]
    ends = [
        Command(CommandType.DEALLOC_MATRIX, whole)
        for whole in wholes[(life.created < end) & ~life.is_output].tolist()
    ]
    packed.select(~is_setup)
    packed.insert([0] * len(starts) + [len(packed.commands)] * len(ends), starts + ends)
    return allocations.size
