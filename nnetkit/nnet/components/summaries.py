"""The short descriptions of tensors and settings in `Component.info`, in Kaldi's notation."""

from __future__ import annotations

import math

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray

_PERCENTILE_GROUPS = ((0, 1, 2, 5), (10, 20, 50, 80, 90), (95, 98, 99, 100))


def settings(**values: object) -> str:
    """`, key=value` for each keyword. Underscores become hyphens."""
    return "".join(f", {key.replace('_', '-')}={_plain(value)}" for key, value in values.items())


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float | np.floating) else str(value)


def _brief(value: float) -> str:
    size = abs(value)
    if 10 <= size < 10000:
        return f"{value:.0f}"
    if size >= 0.995:
        return f"{value:.1f}"
    return f"{value:.2f}" if size >= 0.01 else f"{value:.1g}"


def _moments(values: FloatArray) -> tuple[float, float]:
    """The mean and the standard deviation."""
    if not values.size:
        return math.nan, math.nan
    with np.errstate(all="ignore"):
        return float(values.mean(dtype=np.float64)), float(values.std(dtype=np.float64))


def summarize_vector(values: FloatArray) -> str:
    """All of a short vector, or the percentiles of a long one."""
    if values.size < 10:
        return " ".join(["[", *map(_brief, values.tolist()), "]"])
    ordered, last = np.sort(values), values.size - 1
    names = " ".join(",".join(map(str, group)) for group in _PERCENTILE_GROUPS)
    found = " ".join(
        ",".join(_brief(float(ordered[last * percent // 100])) for percent in group)
        for group in _PERCENTILE_GROUPS
    )
    mean, stddev = _moments(values)
    return f"[percentiles({names})=({found}), mean={mean:.3g}, stddev={stddev:.3g}]"


def parameter_stats(
    name: str, values: FloatArray, include_mean: bool = False, include_norms: bool = False
) -> str:
    """The clauses, each led by a comma, that describe a tensor.

    A matrix's norms are followed by its singular values at verbosity 2.
    """
    mean, stddev = _moments(values)
    if include_mean:
        text = f", {name}-{{mean,stddev}}={mean:.4g},{stddev:.4g}"
    else:
        text = f", {name}-rms={math.hypot(mean, stddev):.4g}"
    if include_norms:
        squares = np.square(values, dtype=np.float64)
        text += f", {name}-row-norms={summarize_vector(np.sqrt(squares.sum(1)))}"
        text += f", {name}-col-norms={summarize_vector(np.sqrt(squares.sum(0)))}"
        if log.verbosity() >= 2 and math.isfinite(stddev):
            singular_values = np.linalg.svd(values, compute_uv=False)
            text += f", {name}-singular-values={summarize_vector(singular_values)}"
    return text
