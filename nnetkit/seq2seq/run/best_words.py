"""The few highest scores in each row of a wide matrix."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.devices import namespace

_GROUPS = 128


def _sorted_best(scores: FloatArray, count: int) -> IntArray:
    """The columns of each row's highest scores, best first."""
    columns = np.argpartition(scores, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(scores, columns, 1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, 1)


def best_words(scores: FloatArray, count: int) -> IntArray:
    """As _sorted_best, but it looks only into the groups of columns with the highest maxima."""
    rows, size = scores.shape
    if size < 4 * _GROUPS or 4 * count > _GROUPS:
        return _sorted_best(scores, count)
    whole = size - size % _GROUPS
    maxima = scores[:, :whole].reshape(rows, -1, _GROUPS).max(1)
    np.maximum(maxima[:, : size - whole], scores[:, whole:], out=maxima[:, : size - whole])
    groups = np.argpartition(maxima, -count, axis=1)[:, -count:]
    columns = (groups[:, :, None] + namespace(groups).arange(0, size, _GROUPS)).reshape(rows, -1)
    candidates = np.take_along_axis(scores, np.minimum(columns, size - 1), 1)
    candidates[columns >= size] = -np.inf
    return np.take_along_axis(columns, _sorted_best(candidates, count), 1) % size
