"""Rules for the tables that commands refer to: matrices, their row labels, and submatrices."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import BoolArray
from nnetkit.base.errors import NnetkitError
from nnetkit.computation.packed import PackedComputation
from nnetkit.nnet.network import Nnet

MAX_MATRIX_ELEMENTS = 1 << 31
MAX_TOTAL_ROWS = 1 << 27


def _refuse(is_bad: BoolArray, message: str) -> None:
    """`is_bad` starts at entry 1, and the message has a place for the entry's number."""
    if is_bad.any():
        raise NnetkitError(message.format(is_bad.argmax() + 1))


def check_shapes(nnet: Nnet, packed: PackedComputation) -> None:
    matrices, parts = packed.matrices, packed.submatrices
    if not (len(matrices) and len(parts)) or matrices[0, :2].any() or parts[0].any():
        raise NnetkitError("matrix 0 and submatrix 0 must be the empty ones")
    heights, widths, _ = matrices[1:].T
    _refuse((heights < 1) | (widths < 1), "matrix m{} has no rows or no columns")
    _refuse(
        heights * widths > MAX_MATRIX_ELEMENTS,
        f"matrix m{{}} has more than {MAX_MATRIX_ELEMENTS} elements, which is the limit",
    )
    if heights.sum() > MAX_TOTAL_ROWS:
        raise NnetkitError(f"the matrices have over {MAX_TOTAL_ROWS} rows, which is the limit")

    matrix, row, rows, col, cols = parts[1:].T
    _refuse((matrix < 1) | (matrix >= len(matrices)), "submatrix {} belongs to no matrix")
    _refuse((rows < 1) | (cols < 1), "submatrix {} has no rows or no columns")
    outside = (row + rows > matrices[matrix, 0]) | (col + cols > matrices[matrix, 1])
    _refuse(outside | (row < 0) | (col < 0), "submatrix {} reaches outside its matrix")
    _check_labels(nnet, packed)


def _check_labels(nnet: Nnet, packed: PackedComputation) -> None:
    labels = packed.row_labels
    if len(labels) != len(packed.matrices):
        raise NnetkitError(
            f"there are {len(packed.matrices)} matrices, but labels for {len(labels)}"
        )
    sizes = np.array([(each.nodes.size, each.indexes.size) for each in labels])
    if sizes[0].any():
        raise NnetkitError("the empty matrix has row labels")
    _refuse((sizes != packed.matrices[:, :1])[1:].any(axis=1), "m{} lacks a label for each row")
    nodes = np.concatenate(list({id(each.nodes): each.nodes for each in labels}.values()))
    unknown = nodes[(nodes < 0) | (nodes >= len(nnet.nodes))]
    if unknown.size:
        raise NnetkitError(
            f"a row label names node {unknown[0]}, but the model has {len(nnet.nodes)} nodes"
        )
