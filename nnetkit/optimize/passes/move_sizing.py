"""MoveSizingCommands: a matrix is allocated just before its first use, and freed after its last."""

from __future__ import annotations

import numpy as np

from nnetkit.computation.accesses import earliest, latest
from nnetkit.computation.commands import CommandType
from nnetkit.optimize.context import PassContext


def move_sizing(context: PassContext) -> int:
    packed, accesses = context.packed, context.accesses()
    count, end = len(packed.matrices), len(packed.commands)
    allocations = packed.find(CommandType.ALLOC_MATRIX)

    # A zeroing that directly follows its matrix's allocation moves along with it.
    following = (allocations + 1).clip(max=end - 1)
    zeroed = allocations[packed.is_zeroing()[following]]
    zeroed = zeroed[packed.matrix_at(zeroed) == packed.matrix_at(zeroed + 1)]
    moves_along = np.zeros(end, bool)
    moves_along[zeroed + 1] = True

    matrix = packed.matrix_of[accesses.submatrix]
    is_use = ~moves_along[accesses.command]
    first_use = earliest(count, matrix[is_use], accesses.command[is_use], -1)
    last_access = latest(count, matrix, accesses.command)

    # The commands are sorted by a key. Command c has 3c, which leaves one free on each side of it.
    keys = 3 * np.arange(end)
    allocations = allocations[first_use[packed.matrix_at(allocations)] >= 0]
    keys[allocations] = 3 * first_use[packed.matrix_at(allocations)] - 1
    keys[zeroed + 1] = keys[zeroed]
    deallocations = packed.find(CommandType.DEALLOC_MATRIX)
    deallocations = deallocations[last_access[packed.matrix_at(deallocations)] >= 0]
    keys[deallocations] = 3 * last_access[packed.matrix_at(deallocations)] + 1
    order = keys.argsort(kind="stable")
    packed.select(order)
    return 0 if (order == np.arange(end)).all() else allocations.size + deallocations.size
