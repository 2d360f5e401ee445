"""OptimizeMemoryCompression: values wait for the backward pass in fewer bits.

Level 1 changes no result: it keeps signs where only signs are needed. Level 2 also rounds every
other waiting matrix to 16 bits.
"""

from __future__ import annotations

import numpy as np

from nnetkit.computation.accesses import earliest, latest, lifetimes
from nnetkit.computation.commands import Command, CommandType, Compression
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.editor import Editor

_INT16_RANGE = 10.0


def compress_memory(context: PassContext) -> int:
    packed, level = context.packed, context.options.memory_compression_level
    markers = packed.find(CommandType.NO_OPERATION_MARKER)
    if level < 1 or markers.size != 1:
        return 0
    command, submatrix, _ = context.accesses()
    matrix = packed.matrix_of[submatrix]
    count, end = len(packed.matrices), len(packed.commands)
    is_forward = command < markers[0]
    last_forward = latest(count, matrix[is_forward], command[is_forward])
    first_backward = earliest(count, matrix[~is_forward], command[~is_forward], end)
    used_in_both = (last_forward >= 0) & (first_backward < end)
    waiting = (used_in_both & ~lifetimes(packed).is_output).nonzero()[0]
    has_one_backward_use = np.bincount(matrix[~is_forward], minlength=count) == 1
    inputs_end = int((packed.types != CommandType.ACCEPT_INPUT).argmax())

    editor, whole_submatrices, changes = Editor(packed), packed.whole_submatrices(), 0
    for each, (position, reader) in zip(waiting.tolist(), packed.at(first_backward[waiting])):
        if has_one_backward_use[each] and _needs_signs_only(context, reader, each):
            kind, limit = Compression.UINT8, 0.0
        elif level >= 2:
            kind, limit = Compression.INT16, _INT16_RANGE
        else:
            continue
        whole = int(whole_submatrices[each])
        compress = Command(CommandType.COMPRESS_MATRIX, whole, kind, 1, alpha=limit)
        editor.insert(max(int(last_forward[each]) + 1, inputs_end), compress)
        editor.insert(position, Command(CommandType.DECOMPRESS_MATRIX, whole))
        changes += 1
    editor.apply()
    return changes


def _needs_signs_only(context: PassContext, reader: Command, matrix: int) -> bool:
    return (
        reader.type is CommandType.BACKPROP
        and context.nnet.components[reader.arg1].backward_reads_signs_only
        and bool(context.packed.matrix_of[reader.arg4] == matrix)
    )
