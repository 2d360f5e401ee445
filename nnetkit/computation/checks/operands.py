"""Rules for one command at a time: its numbers are in range, and its operands fit together."""

from __future__ import annotations

import math

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.computation import commands as kinds
from nnetkit.computation.checks.calls import CallRules
from nnetkit.computation.checks.parts import Parts, require
from nnetkit.computation.commands import Command, CommandType, Compression
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.packed import PackedComputation
from nnetkit.nnet.network import Nnet, NodeKind


def first_bad_operand(
    nnet: Nnet, computation: NnetComputation, packed: PackedComputation
) -> tuple[int, str] | None:
    rules = _Rules(nnet, computation, packed).by_type
    position = 0
    try:
        for position, command in enumerate(computation.commands):  # noqa: B007
            if not math.isfinite(command.alpha):
                raise NnetkitError(f"its constant is {command.alpha}")
            rules[command.type](command)
    except NnetkitError as error:
        return position, str(error)
    return None


def _entry(table: list[IntArray], number: int, rows: int) -> IntArray:
    if not 0 <= number < len(table):
        raise NnetkitError(f"it uses list {number}, but there are {len(table)} of its kind")
    if len(table[number]) != rows:
        raise NnetkitError(f"its list has {len(table[number])} entries for {rows} rows")
    return table[number]


class _Rules:
    def __init__(self, nnet: Nnet, computation: NnetComputation, packed: PackedComputation) -> None:
        self._nnet, self._computation, self._table = nnet, computation, packed.submatrices
        self._parts = Parts(computation, packed)
        self._transferred: set[int] = set()
        calls = CallRules(nnet, computation, self._parts)
        self.by_type = {
            CommandType.ALLOC_MATRIX: self._whole,
            CommandType.DEALLOC_MATRIX: self._whole,
            CommandType.SWAP_MATRIX: self._swap,
            CommandType.SET_CONST: self._set_const,
            CommandType.PROPAGATE: calls.propagate,
            **dict.fromkeys(kinds.BACKPROPS, calls.backprop),
            **dict.fromkeys(kinds.BLOCK_COMMANDS, self._block),
            **dict.fromkeys(kinds.ROW_COMMANDS, self._rows),
            **dict.fromkeys(kinds.MULTI_COMMANDS, self._multi),
            CommandType.ADD_ROW_RANGES: self._ranges,
            CommandType.COMPRESS_MATRIX: self._compress,
            CommandType.DECOMPRESS_MATRIX: self._whole,
            **dict.fromkeys(kinds.TRANSFERS, self._transfer),
            CommandType.NO_OPERATION: lambda _: None,
            CommandType.NO_OPERATION_PERMANENT: lambda _: None,
            CommandType.NO_OPERATION_MARKER: lambda _: self._transferred.clear(),
            CommandType.NO_OPERATION_LABEL: self._loop,
            CommandType.GOTO_LABEL: self._loop,
        }

    def _whole(self, command: Command) -> None:
        self._parts.whole(command.arg1)

    def _set_const(self, command: Command) -> None:
        self._parts.get(command.arg1)

    def _loop(self, command: Command) -> None:
        raise NnetkitError(
            "a computation has one goto at most, which comes last, and only its label"
        )

    def _swap(self, command: Command) -> None:
        receiver, donor = self._parts.whole(command.arg1), self._parts.whole(command.arg2)
        require(receiver.matrix != donor.matrix, "it swaps a matrix with itself")
        require(receiver[1:] == donor[1:], "the two matrices differ in shape")

    def _two_sides(self, command: Command) -> tuple[int, int]:
        """The rows of the target and of the source."""
        target, source = self._parts.get(command.arg1), self._parts.get(command.arg2)
        if target.cols != source.cols:
            raise NnetkitError(
                f"the target has {target.cols} columns, and the source {source.cols}"
            )
        is_scaling = command.type is CommandType.MATRIX_COPY and command.alpha != 1
        self._parts.check_apart(target, source, may_coincide=is_scaling)
        return target.rows, source.rows

    def _block(self, command: Command) -> None:
        rows, source_rows = self._two_sides(command)
        if rows != source_rows:
            raise NnetkitError(f"the target has {rows} rows, and the source {source_rows}")

    def _rows(self, command: Command) -> None:
        rows, source_rows = self._two_sides(command)
        index = _entry(self._computation.indexes, command.arg3, rows)
        for row in (index.min(), index.max()):
            if not -1 <= row < source_rows:
                raise NnetkitError(f"it reads row {row} of a source that has {source_rows}")

    def _ranges(self, command: Command) -> None:
        rows, source_rows = self._two_sides(command)
        begin, end = _entry(self._computation.indexes_ranges, command.arg3, rows).T
        fits = ((begin >= 0) & (begin < end) & (end <= source_rows)) | ((begin == -1) & (end == -1))
        if not fits.all():
            bad = fits.argmin()
            raise NnetkitError(
                f"it sums from row {begin[bad]} up to {end[bad]} of a source that has {source_rows}"
            )

    def _multi(self, command: Command) -> None:
        own = self._parts.get(command.arg1)
        submatrices, rows = _entry(self._computation.indexes_multi, command.arg2, own.rows).T
        skipped = submatrices == -1
        require((rows[skipped] == -1).all(), "its list has a row without a submatrix")
        submatrices, rows = submatrices[~skipped], rows[~skipped]
        for submatrix in set(submatrices.tolist()):
            other = self._parts.get(submatrix)
            require(other.cols == own.cols, "its list has a submatrix of another width")
            self._parts.check_apart(own, other)
        matrix, first_row, height, col, _ = self._table[submatrices].T
        require(((rows >= 0) & (rows < height)).all(), "its list has a row that is out of range")
        if command.type in kinds.SCATTER_COMMANDS:
            # Sorted by matrix, row and column, neighbours must differ in row or lie side by side.
            places = np.stack([col, first_row + rows, matrix])
            steps = np.diff(places[:, np.lexsort(places)])
            require((steps[1:].any(axis=0) | (steps[0] >= own.cols)).all(), "it writes a row twice")
        is_copy_out = command.type is CommandType.COPY_TO_ROWS_MULTI
        require(command.alpha == 1 or not is_copy_out, "this command cannot scale")

    def _compress(self, command: Command) -> None:
        self._parts.whole(command.arg1)
        require(Compression.INT8 <= command.arg2 <= Compression.UINT16, "its format is unknown")
        require(command.arg3 in (0, 1), "its truncation flag is not 0 or 1")
        keeps_signs = command.alpha == 0 and command.arg2 == Compression.UINT8
        require(keeps_signs or 0 < command.alpha <= 1000, "its range is not between 0 and 1000")

    def _transfer(self, command: Command) -> None:
        part, nodes, node = self._parts.whole(command.arg1), self._nnet.nodes, command.arg2
        if not 0 <= node < len(nodes) or nodes[node].kind not in (NodeKind.INPUT, NodeKind.OUTPUT):
            raise NnetkitError(f"node {node} is not an input or an output of the model")
        name, dim = quoted(nodes[node].name), self._nnet.node_dim(node)
        require(part.cols == dim, f"the matrix has {part.cols} columns, but {name} has {dim}")
        require(node not in self._transferred, f"{name} is passed twice in one segment")
        self._transferred.add(node)
