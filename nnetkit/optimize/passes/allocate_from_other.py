"""RemoveUnnecessaryAllocation: a new matrix takes the memory of the last freed one of its shape."""

from __future__ import annotations

from nnetkit.computation.commands import CommandType
from nnetkit.optimize.context import PassContext


def allocate_from_other(context: PassContext) -> int:
    packed = context.packed
    sizing = packed.find(CommandType.ALLOC_MATRIX, CommandType.DEALLOC_MATRIX)
    frees = (packed.types[sizing] == CommandType.DEALLOC_MATRIX).tolist()
    shapes = zip(*packed.matrices[packed.matrix_at(sizing)].T.tolist())
    spare: dict[tuple[int, ...], list[int]] = {}
    donors, receivers = [], []
    for position, is_free, shape in zip(sizing.tolist(), frees, shapes):
        if is_free:
            spare.setdefault(shape, []).append(position)
        elif spare.get(shape):
            donors.append(spare[shape].pop())
            receivers.append(position)
    # Each allocation becomes a swap with the freed matrix, whose deallocation goes.
    packed.commands[receivers, 2] = packed.commands[donors, 1]
    packed.types[receivers] = CommandType.SWAP_MATRIX
    packed.types[donors] = CommandType.NO_OPERATION
    return len(receivers)
