"""ReplaceRowWithMatrixOps: a row command on one consecutive run of rows is a block command."""

from __future__ import annotations

from functools import cache

from nnetkit.base.arrays import IntArray
from nnetkit.computation.commands import ROW_COMMANDS, Command, CommandType
from nnetkit.computation.packed import Int64Array
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.editor import Editor


def replace_row_ops(context: PassContext) -> int:
    packed, editor = context.packed, Editor(context.packed)

    @cache
    def first_use() -> Int64Array:
        analysis = context.analysis()
        return analysis.variables.lowest(analysis.first_use)

    for position, command in packed.at(packed.find(*ROW_COMMANDS)):
        rows = packed.indexes[command.arg3]
        begin, count = _only_run(rows)
        copies = command.type is CommandType.COPY_ROWS
        # A copy zeroes the rows that it skips, so they must be zero already.
        if not count or (copies and count < rows.size and first_use()[command.arg1] != position):
            continue
        kind = CommandType.MATRIX_COPY if copies else CommandType.MATRIX_ADD
        target = editor.rows_of(command.arg1, begin, count)
        source = editor.rows_of(command.arg2, int(rows[begin]), count)
        editor.replace(position, Command(kind, target, source, alpha=command.alpha))
    return editor.apply()


def _only_run(rows: IntArray) -> tuple[int, int]:
    """Where the consecutive rows start, and their number; 0 unless all the others are -1."""
    active = (rows >= 0).nonzero()[0]
    if not active.size or active[-1] - active[0] >= active.size:
        return 0, 0
    run = rows[active]
    return (int(active[0]), active.size) if (run[1:] - run[:-1] == 1).all() else (0, 0)
