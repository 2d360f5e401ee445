"""OptimizeMemoryCompression: values wait for the backward pass in fewer bits.

Level 1 changes no result: it keeps signs where only signs are needed. Level 2 also rounds every
other waiting matrix to 16 bits.
"""

from __future__ import annotations

import numpy as np

from nnetkit.computation.accesses import earliest, latest, lifetimes
from nnetkit.computation.commands import Command, CommandType, Compression
from nnetkit.optimize.editor import Editor
from nnetkit.optimize.job import Job

_INT16_RANGE = 10.0


def compress_memory(job: Job) -> int:
    packed, level = job.packed, job.options.memory_compression_level
    markers = packed.find(CommandType.NO_OPERATION_MARKER)
    if level < 1 or markers.size != 1:
        return 0
    command, submatrix, _ = job.accesses()
    count, end, matrix = (
        len(packed.matrices),
        len(packed.commands),
        packed.submatrices[submatrix, 0],
    )
    is_forward = command < markers[0]
    before = latest(count, matrix[is_forward], command[is_forward])
    after = earliest(count, matrix[~is_forward], command[~is_forward], end)
    waiting = ((before >= 0) & (after < end) & ~lifetimes(packed).is_output).nonzero()[0]
    used_once = np.bincount(matrix[~is_forward], minlength=count) == 1
    inputs_end = int((packed.types != CommandType.ACCEPT_INPUT).argmax())

    editor, wholes, changes = Editor(packed), packed.whole_submatrices(), 0
    for each, (position, reader) in zip(waiting.tolist(), packed.at(after[waiting])):
        if used_once[each] and _needs_signs_only(job, reader, each):
            kind, limit = Compression.UINT8, 0.0
        elif level >= 2:
            kind, limit = Compression.INT16, _INT16_RANGE
        else:
            continue
        whole = int(wholes[each])
        compress = Command(CommandType.COMPRESS_MATRIX, whole, kind, 1, alpha=limit)
        editor.insert(max(int(before[each]) + 1, inputs_end), compress)
        editor.insert(position, Command(CommandType.DECOMPRESS_MATRIX, whole))
        changes += 1
    editor.apply()
    return changes


def _needs_signs_only(job: Job, reader: Command, matrix: int) -> bool:
    return (
        reader.type is CommandType.BACKPROP
        and job.nnet.components[reader.arg1].backward_reads_signs_only
        and bool(job.packed.submatrices[reader.arg4, 0] == matrix)
    )
