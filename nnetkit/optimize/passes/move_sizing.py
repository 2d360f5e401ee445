"""MoveSizingCommands: a matrix is allocated just before its first use, and freed after its last."""

from __future__ import annotations

import numpy as np

from nnetkit.computation.accesses import earliest, latest
from nnetkit.computation.commands import CommandType
from nnetkit.optimize.job import Job


def move_sizing(job: Job) -> int:
    packed, accesses = job.packed, job.accesses()
    count, end = len(packed.matrices), len(packed.commands)
    allocations = packed.find(CommandType.ALLOC_MATRIX)
    after = (allocations + 1).clip(max=end - 1)
    paired = allocations[packed.is_zeroing()[after]]
    paired = paired[packed.matrix_at(paired) == packed.matrix_at(paired + 1)]
    is_paired_zeroing = np.zeros(end, bool)
    is_paired_zeroing[paired + 1] = True

    matrix = packed.submatrices[accesses.submatrix, 0]
    is_use = ~is_paired_zeroing[accesses.command]
    first = earliest(count, matrix[is_use], accesses.command[is_use], -1)
    last = latest(count, matrix, accesses.command)

    # Command c has place 3c, which leaves a place on each side of it.
    original = 3 * np.arange(end)
    places = original.copy()
    movable = allocations[first[packed.matrix_at(allocations)] >= 0]
    places[movable] = 3 * first[packed.matrix_at(movable)] - 1
    places[paired + 1] = places[paired]
    releases = packed.find(CommandType.DEALLOC_MATRIX)
    releases = releases[last[packed.matrix_at(releases)] >= 0]
    places[releases] = 3 * last[packed.matrix_at(releases)] + 1
    order = places.argsort(kind="stable")
    packed.select(order)
    return 0 if (order == np.arange(end)).all() else movable.size + releases.size
