"""Online natural gradient (Povey, Zhang and Khudanpur, 2015).

The covariance of a stream of row vectors is tracked as a few principal directions over a multiple
of the identity. Multiplying by its smoothed inverse damps those directions; a scale then restores
the norm of the minibatch.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import all_to_host, to_device_of, to_host

_TINY = 1e-10
_LOWEST_RATIO = 5e-4  # of any variance to the largest
_EARLY_STEPS = 10  # which all update the estimate
_HIGHEST_RATE = 0.9
_ROUNDING = 6e-8  # of each addition in float32, relative to the sum
_TOLERANCE = 0.01  # of the energy after damping, at the worst; the scale's error is half of that


class NotFinite(ArithmeticError):
    """Training met NaN or infinity. The message says where."""


class EstimatorSettings(NamedTuple):
    rank: int
    alpha: float = 4.0  # times the mean variance is added to every direction's
    update_period: int = 1  # in minibatches
    samples_history: float = 2000.0  # the time constant of forgetting
    minibatches_history: float = 0.0  # if positive, it replaces `samples_history`


class Samples(Protocol):
    """A matrix X, of which the estimator mostly needs only products with its basis B."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def to_own_device(self, values: FloatArray) -> FloatArray:
        """The values in the memory that X is in, which may be a GPU's."""

    def project(self, basis: FloatArray) -> tuple[float, FloatArray]:
        """The sum of squares of X, called its energy, and that of each column of X @ B.T."""

    def correlate(self) -> FloatArray:
        """B @ X.T @ X in a new array, for the basis last projected on."""

    def copy(self) -> FloatArray:
        """X in a new array."""


class ArraySamples:
    def __init__(self, values: FloatArray) -> None:
        self.values = values
        self.shape = len(values), values.shape[1]

    def to_own_device(self, values: FloatArray) -> FloatArray:
        return to_device_of(self.values, values)

    def project(self, basis: FloatArray) -> tuple[float, FloatArray]:
        self._projection = self.values @ basis.T
        energy = np.square(self.values).sum(dtype=np.float64)
        projection_squares = np.square(self._projection).sum(0, dtype=np.float64)
        energy, projection_squares = all_to_host([energy, projection_squares])
        return float(energy), projection_squares

    def correlate(self) -> FloatArray:
        return self._projection.T @ self.values

    def copy(self) -> FloatArray:
        return self.values.copy()


class Estimate(NamedTuple):
    """The covariance is basis.T @ diag(variances) @ basis + floor * I. It is never changed."""

    basis: FloatArray  # orthonormal rows, on the device of the samples
    variances: FloatArray
    floor: float
    steps: int


class Preconditioner(NamedTuple):
    """scale * (I - basis.T @ diag(damping) @ basis)."""

    basis: FloatArray
    damping: FloatArray
    scale: float

    def damp_rows(self, matrix: FloatArray) -> None:
        """Multiply from the right, in place and without the scale."""
        matrix -= (matrix @ self.basis.T * self.damping) @ self.basis

    def damp_columns(self, matrix: FloatArray) -> None:
        matrix -= self.basis.T @ (self.basis @ matrix * self.damping[:, None])


def precondition(
    estimate: Estimate | None, samples: Samples, settings: EstimatorSettings, frozen: bool = False
) -> tuple[Preconditioner, Callable[[], Estimate]]:
    """The preconditioner for samples of two or more columns, and a call for the next estimate.

    That call no longer needs the samples, so it may be made later, and by another thread.
    """
    basis, variances, floor, steps = estimate or _first_estimate(samples, settings)
    basis = samples.to_own_device(basis)  # a restored one is on the host
    energy, energy_by_direction = _projected(samples, basis)

    smoothed_floor = floor + settings.alpha * (floor + variances.sum() / basis.shape[1])
    gains = smoothed_floor / (smoothed_floor + variances)  # of each direction; all others keep 1
    damping = to_device_of(basis, (1 - gains).astype(np.float32))
    preconditioner = Preconditioner(basis, damping, 1.0)

    energy_after = energy - float(energy_by_direction @ (1 - gains * gains))
    if _TOLERANCE * energy_after < _ROUNDING * basis.shape[1] * energy:
        # So little is left that the difference may be mostly the rounding of the projections.
        damped = samples.copy()
        preconditioner.damp_rows(damped)
        energy_after = float(np.square(damped, out=damped).sum(dtype=np.float64))
    if energy_after > 0:
        preconditioner = preconditioner._replace(scale=math.sqrt(energy / energy_after))

    kept = Estimate(basis, variances, floor, steps + 1)
    is_due = steps <= _EARLY_STEPS or (steps - _EARLY_STEPS) % settings.update_period == 0
    if frozen or not is_due:
        return preconditioner, lambda: kept
    correlation = samples.correlate()
    return preconditioner, partial(_updated, kept, correlation, samples.shape[0], energy, settings)


def _projected(samples: Samples, basis: FloatArray) -> tuple[float, FloatArray]:
    energy, energy_by_direction = samples.project(basis)
    if not math.isfinite(energy + energy_by_direction.sum()):
        raise NotFinite
    return energy, energy_by_direction


def _first_estimate(samples: Samples, settings: EstimatorSettings) -> Estimate:
    """A few rounds of subspace iteration, from a basis whose rows take the columns in turn."""
    rows, dim = samples.shape
    rank = min(settings.rank, dim - 1)
    basis = (np.arange(dim) % rank == np.arange(rank)[:, None]) + 0.1 * np.eye(rank, dim)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    estimate = Estimate(
        samples.to_own_device(basis.astype(np.float32)), np.full(rank, _TINY), _TINY, 0
    )
    for _ in range(3 if rows > rank else 1):
        energy, _ = _projected(samples, estimate.basis)
        estimate = _updated(estimate, samples.correlate(), rows, energy, settings)
    return estimate


def _updated(
    old: Estimate, correlation: FloatArray, rows: int, energy: float, settings: EstimatorSettings
) -> Estimate:
    """One round of subspace iteration on the old covariance mixed with that of the samples."""
    rank, dim = old.basis.shape
    if settings.minibatches_history > 0:
        rate = min(1 / settings.minibatches_history, 1.0)
    else:
        rate = min(-math.expm1(-rows / settings.samples_history), _HIGHEST_RATE)

    # The old basis times the mixed covariance, of which the samples have the share `rate`.
    image = np.multiply(correlation, rate / rows, dtype=np.float64)
    image += to_device_of(image, (1 - rate) * (old.variances + old.floor))[:, None] * old.basis

    # Its singular vectors are the new basis. They come from the small Gram matrix.
    gram = to_host(image @ image.T)
    if not np.isfinite(gram).all():
        raise NotFinite
    eigenvalues, rotation = np.linalg.eigh(gram)  # the smallest comes first
    singular_values = np.sqrt(
        np.maximum(eigenvalues[::-1], ((1 - rate) * old.floor) ** 2 + _TINY**4)
    )
    basis = to_device_of(image, rotation[:, ::-1] / singular_values).T @ image
    if eigenvalues[0] <= _TINY * eigenvalues[-1]:  # the weakest directions are lost in rounding
        basis = to_device_of(image, np.linalg.qr(to_host(basis).T)[0].T)

    # What the basis does not explain is spread evenly over the other directions.
    trace = rate / rows * energy + (1 - rate) * (dim * old.floor + old.variances.sum())
    floor = (trace - singular_values.sum()) / (dim - rank)
    lowest = max(_TINY, _LOWEST_RATIO * singular_values[0])
    variances = np.maximum(singular_values - floor, lowest)
    basis = basis.astype(np.float32, order="C")
    return Estimate(basis, variances, float(max(floor, lowest)), old.steps)
