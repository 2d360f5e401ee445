from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import FileOptions, map_table_or_file
from nnetkit.cli.tool import tool
from nnetkit.io.holders import MATRIX

_LOG_FLOOR = 1e-20


@dataclass
class Options(FileOptions):
    scale: float = option(1.0, "Multiply by this first")
    apply_log: bool = option(False, "Take the logarithm, of at least 1e-20")
    apply_exp: bool = option(False, "Take the exponential")
    apply_softmax_per_row: bool = option(False, "Take the softmax of each row")
    apply_power: float = option(1.0, "Raise to this power last")


def _changed(matrix: FloatArray, options: Options) -> FloatArray:
    if options.scale != 1:
        matrix = matrix * np.float32(options.scale)
    if options.apply_log:
        matrix = np.log(np.maximum(matrix, np.float32(_LOG_FLOOR)))
    if options.apply_exp:
        matrix = np.exp(matrix)
    if options.apply_softmax_per_row and matrix.size:
        matrix = np.exp(matrix - matrix.max(axis=1, keepdims=True))
        matrix /= matrix.sum(axis=1, keepdims=True)
    if options.apply_power != 1:
        if options.apply_power % 1 and (matrix < 0).any():
            raise NnetkitError(f"a negative value has no power {options.apply_power:g}")
        matrix = matrix ** np.float32(options.apply_power)
    return matrix


@tool(
    usage="<matrix-rspecifier|rxfilename> <matrix-wspecifier|wxfilename>",
    example="copy-matrix --binary=false final.mat -",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Copy matrices, and apply a function to their values if asked."""
    if options.apply_log + options.apply_exp + options.apply_softmax_per_row > 1:
        raise UsageError("give only one of --apply-log, --apply-exp and --apply-softmax-per-row")
    with np.errstate(all="ignore"):
        map_table_or_file(
            arguments, MATRIX, lambda _, matrix: _changed(matrix, options), options.binary
        )
