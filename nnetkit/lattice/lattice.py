"""Lattices as arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import FloatArray

# A cost is a negated log probability. Label 0 stands for no transition, or no word.
ARC = np.dtype(
    [
        ("source", "<i4"),
        ("target", "<i4"),
        ("transition", "<i4"),
        ("word", "<i4"),
        ("graph_cost", "<f4"),
        ("acoustic_cost", "<f4"),
    ]
)


class Lattice(NamedTuple):
    """An arc for each frame of each path, as a search makes it. State 0 is the start."""

    arcs: NDArray[Any]  # of type ARC, in the order of their sources
    final_costs: FloatArray  # a row for each state: graph and acoustic; infinite if not final
