"""ConsolidateModelUpdate: one large gradient product for a component that runs at many steps.

Each step's operands are copied into tall matrices, and merging later removes most of the copies.
"""

from __future__ import annotations

import numpy as np

from nnetkit.computation.commands import Command, CommandType
from nnetkit.computation.computation import RowLabels, SubMatrix
from nnetkit.nnet.component import Property
from nnetkit.optimize.editor import Editor
from nnetkit.optimize.job import Job

_Steps = list[tuple[int, Command]]


def consolidate_updates(job: Job) -> int:
    packed = job.packed
    if not packed.need_model_derivative:
        return 0
    wanted = int(Property.UPDATABLE | Property.SIMPLE)
    qualifies = job.properties & (wanted | int(Property.USES_MEMO)) == wanted
    backprops = packed.find(CommandType.BACKPROP)
    steps_of: dict[int, _Steps] = {}
    for position, command in packed.at(backprops[qualifies[packed.commands[backprops, 1]]]):
        steps_of.setdefault(command.arg1, []).append((position, command))

    editor, end = Editor(packed), len(packed.commands)
    stacks: list[int] = []
    for component, steps in sorted(steps_of.items()):
        if len(steps) < 2:
            continue
        x, y, dy = (_stack(job, editor, steps, argument) for argument in (3, 4, 5))
        stacks += filter(None, (x, y, dy))
        editor.insert(end, Command(CommandType.BACKPROP, component, 0, x, y, dy, 0, 0))
        for position, command in steps:
            rest = command._replace(type=CommandType.BACKPROP_NO_MODEL_UPDATE)
            editor.replace(position, *([rest] if command.arg6 else []))
    editor.insert(end, *(Command(CommandType.DEALLOC_MATRIX, stack) for stack in stacks))
    return editor.apply()


def _stack(job: Job, editor: Editor, steps: _Steps, argument: int) -> int:
    """A new matrix that receives one operand of every step, or 0 if they have none."""
    packed, operands = job.packed, [int(command[argument]) for _, command in steps]
    if not all(operands):
        return 0
    parts = [editor.part(operand) for operand in operands]
    rows, cols, matrix = sum(part.rows for part in parts), parts[0].cols, len(packed.matrices)
    needs = Property.INPUT_CONTIGUOUS if argument == 3 else Property.OUTPUT_CONTIGUOUS
    contiguous = bool(job.properties[steps[0][1].arg1] & int(needs))
    packed.matrices = np.concatenate([packed.matrices, [[rows, cols, contiguous]]])
    sources = [
        (packed.row_labels[part.matrix], slice(part.row, part.row + part.rows)) for part in parts
    ]
    packed.row_labels.append(
        RowLabels(
            argument == 5,
            np.concatenate([labels.nodes[span] for labels, span in sources]),
            np.concatenate([labels.indexes[span] for labels, span in sources]),
        )
    )

    whole = editor.add_part(SubMatrix(matrix, 0, rows, 0, cols))
    zeroing = Command(CommandType.SET_CONST, whole, alpha=0.0)
    editor.insert(0, Command(CommandType.ALLOC_MATRIX, whole), zeroing)
    row = 0
    for (position, _), operand, part in zip(steps, operands, parts):
        slot = editor.add_part(SubMatrix(matrix, row, part.rows, 0, cols))
        editor.insert(position, Command(CommandType.MATRIX_COPY, slot, operand))
        row += part.rows
    return whole
