"""`stats` is one array: the count, the linear term, and the quadratic term's lower triangle."""

import numpy as np

class Frames:
    """Frames, each shared among its likeliest Gaussians."""

    def __init__(
        self,
        projections: np.ndarray,
        quadratics: np.ndarray,
        features: np.ndarray,
        likelihoods: np.ndarray,
        weights: np.ndarray,
        *,
        width: int,
        min_post: float,
        scale: float,
    ) -> None: ...
    def add_to(self, stats: np.ndarray, start: int, end: int) -> None: ...

def improve(
    ivector: np.ndarray, stats: np.ndarray, prior: float, offset: float, n_steps: int
) -> bool:
    """Take conjugate gradient steps in place; if they raise the residual, take none and say so."""
