"""ConvertAdditionToAssignment: an addition to a matrix that still holds zeros is a copy."""

from __future__ import annotations

from nnetkit.computation.accesses import WRITE
from nnetkit.computation.commands import CommandType
from nnetkit.optimize.context import PassContext

_COPY_OF = {
    CommandType.MATRIX_ADD: CommandType.MATRIX_COPY,
    CommandType.ADD_ROWS: CommandType.COPY_ROWS,
    CommandType.ADD_ROWS_MULTI: CommandType.COPY_ROWS_MULTI,
    CommandType.ADD_TO_ROWS_MULTI: CommandType.COPY_TO_ROWS_MULTI,
}


def convert_addition(context: PassContext) -> int:
    packed, analysis = context.packed, context.analysis()
    command, submatrix, mode = analysis.accesses
    first_use = analysis.variables.lowest(analysis.first_use)
    # Kaldi skips a row copy whose scale is 0, which would leave its target unwritten.
    convertible = packed.is_any(*_COPY_OF) & (packed.alphas != 0)
    writes_over_values = (mode & WRITE != 0) & (first_use[submatrix] != command)
    convertible[command[writes_over_values]] = False
    # COPY_TO_ROWS_MULTI cannot scale.
    convertible &= (packed.types != CommandType.ADD_TO_ROWS_MULTI) | (packed.alphas == 1)
    for addition, copy in _COPY_OF.items():
        packed.types[convertible & (packed.types == addition)] = copy
    return int(convertible.sum())
