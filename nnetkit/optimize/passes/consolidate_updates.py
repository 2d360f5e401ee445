"""ConsolidateModelUpdate: one large gradient product for a component that runs at many steps.

Each step's operands are copied into tall matrices, and merging later removes most of the copies.
The product follows the component's last step. Kaldi's waits for the end of the backward pass, and
so holds the tall matrices of all layers at once.
"""

from __future__ import annotations

import numpy as np

from nnetkit.computation.commands import BackpropArg, Command, CommandType
from nnetkit.computation.computation import RowLabels, SubMatrix
from nnetkit.nnet.component import Property
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.editor import Editor

_Steps = list[tuple[int, Command]]  # one component's backprop commands, after their positions
_STACKED_OPERANDS = (BackpropArg.INPUT, BackpropArg.OUTPUT, BackpropArg.OUTPUT_DERIV)


def consolidate_updates(context: PassContext) -> int:
    packed = context.packed
    if not packed.need_model_derivative:
        return 0
    # A simple component treats each row alike, so rows can be stacked, unless it needs a memo.
    wanted = int(Property.UPDATABLE | Property.SIMPLE)
    qualifies = context.properties & (wanted | int(Property.USES_MEMO)) == wanted
    backprops = packed.find(CommandType.BACKPROP)
    steps_of: dict[int, _Steps] = {}
    backprops = backprops[qualifies[packed.commands[backprops, BackpropArg.COMPONENT]]]
    for position, command in packed.at(backprops):
        steps_of.setdefault(command.arg1, []).append((position, command))

    editor, end = Editor(packed), len(packed.commands)
    stacks: list[int] = []
    for component, steps in sorted(steps_of.items()):
        if len(steps) < 2:
            continue
        x, y, dy = (_stack(context, editor, steps, argument) for argument in _STACKED_OPERANDS)
        stacks += filter(None, (x, y, dy))
        last_step, _ = steps[-1]
        editor.insert(last_step + 1, Command(CommandType.BACKPROP, component, 0, x, y, dy, 0, 0))
        for position, command in steps:
            if command[BackpropArg.INPUT_DERIV]:
                editor.replace(
                    position, command._replace(type=CommandType.BACKPROP_NO_MODEL_UPDATE)
                )
            else:  # the update was all that it did
                editor.replace(position)
    editor.insert(end, *(Command(CommandType.DEALLOC_MATRIX, stack) for stack in stacks))
    return editor.apply()


def _stack(context: PassContext, editor: Editor, steps: _Steps, argument: int) -> int:
    """A new matrix that receives one operand of every step, or 0 if they have none."""
    packed, operands = context.packed, [int(command[argument]) for _, command in steps]
    if not all(operands):
        return 0
    parts = [editor.part(operand) for operand in operands]
    rows, cols, matrix = sum(part.rows for part in parts), parts[0].cols, len(packed.matrices)
    needs = (
        Property.INPUT_CONTIGUOUS if argument == BackpropArg.INPUT else Property.OUTPUT_CONTIGUOUS
    )
    _, first_command = steps[0]
    contiguous = bool(context.properties[first_command.arg1] & int(needs))
    packed.matrices = np.concatenate([packed.matrices, [[rows, cols, contiguous]]])
    sources = [
        (packed.row_labels[part.matrix], slice(part.row, part.row + part.rows)) for part in parts
    ]
    packed.row_labels.append(
        RowLabels(
            argument == BackpropArg.OUTPUT_DERIV,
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
