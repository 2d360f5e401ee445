"""The optimizer, with MatrixExtender kept only where a run takes no more memory for it.

A product reads a splice in place, so for most networks the splice is never built, and extending
it costs nothing. Any other component, such as a batch norm on `Append(-1,0,1)`, needs it built.
Then extension saves a copy, but the wide matrix lives longer. Which weighs more depends on the
network, so both are tried.
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace

from nnetkit.computation.commands import CommandType
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.summary import PassEffect
from nnetkit.lowering.lower import lower
from nnetkit.nnet.component import Property
from nnetkit.nnet.network import Nnet
from nnetkit.optimize.pipeline import optimize

EXTENDER = "MatrixExtender"


def optimize_for_running(
    nnet: Nnet,
    computation: NnetComputation,
    options: OptimizeOptions,
    max_output_time: int | None = None,
    check: bool = False,
    explain: bool = False,
) -> list[PassEffect]:
    """Like `optimize`."""
    plain = copy(computation)  # the optimizer replaces its lists, and does not change them
    effects = optimize(nnet, computation, options, max_output_time, check, explain)
    extended = any(effect.name == EXTENDER and effect.changes for effect in effects)
    if not (extended and _builds_a_merged_splice(nnet, computation)):
        return effects
    without = optimize(nnet, plain, replace(options, extend_matrices=False), max_output_time, check)
    off, on = (lower(nnet, each).arena_size for each in (plain, computation))
    if on <= off:
        return effects
    vars(computation).update(vars(plain))
    place = [effect.name for effect in effects].index(EXTENDER)
    note = f"left all matrices alone because extending them takes {on / off - 1:.1%} more memory"
    size = effects[place].before
    without.insert(place, PassEffect(EXTENDER, 0, size, size, notes=(note,)))
    return without


def _builds_a_merged_splice(nnet: Nnet, computation: NnetComputation) -> bool:
    """Whether a matrix is filled from one of its own blocks, and then read by no product."""
    parts = computation.submatrices
    block_widths: dict[int, int] = {}  # of each such matrix
    for command in computation.commands:
        if command.type is CommandType.MATRIX_COPY:
            target, source = parts[command.arg1], parts[command.arg2]
            if target.matrix == source.matrix and target.col != source.col:
                block_widths[target.matrix] = target.cols
    for command in computation.commands:
        if command.type is CommandType.PROPAGATE:
            read, properties = parts[command.arg3], nnet.components[command.arg1].properties
            is_product = (
                Property.UPDATABLE in properties and Property.PROPAGATE_IN_PLACE not in properties
            )
            if not is_product and read.cols > block_widths.get(read.matrix, read.cols):
                return True
    return False
