from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.features.checks import check_finite
from nnetkit.io.holders import MATRIX, VECTOR


@tool(
    usage="<matrix-rspecifier> <vector-wspecifier>",
    example="matrix-sum-rows scp:feats.scp ark:- | vector-sum ark:- sum.vec",
    arguments=2,
)
def main(arguments: list[str]) -> None:
    """Add up the rows of each matrix."""

    def row_sum(_: str, matrix: FloatArray) -> FloatArray:
        check_finite(matrix, "the matrix")
        total: FloatArray = matrix.sum(0, np.float64).astype(np.float32)
        return total

    with np.errstate(all="ignore"):
        map_table(arguments[0], arguments[1], MATRIX, row_sum, output=VECTOR)
