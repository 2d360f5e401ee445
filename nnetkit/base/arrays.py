"""The array and number types that are used everywhere."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]


def single_precision(value: float) -> float:
    """As Kaldi holds its options and lengths. The last bit decides ties and borderline cases."""
    with np.errstate(over="ignore"):
        return float(np.float32(value))
