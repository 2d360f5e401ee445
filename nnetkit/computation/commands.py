"""Kaldi's 25 commands. Matrix operands are submatrix numbers, where 0 is the empty one."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple


class CommandType(IntEnum):
    """The values are Kaldi's binary encoding. Each comment lists the arguments."""

    ALLOC_MATRIX = 0  # whole matrix, left undefined
    DEALLOC_MATRIX = 1  # whole matrix
    SWAP_MATRIX = 2  # receiver, donor
    SET_CONST = 3  # target; the value is alpha
    PROPAGATE = 4  # component, precomputed, in, out, memo, store stats
    BACKPROP = 5  # component, precomputed, in, out, out deriv, in deriv, memo
    BACKPROP_NO_MODEL_UPDATE = 6
    MATRIX_COPY = 7  # destination, source
    MATRIX_ADD = 8
    COPY_ROWS = 9  # destination, source, entry of `indexes`
    ADD_ROWS = 10
    COPY_ROWS_MULTI = 11  # submatrix, entry of `indexes_multi`, whose rows it gathers
    COPY_TO_ROWS_MULTI = 12  # the same, but it scatters the submatrix to those rows
    ADD_ROWS_MULTI = 13
    ADD_TO_ROWS_MULTI = 14
    ADD_ROW_RANGES = 15  # destination, source, entry of `indexes_ranges`
    COMPRESS_MATRIX = 16  # whole matrix, kind, truncate; the range is alpha
    DECOMPRESS_MATRIX = 17  # whole matrix
    ACCEPT_INPUT = 18  # whole matrix, node
    PROVIDE_OUTPUT = 19
    NO_OPERATION = 20
    NO_OPERATION_PERMANENT = 21
    NO_OPERATION_MARKER = 22
    NO_OPERATION_LABEL = 23
    GOTO_LABEL = 24  # position of the label


class Command(NamedTuple):
    type: CommandType
    arg1: int = -1
    arg2: int = -1
    arg3: int = -1
    arg4: int = -1
    arg5: int = -1
    arg6: int = -1
    arg7: int = -1
    alpha: float = 1.0


class PropagateArg:
    """The place of each argument in a PROPAGATE command, so that `OUTPUT` is `arg4`."""

    COMPONENT, PRECOMPUTED, INPUT, OUTPUT, MEMO, STORE_STATS = range(1, 7)


class BackpropArg:
    """The same for both types of backprop command."""

    COMPONENT, PRECOMPUTED, INPUT, OUTPUT, OUTPUT_DERIV, INPUT_DERIV, MEMO = range(1, 8)


_T = CommandType
BACKPROPS = (_T.BACKPROP, _T.BACKPROP_NO_MODEL_UPDATE)
BLOCK_COMMANDS = (_T.MATRIX_COPY, _T.MATRIX_ADD)
ROW_COMMANDS = (_T.COPY_ROWS, _T.ADD_ROWS)
GATHER_COMMANDS = (_T.COPY_ROWS_MULTI, _T.ADD_ROWS_MULTI)
SCATTER_COMMANDS = (_T.COPY_TO_ROWS_MULTI, _T.ADD_TO_ROWS_MULTI)
MULTI_COMMANDS = GATHER_COMMANDS + SCATTER_COMMANDS
COMPRESSIONS = (_T.COMPRESS_MATRIX, _T.DECOMPRESS_MATRIX)
TRANSFERS = (_T.ACCEPT_INPUT, _T.PROVIDE_OUTPUT)

# For each type, which arguments are submatrices.
SUBMATRIX_ARGUMENTS: dict[CommandType, tuple[int, ...]] = {
    **dict.fromkeys(CommandType, ()),
    **dict.fromkeys((_T.ALLOC_MATRIX, _T.DEALLOC_MATRIX, _T.SET_CONST), (1,)),
    **dict.fromkeys((*MULTI_COMMANDS, *COMPRESSIONS, *TRANSFERS), (1,)),
    **dict.fromkeys((_T.SWAP_MATRIX, *BLOCK_COMMANDS, *ROW_COMMANDS, _T.ADD_ROW_RANGES), (1, 2)),
    _T.PROPAGATE: (PropagateArg.INPUT, PropagateArg.OUTPUT),
    **dict.fromkeys(BACKPROPS, tuple(range(BackpropArg.INPUT, BackpropArg.INPUT_DERIV + 1))),
}

KALDI_NAMES = tuple("k" + kind.name.title().replace("_", "") for kind in CommandType)


class Compression(IntEnum):
    """The second argument of COMPRESS_MATRIX. UINT8 with a range of 0 keeps only the signs."""

    INT8 = 1
    UINT8 = 2
    INT16 = 3
    UINT16 = 4
