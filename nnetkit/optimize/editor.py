"""Collects changes to single commands, and applies them together."""

from __future__ import annotations

import numpy as np

from nnetkit.computation.commands import Command, CommandType
from nnetkit.computation.computation import SubMatrix
from nnetkit.computation.packed import PackedComputation, command_table, table_of


class Editor:
    """Positions are those before any change."""

    def __init__(self, packed: PackedComputation) -> None:
        self._packed = packed
        self._new_parts: list[SubMatrix] = []
        self._replaced: dict[int, Command] = {}
        self._positions: list[int] = []
        self._inserted: list[Command] = []

    def part(self, submatrix: int) -> SubMatrix:
        beyond = submatrix - len(self._packed.submatrices)
        if beyond >= 0:
            return self._new_parts[beyond]
        return SubMatrix._make(self._packed.submatrices[submatrix].tolist())

    def add_part(self, part: SubMatrix) -> int:
        self._new_parts.append(part)
        return len(self._packed.submatrices) + len(self._new_parts) - 1

    def rows_of(self, submatrix: int, first: int, count: int) -> int:
        """A new submatrix, made of `count` rows from row `first` of another."""
        matrix, row, _, col, cols = self.part(submatrix)
        return self.add_part(SubMatrix(matrix, row + first, count, col, cols))

    def replace(self, position: int, *commands: Command) -> None:
        """Put any number of commands in the place of one."""
        self._replaced[position] = commands[0] if commands else Command(CommandType.NO_OPERATION)
        self.insert(position + 1, *commands[1:])

    def insert(self, position: int, *commands: Command) -> None:
        self._positions += [position] * len(commands)
        self._inserted += commands

    def apply(self) -> int:
        """Returns the number of commands that were replaced."""
        packed = self._packed
        if self._new_parts:
            packed.submatrices = np.concatenate([packed.submatrices, table_of(self._new_parts, 5)])
        if self._replaced:
            positions, commands = list(self._replaced), list(self._replaced.values())
            packed.commands[positions], packed.alphas[positions] = command_table(commands)
        packed.insert(self._positions, self._inserted)
        return len(self._replaced)
