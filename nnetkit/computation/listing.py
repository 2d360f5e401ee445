"""A computation as lines of text. Ranges are inclusive, as in Kaldi's listings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import IntArray
from nnetkit.computation import commands as kinds
from nnetkit.computation.commands import Command, CommandType, Compression
from nnetkit.computation.computation import NnetComputation, RowLabels
from nnetkit.nnet.network import Nnet

_MAX_ITEMS = 8
_ADDS = (
    CommandType.MATRIX_ADD,
    CommandType.ADD_ROWS,
    CommandType.ADD_ROWS_MULTI,
    CommandType.ADD_TO_ROWS_MULTI,
    CommandType.ADD_ROW_RANGES,
)
_FIXED_TEXT = {
    CommandType.NO_OPERATION: "no-op",
    CommandType.NO_OPERATION_PERMANENT: "no-op (permanent)",
    CommandType.NO_OPERATION_MARKER: "end of segment",
    CommandType.NO_OPERATION_LABEL: "label",
}


def listing(nnet: Nnet, computation: NnetComputation) -> Iterator[str]:
    """A line for each matrix, and then one for each command, of a checked computation."""
    for number, (rows, cols, _) in list(enumerate(computation.matrices))[1:]:
        labels = describe_labels(nnet, computation.row_labels[number])
        yield f"m{number}: {rows} x {cols}, {labels}"
    for position, command in enumerate(computation.commands):
        yield f"c{position}: {describe_command(nnet, computation, command)}"


def describe_labels(nnet: Nnet, labels: RowLabels) -> str:
    names = [nnet.nodes[node].name for node in np.unique(labels.nodes).tolist()]
    real = labels.indexes[~ix.is_blank(labels.indexes)]
    parts = [f"{'derivative' if labels.is_deriv else 'value'} of {_shortened(names)}"]
    for name, values in (("n", ix.n_of(real)), ("t", ix.t_of(real)), ("x", ix.x_of(real))):
        if real.size and (name == "t" or values.any()):
            parts.append(f"{name}={_span(int(values.min()), int(values.max()))}")
    if real.size < labels.indexes.size:
        parts.append(f"{labels.indexes.size - real.size} padding rows")
    return ", ".join(parts)


def _span(first: int, last: int) -> str:
    return f"{first}:{last}" if last != first else str(first)


def _shortened(items: Sequence[str]) -> str:
    return ", ".join([*items[:_MAX_ITEMS], "..."] if len(items) > _MAX_ITEMS else items)


def describe_submatrix(computation: NnetComputation, submatrix: int) -> str:
    matrix, row, rows, col, cols = computation.submatrices[submatrix]
    if computation.is_whole(submatrix):
        return f"m{matrix}" if submatrix else "none"
    return f"m{matrix}({row}:{row + rows - 1}, {col}:{col + cols - 1})"


def _runs(rows: IntArray, owners: IntArray) -> list[tuple[int, str]]:
    """The first runs of consecutive or skipped rows, each with its owner."""
    continues = np.where(rows[:-1] < 0, rows[1:] < 0, np.diff(rows) == 1) & (np.diff(owners) == 0)
    edges = [0, *((~continues).nonzero()[0][: _MAX_ITEMS + 1] + 1).tolist(), rows.size]
    return [
        (int(owners[a]), f"none x{b - a}" if rows[a] < 0 else _span(rows[a], rows[b - 1]))
        for a, b in pairwise(edges)
    ]


def _moved_rows(computation: NnetComputation, command: Command) -> str:
    if command.type in kinds.MULTI_COMMANDS:
        owners, rows = computation.indexes_multi[command.arg2].T
        items = [
            f"{describe_submatrix(computation, owner)}[{text}]" if owner > 0 else text
            for owner, text in _runs(rows, owners)
        ]
        return f"[{_shortened(items)}]"
    source = describe_submatrix(computation, command.arg2)
    if command.type in kinds.ROW_COMMANDS:
        rows = computation.indexes[command.arg3]
        return f"{source}[{_shortened([text for _, text in _runs(rows, np.zeros_like(rows))])}]"
    if command.type is CommandType.ADD_ROW_RANGES:
        ranges = computation.indexes_ranges[command.arg3][: _MAX_ITEMS + 1].tolist()
        items = [_span(begin, end - 1) if begin >= 0 else "none" for begin, end in ranges]
        return f"sums of {source}[{_shortened(items)}]"
    return source


def _component_call(nnet: Nnet, computation: NnetComputation, command: Command) -> str:
    forward = command.type is CommandType.PROPAGATE
    names = ("in", "out") if forward else ("in", "out", "out-deriv", "in-deriv")
    words = [
        f"{name}={describe_submatrix(computation, submatrix)}"
        for name, submatrix in zip(names, command[3:7])
        if submatrix
    ]
    memo = command.arg5 if forward else command.arg7
    if command.arg2 > 0:
        words.append(f"precomputed={command.arg2}")
    if memo > 0:
        words.append(f"memo={memo}")
    if forward and command.arg6 > 0:
        words.append("store-stats")
    if command.type is CommandType.BACKPROP_NO_MODEL_UPDATE:
        words.append("no-model-update")
    verb = "propagate" if forward else "backprop"
    return f"{verb} {nnet.component_names[command.arg1]}({', '.join(words)})"


def describe_command(nnet: Nnet, computation: NnetComputation, command: Command) -> str:
    kind, alpha = command.type, command.alpha
    if kind in _FIXED_TEXT:
        return _FIXED_TEXT[kind]
    if kind is CommandType.GOTO_LABEL:
        return f"goto c{command.arg1}"
    if kind is CommandType.PROPAGATE or kind in kinds.BACKPROPS:
        return _component_call(nnet, computation, command)
    first = describe_submatrix(computation, command.arg1)
    match kind:
        case CommandType.ALLOC_MATRIX:
            return f"allocate {first}"
        case CommandType.DEALLOC_MATRIX:
            return f"free {first}"
        case CommandType.SWAP_MATRIX:
            return f"swap {first} <- {describe_submatrix(computation, command.arg2)}"
        case CommandType.SET_CONST:
            return f"{first} = {alpha:g}"
        case CommandType.COMPRESS_MATRIX:
            kept = f"{Compression(command.arg2).name.lower()}, range {alpha:g}"
            return f"compress {first} to {kept if alpha else 'signs'}"
        case CommandType.DECOMPRESS_MATRIX:
            return f"decompress {first}"
        case CommandType.ACCEPT_INPUT:
            return f"accept {first} for {nnet.nodes[command.arg2].name}"
        case CommandType.PROVIDE_OUTPUT:
            return f"provide {first} for {nnet.nodes[command.arg2].name}"
    sides = (first, _moved_rows(computation, command))
    target, source = sides[::-1] if kind in kinds.SCATTER_COMMANDS else sides
    operator = "+=" if kind in _ADDS else "="
    scale = f"{alpha:g} * " if alpha != 1 else ""
    return f"{target} {operator} {scale}{source}"
