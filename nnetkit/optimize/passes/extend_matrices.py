"""MatrixExtender: pads the destination of a copy, so that the whole source is copied.

This saves nothing by itself. Merging needs one side of a copy to be a whole matrix, and in
Append(-1,0,1) neither is. After padding, the source can live inside the spliced matrix.
"""

from __future__ import annotations

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.computation.accesses import lifetimes
from nnetkit.computation.commands import CommandType
from nnetkit.computation.computation import RowLabels, SubMatrix
from nnetkit.computation.packed import Int64Array
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.editor import Editor


def extend_matrices(context: PassContext) -> int:
    packed, editor = context.packed, Editor(context.packed)
    original_rows = packed.matrix_rows.copy()
    rows = original_rows.copy()
    for position, command in packed.at(_candidates(context)):
        target, source = editor.part(command.arg1), editor.part(command.arg2)
        whole = int(rows[source.matrix])  # the source may have been padded itself
        if source.rows < whole:
            rows[target.matrix] = max(rows[target.matrix], target.row + whole)
            new_target = editor.add_part(target._replace(rows=whole))
            new_source = editor.add_part(source._replace(rows=whole))
            editor.replace(position, command._replace(arg1=new_target, arg2=new_source))
    changes = editor.apply()
    if changes:
        _grow(context, original_rows, rows)
    return changes


def _candidates(context: PassContext) -> Int64Array:
    """The copies that meet every condition that does not depend on earlier padding."""
    packed, lifetime = context.packed, lifetimes(context.packed)
    copies = ((packed.types == CommandType.MATRIX_COPY) & (packed.alphas == 1)).nonzero()[0]
    target, target_row, rows, _, _ = packed.submatrices[packed.commands[copies, 1]].T
    source, source_row, _, _, source_cols = packed.submatrices[packed.commands[copies, 2]].T
    heights, widths, _ = packed.matrices.T
    return copies[
        (source != target)
        & ~(lifetime.is_input | lifetime.is_output)[target]
        & (source_row == 0)
        & (source_cols == widths[source])
        & (rows / heights[source] >= context.options.extend_min_proportion)
        & (target_row + rows == heights[target])
    ]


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
