import numpy as np

class FilterBank:
    """Frames, transforms and filters a signal. A filter has one weight for each FFT bin."""

    def __init__(
        self,
        window: np.ndarray,
        filters: np.ndarray,
        *,
        shift: int,
        dither: float,
        preemphasis: float,
        remove_mean: bool,
        raw_energy: bool,
        use_power: bool,
    ) -> None: ...
    def energies(
        self, samples: np.ndarray, start: int, first_frame: int, n_frames: int, seed: int
    ) -> np.ndarray:
        """A row for each frame from samples[start] on: the filters' outputs, then its energy."""

def project(rows: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """A matrix product in which a row's bits do not depend on the rows beside it."""
