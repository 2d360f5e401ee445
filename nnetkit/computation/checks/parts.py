"""Submatrix operands, fetched with their numbers checked."""

from __future__ import annotations

from nnetkit.base.errors import NnetkitError
from nnetkit.computation.computation import NnetComputation, SubMatrix
from nnetkit.computation.packed import PackedComputation


def require(condition: object, fault: str) -> None:
    if not condition:
        raise NnetkitError(fault)


class Parts:
    def __init__(self, computation: NnetComputation, packed: PackedComputation) -> None:
        self._parts, self._matrices = computation.submatrices, computation.matrices
        self._is_whole = packed.is_whole().tolist()

    def get(self, number: int) -> SubMatrix:
        if not 0 < number < len(self._parts):
            raise NnetkitError(f"submatrix {number} is not one of 1 to {len(self._parts) - 1}")
        return self._parts[number]

    def whole(self, number: int) -> SubMatrix:
        part = self.get(number)
        if not self._is_whole[number]:
            raise NnetkitError(f"it needs a whole matrix, but has a part of m{part.matrix}")
        return part

    def is_contiguous(self, part: SubMatrix) -> bool:
        matrix = self._matrices[part.matrix]
        return matrix.contiguous and part.cols == matrix.cols

    def check_apart(self, one: SubMatrix, other: SubMatrix, may_coincide: bool = False) -> None:
        if (
            one.matrix == other.matrix
            and one.row < other.row + other.rows
            and other.row < one.row + one.rows
            and one.col < other.col + other.cols
            and other.col < one.col + one.cols
            and not (may_coincide and one == other)
        ):
            raise NnetkitError(f"it writes a part of m{one.matrix} that it also reads")
