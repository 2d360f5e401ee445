"""Kaldi's (n, t, x) row labels, packed into one int64 each.

Packed values sort as Kaldi's do (by t, then x, then n), so a set of them is a sorted array.
From the highest bit down come t, x and n. A bias makes t and x positive, and a t field of 0 marks
a blank (padding) row.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnetkit.base.arrays import BoolArray, IntArray
from nnetkit.base.errors import NnetkitError

Indexes = NDArray[np.int64]

NO_TIME = -(2**31)  # the t of a padding row: Kaldi's kNoTime

_N_BITS, _X_BITS, _T_BITS = 20, 17, 26
_T_SHIFT = _N_BITS + _X_BITS
_T_BIAS, _X_BIAS = 1 << (_T_BITS - 1), 1 << (_X_BITS - 1)

MAX_N, MAX_X, MAX_T = (1 << _N_BITS) - 1, _X_BIAS - 1, _T_BIAS - 1
EMPTY: Indexes = np.empty(0, np.int64)


def _check_range(name: str, values: Indexes, lowest: int, highest: int) -> None:
    if values.size and not lowest <= values.min() <= values.max() <= highest:
        bad = values.min() if values.min() < lowest else values.max()
        raise NnetkitError(f"index {name}={bad} is outside the limits, {lowest} to {highest}")


def _time_bits(t: ArrayLike) -> Indexes | int:
    if isinstance(t, int) and (t == NO_TIME or abs(t) <= MAX_T):
        return 0 if t == NO_TIME else (t + _T_BIAS) << _T_SHIFT
    ts = np.asarray(t, np.int64)
    blank = ts == NO_TIME
    _check_range("t", ts[~blank], -MAX_T, MAX_T)
    return np.where(blank, 0, ts + _T_BIAS) << _T_SHIFT


def pack(n: ArrayLike = 0, t: ArrayLike = 0, x: ArrayLike = 0) -> Indexes:
    """Indexes from their broadcast parts, as a flat array."""
    ns, xs = np.asarray(n, np.int64), np.asarray(x, np.int64)
    _check_range("n", ns, 0, MAX_N)
    _check_range("x", xs, -MAX_X, MAX_X)
    return np.ravel(_time_bits(t) | ((xs + _X_BIAS) << _N_BITS) | ns)


def grid(times: ArrayLike, num_sequences: int = 1) -> Indexes:
    """Every one of `times` for each sequence, with n varying fastest."""
    return pack(np.arange(num_sequences), np.reshape(times, (-1, 1)))


def n_of(indexes: Indexes) -> Indexes:
    return indexes & MAX_N


def x_of(indexes: Indexes) -> Indexes:
    return ((indexes >> _N_BITS) & ((1 << _X_BITS) - 1)) - _X_BIAS


def t_of(indexes: Indexes) -> Indexes:
    stored = indexes >> _T_SHIFT
    return np.where(stored == 0, NO_TIME, stored - _T_BIAS)


def is_blank(indexes: Indexes) -> BoolArray:
    return indexes < (1 << _T_SHIFT)


def with_t(indexes: Indexes, t: ArrayLike) -> Indexes:
    return ((indexes & ((1 << _T_SHIFT) - 1)) | _time_bits(t)).ravel()


def with_x(indexes: Indexes, x: ArrayLike) -> Indexes:
    return pack(n_of(indexes), t_of(indexes), x)


def shifted(indexes: Indexes, t: int, x: int = 0) -> Indexes:
    """The indexes, none of them blank, moved by t and x. Their order is kept."""
    if x:
        return pack(n_of(indexes), t_of(indexes) + t, x_of(indexes) + x)
    if not t or not indexes.size:
        return indexes
    extreme = (int(indexes.max() if t > 0 else indexes.min()) >> _T_SHIFT) - _T_BIAS + t
    if abs(extreme) > MAX_T:
        _check_range("t", np.array([extreme]), -MAX_T, MAX_T)
    return indexes + (t << _T_SHIFT)


def unique(indexes: Indexes) -> Indexes:
    """The sorted set. Most inputs are a few sorted runs, which a stable sort merges cheaply."""
    ordered = np.sort(indexes, kind="stable")
    if ordered.size < 2:
        return ordered
    return ordered[np.concatenate(([True], ordered[1:] != ordered[:-1]))]


def union(sets: Sequence[Indexes]) -> Indexes:
    return unique(np.concatenate(sets)) if len(sets) else EMPTY


def contains(sorted_set: Indexes, wanted: Indexes) -> BoolArray:
    if not sorted_set.size:
        return np.zeros(wanted.shape, bool)
    found: BoolArray = sorted_set.take(sorted_set.searchsorted(wanted), mode="clip") == wanted
    return found


def positions(rows: Indexes, wanted: Indexes) -> IntArray:
    """Where each wanted index stands in `rows`, which may be in any order; -1 if absent."""
    if not rows.size:
        return np.full(wanted.shape, -1)
    order = rows.argsort(kind="stable")
    found = order.take(rows.searchsorted(wanted, sorter=order), mode="clip")
    return np.where(rows[found] == wanted, found, -1)
