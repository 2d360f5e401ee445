"""Deltas, splicing and linear transforms. Beyond an utterance's ends, its edge frames repeat."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option

MAX_CONTEXT = 1000


@dataclass
class SpliceOptions:
    left_context: int = option(4, "Number of earlier frames to join to each frame")
    right_context: int = option(4, "Number of later frames to join to each frame")

    @property
    def width(self) -> int:
        return self.left_context + 1 + self.right_context

    def check(self) -> None:
        if not (0 <= self.left_context <= MAX_CONTEXT and 0 <= self.right_context <= MAX_CONTEXT):
            raise UsageError(f"--left-context and --right-context must be from 0 to {MAX_CONTEXT}")


@dataclass
class DeltaOptions:
    delta_order: int = option(2, "Highest derivative to append")
    delta_window: int = option(2, "Frames on each side that one derivative looks at")


def padded(features: np.ndarray, left: int, right: int) -> np.ndarray:
    return features.take(np.arange(-left, len(features) + right), axis=0, mode="clip")


def windows(frames: np.ndarray, width: int) -> np.ndarray:
    """Every run of `width` frames as a row, in a view of the contiguous `frames`."""
    shape = (len(frames) - width + 1, width * frames.shape[1])
    strides = (frames.shape[1] * frames.itemsize, frames.itemsize)
    return np.ndarray(shape, frames.dtype, frames.data, strides=strides)


def splice(features: np.ndarray, options: SpliceOptions) -> np.ndarray:
    options.check()
    if not features.size:
        return np.empty((0, features.shape[1] * options.width), features.dtype)
    frames = padded(features, options.left_context, options.right_context)
    return windows(frames, options.width).copy()


class Deltas:
    """Appends time derivatives, each a regression over the one before."""

    def __init__(self, options: DeltaOptions) -> None:
        order, window = options.delta_order, options.delta_window
        self._context = order * window
        if order < 0 or not 1 <= window <= MAX_CONTEXT or self._context > MAX_CONTEXT:
            raise UsageError(
                "--delta-order must be at least 0, --delta-window at least 1, "
                f"and their product at most {MAX_CONTEXT}"
            )
        # Row n holds the weights of the neighbouring frames for derivative n.
        slope = np.arange(-window, window + 1.0)
        weights = np.zeros((order + 1, 2 * self._context + 1))
        weights[0, self._context] = 1
        for row in range(order):
            weights[row + 1] = np.convolve(weights[row], slope / (slope @ slope), "same")
        self._weights = weights.astype(np.float32)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        (n_frames, dim), (n_orders, width) = features.shape, self._weights.shape
        if not features.size:
            return np.empty((0, dim * n_orders), np.float32)
        spans = windows(padded(features, self._context, self._context), width)
        result: np.ndarray = self._weights @ spans.reshape(n_frames, width, dim)
        return result.reshape(n_frames, -1)


def transform(features: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Each frame times the matrix. One column more than the frames have is an offset."""
    dim = features.shape[1]
    if matrix.shape[1] not in (dim, dim + 1):
        raise NnetkitError(
            f"the features have dimension {dim}, but the transform has {matrix.shape[1]} columns; "
            f"it needs {dim}, or {dim + 1} with an offset"
        )
    result: np.ndarray = np.ascontiguousarray(features) @ matrix[:, :dim].T
    if matrix.shape[1] > dim:
        result += matrix[:, dim]
    return result
