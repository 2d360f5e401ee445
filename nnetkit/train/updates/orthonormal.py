"""Keeps the factors of a TDNN-F semi-orthogonal (Povey and others, 2018)."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray


def constrain_orthonormal(weights: FloatArray, scale: float) -> None:
    """One step, in place, towards M @ M.T = scale**2 * I. A negative scale floats freely."""
    # The rows of `wide` are the vectors to make orthonormal; it is a view of the weights.
    wide = weights if len(weights) <= weights.shape[1] else weights.T
    gram = wide @ wide.T
    target, speed = scale * scale, 0.5
    if scale < 0:
        trace, squares = float(gram.trace()), float(np.square(gram, dtype=np.float64).sum())
        if trace < 1e-15:
            return
        target = squares / trace
        spread = target * len(gram) / trace  # 1 where the singular values are equal
        if spread > 1.02:  # far from the goal, a full step could overshoot
            speed /= 4 if spread > 1.1 else 2
    gram[np.diag_indices(len(gram))] -= target
    gram *= speed / target
    wide -= gram @ wide
