"""VariableMerging: the two sides of a copy, or of an in-place operation, become one matrix.

A left merge moves the whole destination matrix into the source; a right merge does the reverse.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import BoolArray
from nnetkit.computation.accesses import having
from nnetkit.computation.analysis import Analysis
from nnetkit.computation.commands import BACKPROPS, CommandType
from nnetkit.computation.packed import Table
from nnetkit.nnet.component import Property
from nnetkit.optimize.job import Job


class _Merges(NamedTuple):
    command: Table
    kept: Table  # the submatrix that takes in the other one
    discarded: Table  # a whole matrix


def merge_variables(job: Job) -> int:
    total = 0
    while True:
        analysis = job.analysis()
        merges = _independent(analysis, _allowed(job, analysis, *_candidates(job)))
        if not merges.command.size:
            return total
        _merge(job, analysis, merges)
        total += merges.command.size


def _candidates(job: Job) -> tuple[Table, Table, Table]:
    """Commands in order, with their sources and destinations."""
    packed, options = job.packed, job.options
    commands, sides = packed.commands, np.zeros((len(packed.commands), 2), np.int64)
    if options.remove_assignments:
        copies = packed.find(CommandType.MATRIX_COPY)
        sides[copies] = commands[copies][:, [2, 1]]
    if options.propagate_in_place:
        forward = packed.find(CommandType.PROPAGATE)
        forward = having(job.properties, packed, forward, Property.PROPAGATE_IN_PLACE)
        sides[forward] = commands[forward, 3:5]
    if options.backprop_in_place:
        backward = packed.find(*BACKPROPS)
        backward = having(job.properties, packed, backward, Property.BACKPROP_IN_PLACE)
        sides[backward] = commands[backward, 5:7]
    positions = np.flatnonzero(sides.all(axis=1))
    return positions, sides[positions, 0], sides[positions, 1]


def _is_assignment(job: Job, positions: Table) -> BoolArray:
    is_copy: BoolArray = job.packed.types[positions] == CommandType.MATRIX_COPY
    return is_copy & (job.packed.alphas[positions] == 1)


def _allowed(job: Job, analysis: Analysis, command: Table, source: Table, target: Table) -> _Merges:
    packed, cells, life = job.packed, analysis.cells, analysis.lifetimes
    old, new = packed.submatrices[source, 0], packed.submatrices[target, 0]
    is_whole, contiguous = packed.is_whole(), packed.matrices[:, 2] != 0
    both_whole = is_whole[source] & is_whole[target]
    is_io = life.is_input | life.is_output
    fits = (
        (old != new)
        & (packed.submatrices[source, 2::2] == packed.submatrices[target, 2::2]).all(axis=1)
        & ~life.is_output[old]  # the caller may read it at any later time
        & ~life.is_input[new]
        & (both_whole | ~(is_io[old] | is_io[new]))
        & (cells.lowest(analysis.first_use)[target] == command)
    )
    # After a plain copy both hold the same values, so the source stays readable until one changes.
    last_access = cells.highest(analysis.last_access)[source]
    stay_equal = (cells.highest(analysis.last_write)[source] < command) & (
        last_access < cells.lowest(analysis.first_rewrite)[target]
    )
    fits &= np.where(_is_assignment(job, command), stay_equal, last_access == command)

    left = fits & is_whole[target] & (both_whole | ~contiguous[new]) & job.options.allow_left_merge
    right = (
        fits & is_whole[source] & (both_whole | ~contiguous[old]) & job.options.allow_right_merge
    )
    either = left | right
    kept, discarded = np.where(left, source, target), np.where(left, target, source)
    return _Merges(command[either], kept[either], discarded[either])


def _independent(analysis: Analysis, merges: _Merges) -> _Merges:
    """The earliest merges that share no cell, for which one analysis therefore stays true."""
    starts, members = analysis.cells.starts.tolist(), analysis.cells.members.tolist()
    taken: set[int] = set()
    chosen = []
    for number, (one, other) in enumerate(zip(merges.kept.tolist(), merges.discarded.tolist())):
        cells = members[starts[one] : starts[one + 1]] + members[starts[other] : starts[other + 1]]
        if taken.isdisjoint(cells):
            taken.update(cells)
            chosen.append(number)
    return _Merges(*(each[chosen] for each in merges))


def _merge(job: Job, analysis: Analysis, merges: _Merges) -> None:
    packed, life, end = job.packed, analysis.lifetimes, analysis.end
    parts = packed.submatrices
    kept, discarded = parts[merges.kept, 0], parts[merges.discarded, 0]

    # One matrix of each pair loses its allocation and zeroing; an input keeps its command.
    unborn = np.where(life.is_input[discarded], kept, discarded)
    is_unborn = np.zeros(len(packed.matrices), bool)
    is_unborn[unborn] = True
    first_accesses = analysis.first_access[is_unborn[analysis.cells.matrix]]
    first_accesses = first_accesses[first_accesses < end]
    # The later release stays, which is none for an output. A matrix can take in several others.
    freed = life.freed.copy()
    np.maximum.at(freed, kept, life.freed[discarded])
    releases = np.concatenate([life.freed[kept], life.freed[discarded]])
    needless = np.concatenate(
        [
            merges.command[_is_assignment(job, merges.command)],
            life.created[unborn],
            first_accesses[packed.is_zeroing()[first_accesses]],
            releases[releases < np.tile(freed[kept], 2)],
        ]
    )
    packed.types[needless] = CommandType.NO_OPERATION
    is_freed = freed[kept] < end
    packed.commands[freed[kept[is_freed]], 1] = packed.whole_submatrices()[kept[is_freed]]

    packed.matrices[kept[packed.matrices[discarded, 2] != 0], 2] = 1
    home = np.zeros(len(packed.matrices), np.int64)
    home[discarded] = merges.kept
    moved = home[parts[:, 0]].nonzero()[0]
    homes = parts[home[parts[moved, 0]]]
    parts[moved, 0] = homes[:, 0]
    parts[moved, 1::2] += homes[:, 1::2]
