"""MatrixExtender: pads the destination of a copy, so that the whole source is copied.

This saves nothing by itself. Merging needs one side of a copy to be a whole matrix, and in
Append(-1,0,1) neither is. After padding, the source can live inside the spliced matrix.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray
from nnetkit.computation.accesses import lifetimes
from nnetkit.computation.commands import BLOCK_COMMANDS, GATHER_COMMANDS, ROW_COMMANDS, CommandType
from nnetkit.computation.computation import RowLabels, SubMatrix
from nnetkit.computation.packed import Int64Array
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.editor import Editor


def extend_matrices(context: PassContext) -> int:
    packed, editor = context.packed, Editor(context.packed)
    original_rows = packed.matrix_rows.copy()
    rows = original_rows.copy()
    copies = packed.find(CommandType.MATRIX_COPY)
    copies = copies[np.all(list(_conditions(context, copies).values()), axis=0)]
    sources: dict[int, list[int]] = {}  # of each matrix that takes in whole ones
    for position, command in packed.at(copies):
        target, source = editor.part(command.arg1), editor.part(command.arg2)
        whole = int(rows[source.matrix])  # the source may have been padded itself
        if source.rows < whole:
            rows[target.matrix] = max(rows[target.matrix], target.row + whole)
            new_target = editor.add_part(target._replace(rows=whole))
            new_source = editor.add_part(source._replace(rows=whole))
            editor.replace(position, command._replace(arg1=new_target, arg2=new_source))
            sources.setdefault(target.matrix, []).append(source.matrix)
    if context.notes is not None:
        context.notes += _notes_on_extended(context, sources, rows)
        context.notes += _notes_on_others(context, list(sources))
    changes = editor.apply()
    if changes:
        _grow(context, original_rows, rows)
    return changes


def _conditions(context: PassContext, copies: Int64Array) -> dict[str, BoolArray]:
    """Which of these block commands meet each condition, under the reason why one that does not
    is left alone. None depends on earlier padding."""
    packed, lifetime = context.packed, lifetimes(context.packed)
    target, target_row, rows, _, _ = packed.submatrices[packed.commands[copies, 1]].T
    source, source_row, _, _, source_cols = packed.submatrices[packed.commands[copies, 2]].T
    heights, widths, _ = packed.matrices.T
    least = context.options.extend_min_proportion
    is_plain = (packed.types[copies] == CommandType.MATRIX_COPY) & (packed.alphas[copies] == 1)
    is_io = lifetime.is_input | lifetime.is_output
    return {
        "the source is added or scaled, not copied": is_plain,
        "the copy stays within one matrix": source != target,
        "the copy takes only some of the source's columns": source_cols == widths[source],
        "the copy does not start at the source's first row": source_row == 0,
        f"the copy takes less than --extend-min-proportion={least:g} of the source's rows": (
            rows / heights[source] >= least
        ),
        "an input or output must keep its shape": ~is_io[target],
        "the copy does not reach the last row": target_row + rows == heights[target],
    }


def _notes_on_extended(
    context: PassContext, sources: dict[int, list[int]], rows: Int64Array
) -> Iterator[str]:
    packed, lifetime = context.packed, lifetimes(context.packed)
    is_io = lifetime.is_input | lifetime.is_output
    for target, taken in sources.items():
        growth = f"from {packed.matrix_rows[target]} to {rows[target]} rows"
        note = f"extended {_names(context, [target])} {growth} to hold {_names(context, taken)}"
        yield note + ", but an input or output is never merged into it" * bool(is_io[taken].all())


def _notes_on_others(context: PassContext, extended: list[int]) -> Iterator[str]:
    """The other matrices that receive part of one, each under the first condition that its most
    promising copy fails."""
    packed = context.packed
    blocks = packed.find(*BLOCK_COMMANDS)
    is_whole = packed.is_whole()[packed.commands[blocks, 2]]
    partial = blocks[~is_whole]
    conditions = _conditions(context, partial)
    reasons = [
        "the sources are whole matrices, which need no padding",
        "the rows come from a list, not from one block",
        *conditions,
    ]
    reason_of = np.full(len(packed.matrices), -1)
    reason_of[packed.matrix_at(blocks[is_whole])] = 0
    reason_of[packed.matrix_at(packed.is_any(*ROW_COMMANDS, *GATHER_COMMANDS))] = 1
    first_failed = np.argmin(list(conditions.values()), axis=0)
    np.maximum.at(reason_of, packed.matrix_at(partial), 2 + first_failed)
    reason_of[extended] = -1
    for number, reason in reversed(list(enumerate(reasons))):
        if matrices := (reason_of == number).nonzero()[0].tolist():
            which = f": {_names(context, matrices)}" if number else ""  # those are most matrices
            yield f"left {len(matrices)} alone because {reason}{which}"


def _names(context: PassContext, matrices: list[int]) -> str:
    """Matrices go by their nodes, since each pass renumbers them."""
    labels = (context.packed.row_labels[matrix] for matrix in matrices)
    names = (
        "the derivative of " * bool(each.is_deriv) + context.nnet.nodes[each.nodes[0]].name
        for each in labels
    )
    return ", ".join(dict.fromkeys(names))


def _grow(context: PassContext, original_rows: Int64Array, rows: Int64Array) -> None:
    """Resize the matrices, and point the commands that meant all of one at all of it again."""
    packed, editor = context.packed, Editor(context.packed)
    sizing = packed.is_any(CommandType.ALLOC_MATRIX, CommandType.DEALLOC_MATRIX)
    positions = (sizing | packed.is_zeroing()).nonzero()[0]
    positions = positions[packed.is_whole()[packed.commands[positions, 1]]]
    positions = positions[(rows > original_rows)[packed.matrix_at(positions)]]
    for position, command in packed.at(positions):
        matrix, _, _, _, cols = editor.part(command.arg1)
        whole = editor.add_part(SubMatrix(matrix, 0, int(rows[matrix]), 0, cols))
        editor.replace(position, command._replace(arg1=whole))
    editor.apply()
    for matrix in (rows > original_rows).nonzero()[0].tolist():
        packed.row_labels[matrix] = _padded(packed.row_labels[matrix], int(rows[matrix]))
    packed.matrix_rows[:] = rows


def _padded(labels: RowLabels, rows: int) -> RowLabels:
    """New rows repeat the last ones without their time, so that n keeps its pattern."""
    old = labels.indexes.size
    repeated = np.arange(old - (rows - old), old) % old
    blanks = ix.with_t(labels.indexes[repeated], ix.NO_TIME)
    nodes = np.concatenate([labels.nodes, labels.nodes[repeated]])
    return RowLabels(labels.is_deriv, nodes, np.concatenate([labels.indexes, blanks]))
