"""VariableMerging: the two sides of a copy, or of an in-place operation, become one matrix.

A left merge moves the whole destination matrix into the source; a right merge does the reverse.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import BoolArray
from nnetkit.computation.accesses import with_property
from nnetkit.computation.analysis import Analysis
from nnetkit.computation.commands import BACKPROPS, BackpropArg, CommandType, PropagateArg
from nnetkit.computation.packed import Int64Array, PackedComputation
from nnetkit.nnet.component import Property
from nnetkit.optimize.context import PassContext


class _Merges(NamedTuple):
    """Each array has an element for each merge."""

    command: Int64Array
    kept: Int64Array  # the submatrix that takes in the other one
    discarded: Int64Array  # a whole matrix


def merge_variables(context: PassContext) -> int:
    """In rounds, since a merge changes the analysis of the variables that it touches."""
    total = 0
    while True:
        analysis = context.analysis()
        merges = _independent(analysis, _allowed(context, analysis, *_candidates(context)))
        if not merges.command.size:
            return total
        _drop_needless_commands(context, analysis, merges)
        _move_submatrices(context.packed, merges)
        total += merges.command.size


def _candidates(context: PassContext) -> tuple[Int64Array, Int64Array, Int64Array]:
    """Commands in order, with their sources and destinations."""
    packed, options = context.packed, context.options
    commands, sides = packed.commands, np.zeros((len(packed.commands), 2), np.int64)
    if options.remove_assignments:
        copies = packed.find(CommandType.MATRIX_COPY)
        sides[copies] = commands[copies][:, [2, 1]]
    if options.propagate_in_place:
        forward = packed.find(CommandType.PROPAGATE)
        forward = with_property(context.properties, packed, forward, Property.PROPAGATE_IN_PLACE)
        sides[forward] = commands[forward][:, [PropagateArg.INPUT, PropagateArg.OUTPUT]]
    if options.backprop_in_place:
        backward = packed.find(*BACKPROPS)
        backward = with_property(context.properties, packed, backward, Property.BACKPROP_IN_PLACE)
        sides[backward] = commands[backward][:, [BackpropArg.OUTPUT_DERIV, BackpropArg.INPUT_DERIV]]
    positions = np.flatnonzero(sides.all(axis=1))
    return positions, sides[positions, 0], sides[positions, 1]


def _is_assignment(context: PassContext, positions: Int64Array) -> BoolArray:
    is_copy: BoolArray = context.packed.types[positions] == CommandType.MATRIX_COPY
    return is_copy & (context.packed.alphas[positions] == 1)


def _allowed(
    context: PassContext,
    analysis: Analysis,
    command: Int64Array,
    source: Int64Array,
    target: Int64Array,
) -> _Merges:
    """Those of the candidates that change no result, each as a left merge if that is possible."""
    packed, variables, lifetime = context.packed, analysis.variables, analysis.lifetimes
    source_matrix, target_matrix = packed.matrix_of[source], packed.matrix_of[target]
    _, _, rows, _, cols = packed.submatrices.T
    is_whole, needs_contiguous = packed.is_whole(), packed.matrix_contiguous != 0
    both_whole = is_whole[source] & is_whole[target]
    is_io = lifetime.is_input | lifetime.is_output
    is_safe = (
        (source_matrix != target_matrix)
        & (rows[source] == rows[target])
        & (cols[source] == cols[target])
        & ~lifetime.is_output[source_matrix]  # the caller may read it at any later time
        & ~lifetime.is_input[target_matrix]
        & (both_whole | ~(is_io[source_matrix] | is_io[target_matrix]))
        & (variables.lowest(analysis.first_use)[target] == command)
    )
    # An in-place operation must be the source's last use. After a plain copy both hold the same
    # values, so the source stays readable until one of the two changes.
    last_access = variables.highest(analysis.last_access)[source]
    source_is_final = variables.highest(analysis.last_write)[source] < command
    target_changes_later = last_access < variables.lowest(analysis.first_rewrite)[target]
    stay_equal = source_is_final & target_changes_later
    is_safe &= np.where(_is_assignment(context, command), stay_equal, last_access == command)

    def can_move(submatrix: Int64Array) -> BoolArray:
        """Inside a larger matrix its rows would have gaps between them."""
        allows_gaps = ~needs_contiguous[packed.matrix_of[submatrix]]
        return is_safe & is_whole[submatrix] & (both_whole | allows_gaps)

    left = can_move(target) & context.options.allow_left_merge
    right = can_move(source) & context.options.allow_right_merge
    either = left | right
    kept, discarded = np.where(left, source, target), np.where(left, target, source)
    return _Merges(command[either], kept[either], discarded[either])


def _independent(analysis: Analysis, merges: _Merges) -> _Merges:
    """The earliest merges that share no variable, for which one analysis therefore stays true."""
    starts, members = analysis.variables.starts.tolist(), analysis.variables.members.tolist()
    taken: set[int] = set()
    chosen = []
    for number, (one, other) in enumerate(zip(merges.kept.tolist(), merges.discarded.tolist())):
        variables = (
            members[starts[one] : starts[one + 1]] + members[starts[other] : starts[other + 1]]
        )
        if taken.isdisjoint(variables):
            taken.update(variables)
            chosen.append(number)
    return _Merges(*(each[chosen] for each in merges))


def _drop_needless_commands(context: PassContext, analysis: Analysis, merges: _Merges) -> None:
    """Of each pair of matrices, one allocation and one deallocation stay."""
    packed, lifetime, end = context.packed, analysis.lifetimes, analysis.end
    kept, discarded = packed.matrix_of[merges.kept], packed.matrix_of[merges.discarded]
    assignments = merges.command[_is_assignment(context, merges.command)]

    # The discarded matrix loses its allocation and its zeroing, unless it comes in as an input.
    never_allocated = np.where(lifetime.is_input[discarded], kept, discarded)
    is_never_allocated = np.zeros(len(packed.matrices), bool)
    is_never_allocated[never_allocated] = True
    first_accesses = analysis.first_access[is_never_allocated[analysis.variables.matrix]]
    first_accesses = first_accesses[first_accesses < end]
    zeroings = first_accesses[packed.is_zeroing()[first_accesses]]

    # The latest deallocation stays, and an output has none. A matrix can take in several others.
    freed = lifetime.freed.copy()
    np.maximum.at(freed, kept, lifetime.freed[discarded])
    deallocations = np.concatenate([lifetime.freed[kept], lifetime.freed[discarded]])
    too_early = deallocations[deallocations < np.tile(freed[kept], 2)]

    needless = [assignments, lifetime.created[never_allocated], zeroings, too_early]
    packed.types[np.concatenate(needless)] = CommandType.NO_OPERATION
    to_free = kept[freed[kept] < end]
    packed.commands[freed[to_free], 1] = packed.whole_submatrices()[to_free]


def _move_submatrices(packed: PackedComputation, merges: _Merges) -> None:
    """Each submatrix of a discarded matrix becomes the same part of the kept submatrix."""
    kept, discarded = packed.matrix_of[merges.kept], packed.matrix_of[merges.discarded]
    packed.matrix_contiguous[kept[packed.matrix_contiguous[discarded] != 0]] = True
    destination = np.zeros(len(packed.matrices), np.int64)  # a submatrix, or 0 if a matrix stays
    destination[discarded] = merges.kept
    matrix, row, _, col, _ = packed.submatrices.T
    moved = destination[matrix].nonzero()[0]
    new_matrix, row_offset, _, col_offset, _ = packed.submatrices[destination[matrix[moved]]].T
    matrix[moved] = new_matrix
    row[moved] += row_offset
    col[moved] += col_offset
