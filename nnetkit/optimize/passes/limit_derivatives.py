"""LimitDerivativeTimes: derivatives outside a range of t count as zero, and are not computed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray, IntArray
from nnetkit.base.errors import NnetkitError
from nnetkit.computation import commands as kinds
from nnetkit.computation.accesses import earliest, latest, lifetimes
from nnetkit.computation.commands import Command, CommandType
from nnetkit.computation.computation import RowLabels
from nnetkit.computation.options import NO_MAX_TIME
from nnetkit.nnet.component import Property
from nnetkit.optimize.editor import Editor, stored
from nnetkit.optimize.job import Job


def limit_derivatives(job: Job) -> int:
    limiter = _Limiter(job, *_time_range(job))
    return limiter.limit_commands() + limiter.shrink_matrices()


def _time_range(job: Job) -> tuple[int, int]:
    options, packed = job.options, job.packed
    first, last = options.min_deriv_time, options.max_deriv_time
    if options.max_deriv_time_relative != NO_MAX_TIME:
        last_output = job.max_output_time
        if last_output is None:
            provided = packed.matrix_at(packed.find(CommandType.PROVIDE_OUTPUT)).tolist()
            values = [packed.row_labels[m] for m in provided if not packed.row_labels[m].is_deriv]
            last_output = max(int(ix.t_of(labels.indexes).max()) for labels in values)
        last = last_output + options.max_deriv_time_relative
    if first > last:
        raise NnetkitError(f"--min-deriv-time={first} is after the last derivative time, {last}")
    return first, last


def _extent(kept: BoolArray) -> tuple[int, int]:
    """The first true row and the one after the last; (0, 0) if there is none."""
    rows = kept.nonzero()[0]
    return (int(rows[0]), int(rows[-1]) + 1) if rows.size else (0, 0)


class _Limiter:
    def __init__(self, job: Job, first: int, last: int) -> None:
        self._job, self._packed, self._editor = job, job.packed, Editor(job.packed)
        labels, rows = job.packed.row_labels, job.packed.matrices[:, 0]
        times = ix.t_of(np.concatenate([each.indexes for each in labels]))
        self._is_deriv = np.array([each.is_deriv for each in labels])
        # All the matrices' rows, end to end.
        self._first_row = np.cumsum(rows) - rows
        self._in_range = (times >= first) & (times <= last)
        self._kept = self._in_range | np.repeat(~self._is_deriv, rows)
        inside = self._in_range.nonzero()[0]
        owners = np.repeat(np.arange(rows.size), rows)[inside]
        self._begin = earliest(rows.size, owners, inside - self._first_row[owners], 0)
        self._end = latest(rows.size, owners, inside - self._first_row[owners]) + 1
        self._is_cut = self._is_deriv & (np.bincount(owners, minlength=rows.size) < rows)

    def _kept_rows(self, submatrix: int) -> BoolArray:
        matrix, row, rows, _, _ = self._editor.part(submatrix)
        start = self._first_row[matrix] + row
        return self._kept[start : start + rows]

    def _window(self, submatrix: int) -> tuple[int, int]:
        return _extent(self._kept_rows(submatrix))

    def _cut(self, submatrix: int, begin: int, end: int) -> int:
        return self._editor.rows_of(submatrix, begin, end - begin) if submatrix else 0

    def limit_commands(self) -> int:
        packed, accesses = self._packed, self._job.accesses()
        affected = np.unique(
            accesses.command[self._is_cut[packed.submatrices[accesses.submatrix, 0]]]
        )
        rules = {
            **dict.fromkeys(kinds.BACKPROPS, self._backprop),
            **dict.fromkeys(kinds.BLOCK_COMMANDS, self._block),
            **dict.fromkeys(kinds.ROW_COMMANDS, self._rows),
            **dict.fromkeys(kinds.MULTI_COMMANDS, self._multi),
            CommandType.ADD_ROW_RANGES: self._ranges,
        }
        for position, command in packed.at(affected):
            if command.type in rules and (limited := rules[command.type](command)) != [command]:
                self._editor.replace(position, *limited)
        changes = self._editor.apply()

        forward = packed.find(CommandType.PROPAGATE)
        before = packed.commands[forward]
        needed = np.isin(before[:, 5], packed.commands[packed.find(*kinds.BACKPROPS), 7])
        packed.commands[forward[~needed], 5] = 0
        # As in Kaldi, steps that get no derivative do not count in the statistics either.
        packed.commands[forward[self._end[packed.matrix_at(forward, 4)] == 0], 6] = 0
        return changes + int((packed.commands[forward] != before).any(axis=1).sum())

    def _backprop(self, command: Command) -> Sequence[Command]:
        properties = int(self._job.properties[command.arg1])
        if not properties & Property.SIMPLE:
            return [command]
        begin, end = self._window(command.arg5)
        if begin == end:
            return []
        if properties & Property.USES_MEMO:  # the memo describes all the rows
            return [command]
        x, y, dy, dx = (self._cut(submatrix, begin, end) for submatrix in command[3:7])
        return [command._replace(arg3=x, arg4=y, arg5=dy, arg6=dx)]

    def _block(self, command: Command) -> Sequence[Command]:
        begins, ends = zip(self._window(command.arg1), self._window(command.arg2))
        begin, end = max(begins), min(ends)
        if begin >= end:
            return []
        target, source = (self._cut(submatrix, begin, end) for submatrix in command[1:3])
        return [command._replace(arg1=target, arg2=source)]

    def _with_list(self, command: Command, table: list[IntArray], entry: IntArray) -> Command:
        """The command on its two windows. `entry` has a row for each row of the old target."""
        begin, end = self._window(command.arg1)
        source_begin, source_end = self._window(command.arg2)
        entry = np.where(entry < 0, -1, entry - source_begin)[begin:end]
        return command._replace(
            arg1=self._cut(command.arg1, begin, end),
            arg2=self._cut(command.arg2, source_begin, source_end),
            arg3=stored(table, entry),
        )

    def _rows(self, command: Command) -> Sequence[Command]:
        rows = self._packed.indexes[command.arg3]
        live = (rows >= 0) & self._kept_rows(command.arg1) & self._kept_rows(command.arg2)[rows]
        if not live.any():
            return []
        return [self._with_list(command, self._packed.indexes, np.where(live, rows, -1))]

    def _ranges(self, command: Command) -> Sequence[Command]:
        ranges = self._packed.indexes_ranges[command.arg3]
        sources = self._kept_rows(command.arg2).nonzero()[0]
        first, after = sources.searchsorted(ranges.T)
        live = (first < after) & self._kept_rows(command.arg1)
        if not live.any():
            return []
        narrowed = np.full_like(ranges, -1)
        narrowed[live] = np.stack([sources[first[live]], sources[after[live] - 1] + 1], axis=1)
        return [self._with_list(command, self._packed.indexes_ranges, narrowed)]

    def _multi(self, command: Command) -> Sequence[Command]:
        pairs = self._packed.indexes_multi[command.arg2]
        parts = self._packed.submatrices[pairs[:, 0].clip(0)]
        others = self._first_row[parts[:, 0]] + parts[:, 1] + pairs[:, 1]
        live = (pairs[:, 0] >= 0) & self._kept[others] & self._kept_rows(command.arg1)
        if not live.any():
            return []
        limited = np.full_like(pairs, -1)
        submatrices, where = np.unique(pairs[live, 0], return_inverse=True)
        windows = [self._window(submatrix) for submatrix in submatrices.tolist()]
        cuts = [self._cut(each, *window) for each, window in zip(submatrices.tolist(), windows)]
        limited[live, 0] = np.array(cuts)[where]
        limited[live, 1] = pairs[live, 1] - np.array(windows)[where, 0]
        begin, end = self._window(command.arg1)
        entry = stored(self._packed.indexes_multi, limited[begin:end])
        return [command._replace(arg1=self._cut(command.arg1, begin, end), arg2=entry)]

    def shrink_matrices(self) -> int:
        """Cut off the rows outside the range, where no command touches them any more."""
        packed, accesses, life = self._packed, self._job.accesses(), lifetimes(self._packed)
        rows, begin, end = packed.matrices[:, 0], self._begin, self._end
        shrinks = self._is_deriv & (end - begin < rows) & ~life.is_input & ~life.is_output
        is_work = ~packed.is_zeroing()[accesses.command]
        matrix, row, height, _, _ = packed.submatrices[accesses.submatrix[is_work]].T
        shrinks[matrix[(row < begin[matrix]) | (row + height > end[matrix])]] = False

        parts = packed.submatrices
        moved = shrinks[parts[:, 0]]
        matrix, row, height, _, _ = parts[moved].T
        top, bottom = (edge.clip(begin[matrix], end[matrix]) for edge in (row, row + height))
        parts[moved, 1], parts[moved, 2] = top - begin[matrix], bottom - top
        setup = packed.find(
            CommandType.ALLOC_MATRIX, CommandType.DEALLOC_MATRIX, CommandType.SET_CONST
        )
        packed.types[setup[parts[packed.commands[setup, 1], 2] == 0]] = CommandType.NO_OPERATION
        for each in shrinks.nonzero()[0].tolist():
            kept, labels = slice(begin[each], end[each]), packed.row_labels[each]
            packed.row_labels[each] = RowLabels(True, labels.nodes[kept], labels.indexes[kept])
        rows[shrinks] = (end - begin)[shrinks]
        return int(shrinks.sum())
