"""LimitDerivativeTimes: derivatives outside a range of t count as zero, and are not computed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import BoolArray, IntArray
from nnetkit.base.errors import NnetkitError
from nnetkit.computation import commands as kinds
from nnetkit.computation.accesses import earliest, latest, lifetimes
from nnetkit.computation.commands import BackpropArg, Command, CommandType, PropagateArg
from nnetkit.computation.computation import RowLabels, add_entry
from nnetkit.computation.options import NO_MAX_TIME
from nnetkit.nnet.component import Property
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.editor import Editor


def limit_derivatives(context: PassContext) -> int:
    limiter = _Limiter(context, *_time_range(context))
    return limiter.limit_commands() + limiter.limit_propagates() + limiter.shrink_matrices()


def _time_range(context: PassContext) -> tuple[int, int]:
    options, packed = context.options, context.packed
    first, last = options.min_deriv_time, options.max_deriv_time
    if options.max_deriv_time_relative != NO_MAX_TIME:
        last_output = context.max_output_time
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
    """A row is kept if it is in the range of times, or if it is no derivative.

    The window of a submatrix runs from its first kept row to its last. Each command is cut down
    to the windows of its operands by a rule for its type, which returns what replaces it.
    """

    def __init__(self, context: PassContext, first: int, last: int) -> None:
        self._context = context
        self._packed = packed = context.packed
        self._editor = Editor(packed)
        rows = packed.matrix_rows
        self._is_deriv = np.array([labels.is_deriv for labels in packed.row_labels])

        # These have an element for each row of each matrix, with the matrices end to end.
        times = ix.t_of(np.concatenate([labels.indexes for labels in packed.row_labels]))
        in_range = (times >= first) & (times <= last)
        self._kept = in_range | np.repeat(~self._is_deriv, rows)
        self._first_row = np.cumsum(rows) - rows  # where each matrix starts in them

        # For each matrix: the span of its rows that are in range, and whether it loses any.
        matrix = np.repeat(np.arange(rows.size), rows)[in_range]
        row = in_range.nonzero()[0] - self._first_row[matrix]
        self._begin = earliest(rows.size, matrix, row, 0)
        self._end = latest(rows.size, matrix, row) + 1
        self._is_cut = self._is_deriv & (np.bincount(matrix, minlength=rows.size) < rows)

    def _kept_rows(self, submatrix: int) -> BoolArray:
        matrix, row, rows, _, _ = self._editor.part(submatrix)
        start = self._first_row[matrix] + row
        return self._kept[start : start + rows]

    def _window(self, submatrix: int) -> tuple[int, int]:
        return _extent(self._kept_rows(submatrix))

    def _cut(self, submatrix: int, begin: int, end: int) -> int:
        return self._editor.rows_of(submatrix, begin, end - begin) if submatrix else 0

    def limit_commands(self) -> int:
        packed, accesses = self._packed, self._context.accesses()
        affected = np.unique(accesses.command[self._is_cut[packed.matrix_of[accesses.submatrix]]])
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
        return self._editor.apply()

    def limit_propagates(self) -> int:
        """Drop the memos that no backprop takes any more.

        As in Kaldi, a step that gets no derivative does not count in the statistics either.
        """
        packed = self._packed
        forward = packed.find(CommandType.PROPAGATE)
        before = packed.commands[forward]
        taken_memos = packed.commands[packed.find(*kinds.BACKPROPS), BackpropArg.MEMO]
        memo_is_taken = np.isin(before[:, PropagateArg.MEMO], taken_memos)
        packed.commands[forward[~memo_is_taken], PropagateArg.MEMO] = 0
        out_of_range = self._end[packed.matrix_at(forward, PropagateArg.OUTPUT)] == 0
        packed.commands[forward[out_of_range], PropagateArg.STORE_STATS] = 0
        return int((packed.commands[forward] != before).any(axis=1).sum())

    def _backprop(self, command: Command) -> Sequence[Command]:
        properties = int(self._context.properties[command.arg1])
        if not properties & Property.SIMPLE:
            return [command]
        begin, end = self._window(command.arg5)  # of the output's derivative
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
            arg3=add_entry(table, entry),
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
        listed_rows = self._first_row[parts[:, 0]] + parts[:, 1] + pairs[:, 1]  # as in `_kept`
        live = (pairs[:, 0] >= 0) & self._kept[listed_rows] & self._kept_rows(command.arg1)
        if not live.any():
            return []
        # The list gets the windows of its submatrices, and rows that count from their starts.
        limited = np.full_like(pairs, -1)
        submatrices, where = np.unique(pairs[live, 0], return_inverse=True)
        windows = [self._window(submatrix) for submatrix in submatrices.tolist()]
        cuts = [self._cut(each, *window) for each, window in zip(submatrices.tolist(), windows)]
        limited[live, 0] = np.array(cuts)[where]
        limited[live, 1] = pairs[live, 1] - np.array(windows)[where, 0]
        begin, end = self._window(command.arg1)
        entry = add_entry(self._packed.indexes_multi, limited[begin:end])
        return [command._replace(arg1=self._cut(command.arg1, begin, end), arg2=entry)]

    def shrink_matrices(self) -> int:
        """Cut off the rows outside the range, where no command touches them any more."""
        packed, accesses, lifetime = self._packed, self._context.accesses(), lifetimes(self._packed)
        rows, begin, end = packed.matrix_rows, self._begin, self._end
        shrinks = self._is_deriv & (end - begin < rows) & ~lifetime.is_input & ~lifetime.is_output
        is_work = ~packed.is_zeroing()[accesses.command]
        matrix, row, height, _, _ = packed.submatrices[accesses.submatrix[is_work]].T
        shrinks[matrix[(row < begin[matrix]) | (row + height > end[matrix])]] = False

        # Each submatrix of such a matrix keeps what lies in the span, counted from its start.
        parts = packed.submatrices
        moved = shrinks[parts[:, 0]]
        matrix, row, height, _, _ = parts[moved].T
        top, bottom = (edge.clip(begin[matrix], end[matrix]) for edge in (row, row + height))
        parts[moved, 1], parts[moved, 2] = top - begin[matrix], bottom - top
        setup = packed.find(
            CommandType.ALLOC_MATRIX, CommandType.DEALLOC_MATRIX, CommandType.SET_CONST
        )
        is_empty = parts[:, 2] == 0
        packed.types[setup[is_empty[packed.commands[setup, 1]]]] = CommandType.NO_OPERATION
        for each in shrinks.nonzero()[0].tolist():
            kept, labels = slice(begin[each], end[each]), packed.row_labels[each]
            packed.row_labels[each] = RowLabels(True, labels.nodes[kept], labels.indexes[kept])
        rows[shrinks] = (end - begin)[shrinks]
        return int(shrinks.sum())
