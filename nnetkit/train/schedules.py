"""How the dropout proportion and the learning rate change over a training run."""

from __future__ import annotations

from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import UsageError, quoted
from nnetkit.nnet.network import Nnet
from nnetkit.train.members import members


class DropoutSchedule:
    """Kaldi's form: `0,0@0.2,0.5@0.5,0` is values at fractions of the run, joined by lines.

    A middle value without a fraction is at 0.5. Words such as `lstm*=0,0.3,0` apply to the
    components whose names match, and later words override earlier ones.
    """

    def __init__(self, text: str) -> None:
        self._curves: list[tuple[str, list[float], list[float]]] = []
        for word in text.split():
            pattern, _, curve = word.rpartition("=")
            try:
                self._curves.append((pattern or "*", *_points(curve)))
            except ValueError:
                raise UsageError(
                    f"bad dropout schedule {quoted(word)}: expected proportions from 0 to 1 at "
                    "rising fractions of the run, as in 0,0@0.2,0.5@0.5,0"
                ) from None

    def apply(self, nnet: Nnet, fraction: float) -> None:
        for pattern, fractions, values in self._curves:
            value = float(np.float32(np.interp(fraction, fractions, values)))
            for component in _matching(nnet, pattern):
                component.dropout_proportion = value

    def warn_if_unused(self, nnet: Nnet) -> None:
        for pattern, _, _ in self._curves:
            if not _matching(nnet, pattern):
                log.warn(f"the dropout schedule for {quoted(pattern)} matches no dropout component")


def _matching(nnet: Nnet, pattern: str) -> list[Any]:
    return [
        component
        for (owner, _), component in members(nnet).items()
        if hasattr(component, "dropout_proportion") and fnmatchcase(owner, pattern)
    ]


def _points(curve: str) -> tuple[list[float], list[float]]:
    """The fractions of the run, and the value at each."""
    first, *middle, last = curve.split(",")
    fractions, values = [0.0], [float(first)]
    for point in middle:
        value, _, fraction = point.partition("@")
        fractions.append(float(fraction or 0.5))
        values.append(float(value))
    fractions.append(1.0)
    values.append(float(last))
    if not (all(a <= b for a, b in pairwise(fractions)) and all(0 <= v <= 1 for v in values)):
        raise ValueError
    return fractions, values


def decayed_rate(initial: float, final: float, fraction: float) -> float:
    """Kaldi's exponential decay of the learning rate."""
    return float(initial * (final / initial) ** fraction)
