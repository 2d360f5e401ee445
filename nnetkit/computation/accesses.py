"""Which submatrices each command reads and writes, and when each matrix exists."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import BoolArray
from nnetkit.computation import commands as kinds
from nnetkit.computation.commands import CommandType
from nnetkit.computation.packed import PackedComputation, Table
from nnetkit.nnet.component import Property
from nnetkit.nnet.network import Nnet

READ, WRITE = 1, 2
UPDATE = READ | WRITE

_NEVER = np.int64(2**62)


def _mode_table() -> Table:
    modes = np.zeros((len(CommandType), 8), np.int64)
    modes[[CommandType.SET_CONST, CommandType.ACCEPT_INPUT, CommandType.COPY_ROWS_MULTI], 1] = WRITE
    modes[[CommandType.PROVIDE_OUTPUT, *kinds.SCATTER_COMMANDS], 1] = READ
    modes[CommandType.ADD_ROWS_MULTI, 1] = UPDATE
    modes[[CommandType.MATRIX_COPY, CommandType.COPY_ROWS], 1:3] = WRITE, READ
    adds = [CommandType.MATRIX_ADD, CommandType.ADD_ROWS, CommandType.ADD_ROW_RANGES]
    modes[adds, 1:3] = UPDATE, READ
    modes[CommandType.PROPAGATE, 3:5] = READ, WRITE
    modes[list(kinds.BACKPROPS), 3:7] = READ, READ, READ, WRITE
    return modes


_MODES = _mode_table()


class Accesses(NamedTuple):
    """One entry for each operand, in the order of the commands.

    Sizing and compression change no value, so they have none.
    """

    command: Table
    submatrix: Table
    mode: Table


def component_properties(nnet: Nnet) -> Table:
    return np.array([int(component.properties) for component in nnet.components], np.int64)


def having(properties: Table, packed: PackedComputation, positions: Table, flag: Property) -> Table:
    """Those of some propagate or backprop commands whose component has a property."""
    return positions[properties[packed.commands[positions, 1]] & int(flag) != 0]


def list_accesses(properties: Table, packed: PackedComputation) -> Accesses:
    commands, modes = packed.commands, _MODES[packed.types]
    forward, backward = packed.find(CommandType.PROPAGATE), packed.find(*kinds.BACKPROPS)
    modes[having(properties, packed, forward, Property.PROPAGATE_ADDS), 4] = UPDATE
    modes[having(properties, packed, backward, Property.BACKPROP_ADDS), 6] = UPDATE
    # Kaldi counts on the zeros that were there before, and so may the passes after this one.
    for position in packed.find(CommandType.COPY_ROWS).tolist():
        if packed.indexes[commands[position, 3]].min() < 0:
            modes[position, 1] = UPDATE
    command, argument = ((modes != 0) & (commands > 0)).nonzero()
    direct = Accesses(command, commands[command, argument], modes[command, argument])

    multi = packed.find(*kinds.MULTI_COMMANDS)
    if not multi.size:
        return direct
    listed = [packed.indexes_multi[entry][:, 0] for entry in commands[multi, 2].tolist()]
    keys = np.repeat(multi << 32, [each.size for each in listed]) | np.concatenate(listed).clip(0)
    keys = np.unique(keys[np.diff(keys, prepend=-1) != 0])
    keys = keys[keys & 0xFFFFFFFF != 0]
    scatters = packed.is_any(*kinds.SCATTER_COMMANDS)[keys >> 32]
    indirect = (keys >> 32, keys & 0xFFFFFFFF, np.where(scatters, UPDATE, READ))
    joined = [np.concatenate(pair) for pair in zip(direct, indirect)]
    order = joined[0].argsort(kind="stable")
    return Accesses(*(each[order] for each in joined))


class Lifetimes(NamedTuple):
    """For each matrix. A command that is absent has the position of the end."""

    created: Table  # the first allocation, swap or input
    freed: Table  # the first deallocation or swap
    is_input: BoolArray
    is_output: BoolArray


def earliest(size: int, owners: Table, positions: Table, default: int) -> Table:
    """The lowest position for each of `size` owners."""
    lowest = np.full(size, _NEVER)
    np.minimum.at(lowest, owners, positions)
    return np.where(lowest == _NEVER, default, lowest)


def latest(size: int, owners: Table, positions: Table) -> Table:
    """The highest position for each owner, or -1."""
    highest = np.full(size, -1, np.int64)
    np.maximum.at(highest, owners, positions)
    return highest


def creations(packed: PackedComputation) -> tuple[Table, Table]:
    """The matrices that commands bring to life, and the positions of those commands."""
    positions = packed.find(
        CommandType.ALLOC_MATRIX, CommandType.SWAP_MATRIX, CommandType.ACCEPT_INPUT
    )
    return packed.matrix_at(positions), positions


def releases(packed: PackedComputation) -> tuple[Table, Table]:
    positions = packed.find(CommandType.DEALLOC_MATRIX, CommandType.SWAP_MATRIX)
    argument = np.where(packed.types[positions] == CommandType.SWAP_MATRIX, 2, 1)
    return packed.submatrices[packed.commands[positions, argument], 0], positions


def lifetimes(packed: PackedComputation) -> Lifetimes:
    count, end = len(packed.matrices), len(packed.commands)
    is_input, is_output = np.zeros((2, count), bool)
    is_input[packed.matrix_at(packed.types == CommandType.ACCEPT_INPUT)] = True
    is_output[packed.matrix_at(packed.types == CommandType.PROVIDE_OUTPUT)] = True
    created = earliest(count, *creations(packed), end)
    return Lifetimes(created, earliest(count, *releases(packed), end), is_input, is_output)
