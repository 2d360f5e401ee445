"""RemoveUnnecessaryZeroing: a matrix whose first zeros are never read starts undefined."""

from __future__ import annotations

import numpy as np

from nnetkit.computation.commands import CommandType
from nnetkit.optimize.job import Job


def remove_zeroing(job: Job) -> int:
    packed, analysis = job.packed, job.analysis()
    first_access, first_use = analysis.first_access, analysis.first_use
    is_used = first_use < analysis.end
    zeros_are_read = is_used & (analysis.first_read == first_use)
    # The checker lets only MatrixExtender's padding go untouched.
    is_padding = analysis.cells.may_be_padding(job.options.extend_min_proportion)
    is_zeroed = first_access < first_use
    needless = np.zeros(analysis.end, bool)
    needless[first_access[is_zeroed]] = True
    needless[first_access[is_zeroed & (zeros_are_read | ~(is_used | is_padding))]] = False
    packed.types[needless] = CommandType.NO_OPERATION
    return int(needless.sum())
