"""SplitRowOps: a multi-matrix command whose rows come from one or two submatrices, in as many
runs, becomes one simpler command for each run."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.computation.commands import GATHER_COMMANDS, MULTI_COMMANDS, Command, CommandType
from nnetkit.computation.computation import add_entry
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.editor import Editor

_MAX_RUNS = 2
_MAX_SPREAD = 2  # the rows of a run may lie in a range this many times their number


def split_row_ops(context: PassContext) -> int:
    packed, editor = context.packed, Editor(context.packed)
    for position, command in packed.at(packed.find(*MULTI_COMMANDS)):
        pairs = packed.indexes_multi[command.arg2]
        edges = [0, *((pairs[1:, 0] != pairs[:-1, 0]).nonzero()[0] + 1).tolist(), len(pairs)]
        if len(edges) - 1 > _MAX_RUNS:
            continue
        runs = [(begin, pairs[begin:end]) for begin, end in pairwise(edges)]
        if all(_is_compact(command, run) for _, run in runs):
            editor.replace(
                position, *(_command_for(context, editor, command, *run) for run in runs)
            )
    return editor.apply()


def _is_consecutive(rows: IntArray) -> bool:
    return bool((rows[1:] - rows[:-1] == 1).all())


def _is_compact(command: Command, run: IntArray) -> bool:
    """`run` has (submatrix, row) pairs of one submatrix, or of -1 for rows that are skipped."""
    rows = run[:, 1]
    if run[0, 0] < 0:
        return False
    if command.type is CommandType.COPY_TO_ROWS_MULTI:  # no other command leaves gaps untouched
        return _is_consecutive(rows)
    return bool(rows.max() - rows.min() < _MAX_SPREAD * rows.size)


def _command_for(
    context: PassContext, editor: Editor, command: Command, begin: int, run: IntArray
) -> Command:
    lowest = int(run[:, 1].min())
    rows = run[:, 1] - lowest
    spread = int(rows.max()) + 1
    own = editor.rows_of(command.arg1, begin, rows.size)
    other = editor.rows_of(int(run[0, 0]), lowest, spread)
    gathers = command.type in GATHER_COMMANDS
    adds = command.type in (CommandType.ADD_ROWS_MULTI, CommandType.ADD_TO_ROWS_MULTI)
    target, source = (own, other) if gathers else (other, own)
    if _is_consecutive(rows):
        kind = CommandType.MATRIX_ADD if adds else CommandType.MATRIX_COPY
        return Command(kind, target, source, alpha=command.alpha)
    if not gathers:  # the simpler commands only gather, so the list is inverted
        scattered, rows = rows, np.full(spread, -1)
        rows[scattered] = np.arange(scattered.size)
    kind = CommandType.ADD_ROWS if adds else CommandType.COPY_ROWS
    return Command(
        kind, target, source, add_entry(context.packed.indexes, rows), alpha=command.alpha
    )
