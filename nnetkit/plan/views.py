"""Buffers, and the rectangles of them that primitives read and write."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray

Sampler = Callable[["np.random.Generator"], FloatArray]


class Role(IntEnum):
    TEMPORARY = 0  # lives in the arena
    PARAMETER = 1  # an array of the model; read only
    GRADIENT = 2  # the caller's array, which a run adds to
    STATISTIC = 3  # likewise


class Buffer(NamedTuple):
    """A row-major matrix. One outside the arena is the tensor `name` of component `owner`."""

    rows: int
    cols: int
    role: Role = Role.TEMPORARY
    owner: str = ""
    name: str = ""


class View(NamedTuple):
    """`rows` rows of a buffer, `step` apart, each holding `blocks` pieces `hop` columns apart.

    Primitives see a matrix of `height` x `cols`. Its row i starts in the buffer at
    (row + i // blocks * step, col + i % blocks * hop). Blocks may overlap only when read.
    """

    buffer: int
    row: int
    rows: int
    col: int
    cols: int
    step: int = 1
    blocks: int = 1
    hop: int = 0

    @property
    def height(self) -> int:
        return self.rows * self.blocks

    @property
    def row_end(self) -> int:
        return self.row + (self.rows - 1) * self.step + 1

    @property
    def col_end(self) -> int:
        return self.col + (self.blocks - 1) * self.hop + self.cols

    def row_range(self, start: int, count: int, step: int = 1) -> View:
        """Some of the buffer rows, each with all its blocks."""
        buffer, row, _, col, cols, own_step, blocks, hop = self
        step = own_step * step if count > 1 else 1
        return View(buffer, row + start * own_step, count, col, cols, step, blocks, hop)

    def col_range(self, start: int, count: int) -> View:
        """Some of the columns of every block."""
        buffer, row, rows, col, _, step, blocks, hop = self
        return View(buffer, row, rows, col + start, count, step, blocks, hop)

    def windows(self, width: int, count: int, hop: int, start: int = 0) -> View:
        """Each row as `count` rows of `width` columns that begin `hop` columns apart."""
        if self.blocks != 1:
            raise ValueError("a view has one level of blocks")
        hop = hop if count > 1 else 0
        return View(
            self.buffer, self.row, self.rows, self.col + start, width, self.step, count, hop
        )

    def split(self, width: int) -> View:
        """The same values reshaped to `width` columns."""
        return self if width == self.cols else self.windows(width, self.cols // width, width)

    def overlaps(self, other: View) -> bool:
        """Whether the bounding rectangles meet."""
        return (
            self.buffer == other.buffer
            and self.col < other.col_end
            and other.col < self.col_end
            and self.row < other.row_end
            and other.row < self.row_end
        )
