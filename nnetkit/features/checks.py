"""What features must satisfy before anything is computed from them."""

from __future__ import annotations

import numpy as np

from nnetkit.base.errors import NnetkitError


def check_finite(values: np.ndarray, what: str = "the features") -> None:
    finite = np.isfinite(values)
    if not finite.all():
        row = np.argwhere(~finite)[0, 0]
        raise NnetkitError(f"there is NaN or infinity in row {row} of {what}")
