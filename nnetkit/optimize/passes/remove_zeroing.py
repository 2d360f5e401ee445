"""RemoveUnnecessaryZeroing: a matrix whose first zeros are never read starts undefined."""

from __future__ import annotations

import numpy as np

from nnetkit.computation.commands import CommandType
from nnetkit.optimize.context import PassContext


def remove_zeroing(context: PassContext) -> int:
    packed, analysis = context.packed, context.analysis()
    first_access, first_use = analysis.first_access, analysis.first_use
    is_used = first_use < analysis.end
    zeros_are_read = is_used & (analysis.first_read == first_use)
    # The checker lets only MatrixExtender's padding go untouched.
    is_padding = analysis.variables.may_be_padding(context.options.extend_min_proportion)
    is_zeroed = first_access < first_use
    needs_zeros = zeros_are_read | ~(is_used | is_padding)
    # A zeroing goes only if none of the variables that it covers needs it.
    needless = np.zeros(analysis.end, bool)
    needless[first_access[is_zeroed]] = True
    needless[first_access[is_zeroed & needs_zeros]] = False
    packed.types[needless] = CommandType.NO_OPERATION
    return int(needless.sum())
