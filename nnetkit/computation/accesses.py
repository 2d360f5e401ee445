"""Which submatrices each command reads and writes, and when each matrix exists."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import BoolArray
from nnetkit.computation import commands as kinds
from nnetkit.computation.commands import BackpropArg, CommandType, PropagateArg
from nnetkit.computation.packed import Int64Array, PackedComputation
from nnetkit.nnet.component import Property
from nnetkit.nnet.network import Nnet

READ, WRITE = 1, 2
UPDATE = READ | WRITE

_NEVER = np.int64(2**62)


def _mode_table() -> Int64Array:
    """For each command type and argument: READ, WRITE, UPDATE, or 0 if it is no operand."""
    modes = np.zeros((len(CommandType), 8), np.int64)
    modes[[CommandType.SET_CONST, CommandType.ACCEPT_INPUT, CommandType.COPY_ROWS_MULTI], 1] = WRITE
    modes[[CommandType.PROVIDE_OUTPUT, *kinds.SCATTER_COMMANDS], 1] = READ
    modes[CommandType.ADD_ROWS_MULTI, 1] = UPDATE
    modes[[CommandType.MATRIX_COPY, CommandType.COPY_ROWS], 1:3] = WRITE, READ
    adds = [CommandType.MATRIX_ADD, CommandType.ADD_ROWS, CommandType.ADD_ROW_RANGES]
    modes[adds, 1:3] = UPDATE, READ
    modes[CommandType.PROPAGATE, PropagateArg.INPUT] = READ
    modes[CommandType.PROPAGATE, PropagateArg.OUTPUT] = WRITE
    for backprop in kinds.BACKPROPS:
        modes[backprop, [BackpropArg.INPUT, BackpropArg.OUTPUT, BackpropArg.OUTPUT_DERIV]] = READ
        modes[backprop, BackpropArg.INPUT_DERIV] = WRITE
    return modes


_MODES = _mode_table()


class Accesses(NamedTuple):
    """One entry for each operand, in the order of the commands.

    Sizing and compression change no value, so they have none.
    """

    command: Int64Array
    submatrix: Int64Array
    mode: Int64Array


def component_properties(nnet: Nnet) -> Int64Array:
    return np.array([int(component.properties) for component in nnet.components], np.int64)


def with_property(
    properties: Int64Array, packed: PackedComputation, positions: Int64Array, flag: Property
) -> Int64Array:
    """Those of some propagate or backprop commands whose component has a property."""
    return positions[properties[packed.commands[positions, 1]] & int(flag) != 0]


def list_accesses(properties: Int64Array, packed: PackedComputation) -> Accesses:
    """`properties` are the `component_properties` of the network."""
    direct = _argument_accesses(properties, packed)
    multi = packed.find(*kinds.MULTI_COMMANDS)
    if not multi.size:
        return direct
    command, submatrix, mode = map(np.concatenate, zip(direct, _listed_accesses(packed, multi)))
    order = command.argsort(kind="stable")
    return Accesses(command[order], submatrix[order], mode[order])


def _argument_accesses(properties: Int64Array, packed: PackedComputation) -> Accesses:
    """Those of the submatrices that commands have as their arguments."""
    commands, modes = packed.commands, _MODES[packed.types]
    forward, backward = packed.find(CommandType.PROPAGATE), packed.find(*kinds.BACKPROPS)
    adding = with_property(properties, packed, forward, Property.PROPAGATE_ADDS)
    modes[adding, PropagateArg.OUTPUT] = UPDATE
    adding = with_property(properties, packed, backward, Property.BACKPROP_ADDS)
    modes[adding, BackpropArg.INPUT_DERIV] = UPDATE
    # In the rows that a copy skips, Kaldi counts on the zeros that were there before. So may the
    # passes after this one.
    for position in packed.find(CommandType.COPY_ROWS).tolist():
        if packed.indexes[commands[position, 3]].min() < 0:
            modes[position, 1] = UPDATE
    command, argument = ((modes != 0) & (commands > 0)).nonzero()
    return Accesses(command, commands[command, argument], modes[command, argument])


def _listed_accesses(packed: PackedComputation, positions: Int64Array) -> Accesses:
    """Those of the submatrices that these commands name in their entries of `indexes_multi`."""
    entries = packed.commands[positions, 2].tolist()
    listed = [packed.indexes_multi[entry][:, 0] for entry in entries]
    # A command and a submatrix as one number, so that np.unique finds the distinct pairs.
    pairs = np.repeat(positions << 32, [each.size for each in listed]) | np.concatenate(
        listed
    ).clip(0)
    pairs = np.unique(pairs[np.diff(pairs, prepend=-1) != 0])  # dropping runs first saves sorting
    pairs = pairs[pairs & 0xFFFFFFFF != 0]  # rows that are skipped
    command, submatrix = pairs >> 32, pairs & 0xFFFFFFFF
    scatters = packed.is_any(*kinds.SCATTER_COMMANDS)[command]
    return Accesses(command, submatrix, np.where(scatters, UPDATE, READ))


class Lifetimes(NamedTuple):
    """For each matrix. A command that is absent has the position of the end."""

    created: Int64Array  # the first allocation, swap or input
    freed: Int64Array  # the first deallocation or swap
    is_input: BoolArray
    is_output: BoolArray


def earliest(size: int, owners: Int64Array, positions: Int64Array, default: int) -> Int64Array:
    """For each number below `size`, the lowest `positions[i]` whose `owners[i]` is that number.

    The owners are matrices or variables. One that does not occur gets `default`.
    """
    lowest = np.full(size, _NEVER)
    np.minimum.at(lowest, owners, positions)
    return np.where(lowest == _NEVER, default, lowest)


def latest(size: int, owners: Int64Array, positions: Int64Array) -> Int64Array:
    """Like `earliest`, but the highest position, or -1."""
    highest = np.full(size, -1, np.int64)
    np.maximum.at(highest, owners, positions)
    return highest


def creations(packed: PackedComputation) -> tuple[Int64Array, Int64Array]:
    """The matrices that commands bring to life, and the positions of those commands."""
    positions = packed.find(
        CommandType.ALLOC_MATRIX, CommandType.SWAP_MATRIX, CommandType.ACCEPT_INPUT
    )
    return packed.matrix_at(positions), positions


def releases(packed: PackedComputation) -> tuple[Int64Array, Int64Array]:
    """The matrices that commands free or swap away, and the positions of those commands."""
    positions = packed.find(CommandType.DEALLOC_MATRIX, CommandType.SWAP_MATRIX)
    argument = np.where(packed.types[positions] == CommandType.SWAP_MATRIX, 2, 1)
    return packed.matrix_of[packed.commands[positions, argument]], positions


def lifetimes(packed: PackedComputation) -> Lifetimes:
    count, end = len(packed.matrices), len(packed.commands)
    is_input, is_output = np.zeros((2, count), bool)
    is_input[packed.matrix_at(packed.types == CommandType.ACCEPT_INPUT)] = True
    is_output[packed.matrix_at(packed.types == CommandType.PROVIDE_OUTPUT)] = True
    created = earliest(count, *creations(packed), end)
    return Lifetimes(created, earliest(count, *releases(packed), end), is_input, is_output)
