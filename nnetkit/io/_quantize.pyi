import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import FloatArray

def encode_evenly(values: FloatArray, low: float, span: float, data: NDArray[np.uint8]) -> None: ...
def encode_by_column(
    values: FloatArray, low: float, span: float, data: NDArray[np.uint8]
) -> None: ...
def decode_by_column(
    data: NDArray[np.uint8], low: float, span: float, values: FloatArray
) -> None: ...
