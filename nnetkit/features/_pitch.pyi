import numpy as np

def correlate(
    signal: np.ndarray,
    start: int,
    num_frames: int,
    *,
    length: int,
    shift: int,
    first_lag: int,
    last_lag: int,
    preemphasis: float,
) -> tuple[np.ndarray, np.ndarray]:
    """By frame and lag: the product of frame and shifted frame, and of their energies."""

class Lags:
    """The states of the search. `weights` interpolates to them from the measured lags."""

    def __init__(self, seconds: np.ndarray, weights: np.ndarray) -> None: ...

class LagSearch:
    def __init__(self, lags: Lags, soft_min_f0: float, step_cost: float) -> None: ...
    def add_frames(self, search_nccf: np.ndarray, output_nccf: np.ndarray) -> None: ...
    def redo(self, search_nccf: np.ndarray) -> None:
        """Search all the frames again, with other correlations."""

    def trace_back(self, count: int) -> np.ndarray:
        """(NCCF, pitch) for the last frames of the best path."""

    def count_undecided(self, most: int) -> int:
        """How many of the last frames later ones may still change."""

    def keep_last(self, count: int) -> None: ...
