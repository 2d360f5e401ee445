"""Looped computations: a prologue, a body that repeats, and the swaps that carry state back.

Markers end the segments, each of which serves one chunk. The label stands at the start of a
segment, and the swaps and the goto come after the last marker.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError
from nnetkit.computation.accesses import component_properties, earliest, latest, list_accesses
from nnetkit.computation.commands import MULTI_COMMANDS, SUBMATRIX_ARGUMENTS, Command, CommandType
from nnetkit.computation.computation import NnetComputation, RowLabels
from nnetkit.computation.packed import Int64Array, PackedComputation
from nnetkit.nnet.network import Nnet


class Loop(NamedTuple):
    segments: list[list[Command]]  # each with its marker
    start: int  # the first segment of the body
    edges: dict[int, int]  # a matrix at the label, and the one that becomes it, in swap order

    def segment_for(self, chunk: int) -> int:
        period = len(self.segments) - self.start
        return chunk if chunk < self.start else self.start + (chunk - self.start) % period


def is_looped(computation: NnetComputation) -> bool:
    return bool(computation.commands) and computation.commands[-1].type is CommandType.GOTO_LABEL


def loop_of(computation: NnetComputation) -> Loop:
    *commands, goto = computation.commands
    segments: list[list[Command]] = [[]]
    start = -1
    for position, command in enumerate(commands):
        if position == goto.arg1 and command.type is CommandType.NO_OPERATION_LABEL:
            start = -1 if segments[-1] else len(segments) - 1
            continue
        segments[-1].append(command)
        if command.type is CommandType.NO_OPERATION_MARKER:
            segments.append([])
    swaps = segments.pop()
    if not 0 <= start < len(segments):
        raise NnetkitError(
            f"command c{len(commands)} (kGotoLabel): its target is no label at a segment's start"
        )
    edges: dict[int, int] = {}
    for position, swap in enumerate(swaps, len(commands) - len(swaps)):
        fault = _swap_fault(computation, swap, edges)
        if fault:
            raise NnetkitError(f"command c{position} (a back edge): {fault}")
        edges[computation.submatrices[swap.arg1].matrix] = computation.submatrices[swap.arg2].matrix
    return Loop(segments, start, edges)


def _swap_fault(computation: NnetComputation, swap: Command, edges: dict[int, int]) -> str:
    if swap.type is not CommandType.SWAP_MATRIX:
        return "only swaps may stand between the last marker and the goto"
    parts = computation.submatrices
    if not all(
        0 < each < len(parts)
        and 0 < parts[each].matrix < len(computation.matrices)
        and computation.is_whole(each)
        for each in swap[1:3]
    ):
        return "its operands must be whole matrices"
    receiver, donor = parts[swap.arg1].matrix, parts[swap.arg2].matrix
    if computation.matrices[receiver][:2] != computation.matrices[donor][:2]:
        return f"m{receiver} and m{donor} differ in shape"
    if receiver in edges or donor in edges or donor in edges.values() or receiver == donor:
        return "it uses a matrix that an earlier swap has filled or emptied"
    return ""


def segment_spans(nnet: Nnet, computation: NnetComputation) -> tuple[Int64Array, Int64Array]:
    """For each matrix, the first and the last segment that reads or writes it."""
    packed = PackedComputation.of(computation)
    command, submatrix, _ = list_accesses(component_properties(nnet), packed)
    segment = packed.find(CommandType.NO_OPERATION_MARKER).searchsorted(command)
    matrix, count = packed.matrix_of[submatrix], len(packed.matrices)
    return earliest(count, matrix, segment, len(packed.commands)), latest(count, matrix, segment)


def states_by_segment(nnet: Nnet, computation: NnetComputation, loop: Loop) -> list[list[int]]:
    """The matrices that each segment takes over from earlier ones."""
    first, last = segment_spans(nnet, computation)
    last[list(loop.edges.values())] = len(loop.segments)
    return [
        np.flatnonzero((first < segment) & (segment <= last)).tolist()
        for segment in range(len(loop.segments))
    ]


def first_time(labels: RowLabels) -> int:
    times = ix.t_of(labels.indexes[~ix.is_blank(labels.indexes)])
    return int(times.min()) if times.size else 0


def moved(labels: RowLabels, frames: int) -> RowLabels:
    """Later by some frames. Padding rows, which have no time, stay as they are."""
    indexes, real = labels.indexes.copy(), ~ix.is_blank(labels.indexes)
    indexes[real] = ix.shifted(indexes[real], frames)
    return labels._replace(indexes=indexes)


def unrolled(computation: NnetComputation, loop: Loop, repeats: int) -> NnetComputation:
    """A plain computation that runs the body `repeats` more times, in new matrices."""
    plain = replace(
        computation,
        matrices=list(computation.matrices),
        row_labels=list(computation.row_labels),
        submatrices=list(computation.submatrices),
        indexes_multi=list(computation.indexes_multi),
        commands=[command for segment in loop.segments for command in segment],
    )
    labels, shift = computation.row_labels, 0
    if loop.edges:  # any back edge tells how many frames one turn of the loop advances
        receiver, donor = next(iter(loop.edges.items()))
        shift = first_time(labels[donor]) - first_time(labels[receiver])
    body = [command for segment in loop.segments[loop.start :] for command in segment]
    matrices: dict[int, int] = {}
    for repeat in range(1, repeats + 1):
        # In place of a swap, the next turn uses the donor wherever the body names the receiver.
        matrices = {receiver: matrices.get(donor, donor) for receiver, donor in loop.edges.items()}
        plain.commands += _Renamer(plain, matrices, repeat * shift).commands(body)
    return plain


class _Renamer:
    """Copies commands. A matrix that `matrices` lacks is replaced by a new one."""

    def __init__(self, computation: NnetComputation, matrices: dict[int, int], shift: int) -> None:
        self._computation, self._matrices, self._shift = computation, matrices, shift
        self._submatrices = {0: 0, -1: -1}

    def _submatrix(self, number: int) -> int:
        computation = self._computation
        if number not in self._submatrices:
            part = computation.submatrices[number]
            if part.matrix not in self._matrices:
                self._matrices[part.matrix] = len(computation.matrices)
                computation.matrices.append(computation.matrices[part.matrix])
                computation.row_labels.append(
                    moved(computation.row_labels[part.matrix], self._shift)
                )
            self._submatrices[number] = len(computation.submatrices)
            computation.submatrices.append(part._replace(matrix=self._matrices[part.matrix]))
        return self._submatrices[number]

    def commands(self, body: list[Command]) -> list[Command]:
        copies, lists = [], self._computation.indexes_multi
        for command in body:
            changes = {
                f"arg{place}": self._submatrix(int(command[place]))
                for place in SUBMATRIX_ARGUMENTS[command.type]
            }
            if command.type in MULTI_COMMANDS:
                pairs = lists[command.arg2].copy()
                pairs[:, 0] = list(map(self._submatrix, pairs[:, 0].tolist()))
                changes["arg2"] = len(lists)
                lists.append(pairs)
            copies.append(command._replace(**changes))  # type: ignore[arg-type]
        return copies
