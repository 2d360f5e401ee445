"""SnipRowOps: rows at either end that a command skips are taken out of its operand."""

from __future__ import annotations

from nnetkit.computation.commands import SCATTER_COMMANDS, CommandType
from nnetkit.computation.computation import add_entry
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.editor import Editor


def snip_row_ops(context: PassContext) -> int:
    packed, editor = context.packed, Editor(context.packed)
    # Copies into rows are absent here: they zero the rows that they skip.
    for types, table, field in (
        ((CommandType.ADD_ROWS,), packed.indexes, "arg3"),
        ((CommandType.ADD_ROWS_MULTI, *SCATTER_COMMANDS), packed.indexes_multi, "arg2"),
        ((CommandType.ADD_ROW_RANGES,), packed.indexes_ranges, "arg3"),
    ):
        for position, command in packed.at(packed.find(*types)):
            entry = table[getattr(command, field)]
            sources = entry if entry.ndim == 1 else entry[:, 0]
            if sources[0] >= 0 and sources[-1] >= 0:
                continue
            active = (sources >= 0).nonzero()[0]
            if not active.size:
                editor.replace(position)
                continue
            begin, end = int(active[0]), int(active[-1]) + 1
            rows = editor.rows_of(command.arg1, begin, end - begin)
            changed = {"arg1": rows, field: add_entry(table, entry[begin:end].copy())}
            editor.replace(position, command._replace(**changed))  # type: ignore[arg-type]
    return editor.apply()
