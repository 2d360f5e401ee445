"""The few highest scores in each row of a wide matrix, in NumPy or in CuPy.

A search narrows its words down with this before they leave a GPU.
"""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.devices import namespace

_MAX_PASSES = 16


def best_words(scores: FloatArray, count: int) -> tuple[IntArray, FloatArray]:
    """The columns and the values of each row's highest scores, best first.

    For a beam of the usual width, a pass of argmax for each word is faster than argpartition,
    which in CuPy sorts whole rows. None of this waits for a GPU.
    """
    if count > _MAX_PASSES:
        columns = np.argpartition(scores, -count, axis=1)[:, -count:]
        unsorted = np.take_along_axis(scores, columns, 1)
        order = np.argsort(-unsorted, axis=1, kind="stable")
        return np.take_along_axis(columns, order, 1), np.take_along_axis(unsorted, order, 1)
    rows, remaining = namespace(scores).arange(len(scores)), scores.copy()
    best, values = [], []
    for _ in range(count):
        best.append(remaining.argmax(1))
        values.append(remaining[rows, best[-1]])
        remaining[rows, best[-1]] = -np.inf
    return np.stack(best, 1), np.stack(values, 1)
