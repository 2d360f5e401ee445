"""Mean and variance normalization from statistics.

Statistics have Kaldi's layout: sums and then the count in row 0, sums of squares in row 1.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, quoted

VARIANCE_FLOOR = 1e-20


def cmvn_stats(
    features: np.ndarray, weights: np.ndarray | None = None, earlier: np.ndarray | None = None
) -> np.ndarray:
    """The statistics of the frames, added to `earlier` ones."""
    n_frames, dim = features.shape
    if earlier is not None:
        check_stats(earlier, dim)
    # Single-precision terms, summed frame by frame in double precision, give Kaldi's very bits.
    terms = np.zeros((n_frames, 2, dim + 1), np.float32)
    terms[:, 0, :-1], terms[:, 0, -1] = features, 1
    np.square(features, out=terms[:, 1, :-1])
    if weights is not None:
        terms *= weights[:, None, None]
    stats: np.ndarray = np.add.reduce(terms, axis=0, dtype=np.float64)
    return stats if earlier is None else earlier + stats


def check_stats(stats: np.ndarray, dim: int, norm_vars: bool = False) -> None:
    """Refuse a matrix that does not hold the statistics of features with `dim` columns."""
    rows, columns = stats.shape
    if rows not in (1, 2) or columns < 2:
        raise NnetkitError(
            f"a {rows} x {columns} matrix is not CMVN statistics, which have 2 rows; "
            "compute-cmvn-stats makes them"
        )
    if columns - 1 != dim:
        raise NnetkitError(
            f"the features have dimension {dim}, but the CMVN statistics are for {columns - 1}"
        )
    if norm_vars and rows == 1:
        raise NnetkitError("--norm-vars=true needs statistics with a second row, of squares")
    if not np.isfinite(stats).all():
        raise NnetkitError("the CMVN statistics hold NaN or infinity")


def check_modes(norm_means: bool, norm_vars: bool) -> None:
    if norm_vars and not norm_means:
        raise UsageError("--norm-vars=true needs --norm-means=true")


def parse_skip_dims(text: str) -> list[int]:
    if text and not re.fullmatch(r"[0-9]{1,9}(:[0-9]{1,9})*", text):
        raise UsageError(f"bad value in --skip-dims={quoted(text)}: expected a list such as 13:14")
    return [int(dim) for dim in text.split(":") if dim]


def _mean_and_deviation(
    moments: np.ndarray, skip_dims: Sequence[int] = ()
) -> tuple[np.ndarray, np.ndarray | float]:
    """`moments` has a row of means and perhaps a row of mean squares, once or for each frame."""
    mean, skipped = moments[..., 0, :], list(skip_dims)
    if skipped:
        if max(skipped) >= mean.shape[-1]:
            raise NnetkitError(
                f"--skip-dims names column {max(skipped)}, "
                f"but the features have columns 0 to {mean.shape[-1] - 1}"
            )
        mean[..., skipped], moments[..., 1:, skipped] = 0, 1
    if moments.shape[-2] == 1:
        return mean, 1.0
    variance = moments[..., 1, :] - mean * mean
    if variance.min() < VARIANCE_FLOOR:
        log.warn(f"a feature is constant; its variance is taken to be {VARIANCE_FLOOR}")
    return mean, np.sqrt(np.maximum(variance, VARIANCE_FLOOR))


def apply_cmvn(
    features: np.ndarray,
    stats: np.ndarray,
    norm_vars: bool = False,
    skip_dims: Sequence[int] = (),
    reverse: bool = False,
) -> np.ndarray:
    """Normalized features; with `reverse`, normalized ones get the mean and variance back."""
    if not len(features):
        return features
    check_stats(stats, features.shape[1], norm_vars)
    count = stats[0, -1]
    if count < 1:
        raise NnetkitError(f"the CMVN statistics count {count:g} frames; at least 1 is needed")
    return normalized(features, stats[: 1 + norm_vars, :-1], count, skip_dims, reverse)


def normalized(
    features: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
    skip_dims: Sequence[int],
    reverse: bool = False,
) -> np.ndarray:
    """`sums` has a row of sums, and a row of sums of squares if the variance is to be scaled.

    There is one such matrix and one count for all the frames, or one for each frame.
    """
    inverse_counts = 1 / np.asarray(counts)[..., None, None]
    if sums.shape[-2] == 1:  # Kaldi rounds here, and i-vectors are sensitive to the last bit
        inverse_counts = inverse_counts.astype(np.float32)
    mean, deviation = _mean_and_deviation(sums * inverse_counts, skip_dims)
    scale, offset = (deviation, mean) if reverse else (1 / deviation, -mean / deviation)
    scaled = features * np.asarray(scale, np.float32) if sums.shape[-2] > 1 else features
    result: np.ndarray = scaled + offset.astype(np.float32)
    return result
