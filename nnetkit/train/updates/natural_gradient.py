"""Online natural gradient (Povey, Zhang and Khudanpur, 2015).

The covariance of a stream of row vectors is tracked as a few principal directions over a multiple
of the identity. Multiplying by its smoothed inverse damps those directions; a scale then restores
the norm of the minibatch.
"""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import all_to_host, beside, to_host

_TINY = 1e-10
_LOWEST_RATIO = 5e-4  # of any variance to the largest
_EARLY_STEPS = 10  # which all update the estimate
_HIGHEST_RATE = 0.9


class NotFinite(ArithmeticError):
    """Training met NaN or infinity. The message says where."""


class Settings(NamedTuple):
    rank: int
    alpha: float = 4.0
    update_period: int = 1
    samples_history: float = 2000.0
    minibatches_history: float = 0.0  # if positive, it replaces `samples_history`


class Samples(Protocol):
    """A matrix X, of which the estimator needs only products with its basis B."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def beside(self, values: FloatArray) -> FloatArray:
        """The values in the memory that X is in, which may be a GPU's."""

    def project(self, basis: FloatArray) -> tuple[float, FloatArray]:
        """The sum of squares of X, and of each column of X @ B.T."""

    def correlate(self) -> FloatArray:
        """B @ X.T @ X, for the basis last projected on."""


class ArraySamples:
    def __init__(self, values: FloatArray) -> None:
        self.values = values
        self.shape = len(values), values.shape[1]

    def beside(self, values: FloatArray) -> FloatArray:
        return beside(self.values, values)

    def project(self, basis: FloatArray) -> tuple[float, FloatArray]:
        self._along = self.values @ basis.T
        energy = np.square(self.values).sum(dtype=np.float64)
        energy, along = all_to_host([energy, np.square(self._along).sum(0, dtype=np.float64)])
        return float(energy), along

    def correlate(self) -> FloatArray:
        return self._along.T @ self.values


class Estimate(NamedTuple):
    """The covariance is basis.T @ diag(variances) @ basis + floor * I. It is never changed."""

    basis: FloatArray  # orthonormal rows, beside the samples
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
    estimate: Estimate | None, samples: Samples, settings: Settings, frozen: bool = False
) -> tuple[Preconditioner, Estimate]:
    """The preconditioner for samples of two or more columns, and the estimate after them."""
    estimate = estimate or _first_estimate(samples, settings)
    estimate = estimate._replace(basis=samples.beside(estimate.basis))  # one that was restored
    basis, variances, floor, steps = estimate
    energy, along = _projected(samples, basis)
    smoothed = floor + settings.alpha * (floor + variances.sum() / basis.shape[1])
    kept = smoothed / (smoothed + variances)
    # The bound holds exactly, and keeps rounding in the difference from doing harm.
    left = max(energy - float(along @ (1 - kept * kept)), energy * float(kept.min()) ** 2)
    scale = math.sqrt(energy / left) if left > 0 else 1.0
    is_due = steps <= _EARLY_STEPS or (steps - _EARLY_STEPS) % settings.update_period == 0
    if is_due and not frozen:
        estimate = _updated(estimate, samples, energy, settings)
    damping = beside(basis, (1 - kept).astype(np.float32))
    return Preconditioner(basis, damping, scale), estimate._replace(steps=steps + 1)


def _projected(samples: Samples, basis: FloatArray) -> tuple[float, FloatArray]:
    energy, along = samples.project(basis)
    if not math.isfinite(energy + along.sum()):
        raise NotFinite
    return energy, along


def _first_estimate(samples: Samples, settings: Settings) -> Estimate:
    """A few rounds of subspace iteration, from Kaldi's basis of interleaved combs."""
    rows, dim = samples.shape
    rank = min(settings.rank, dim - 1)
    basis = (np.arange(dim) % rank == np.arange(rank)[:, None]) + 0.1 * np.eye(rank, dim)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    estimate = Estimate(samples.beside(basis.astype(np.float32)), np.full(rank, _TINY), _TINY, 0)
    for _ in range(3 if rows > rank else 1):
        estimate = _updated(estimate, samples, _projected(samples, estimate.basis)[0], settings)
    return estimate


def _updated(old: Estimate, samples: Samples, energy: float, settings: Settings) -> Estimate:
    """One round of subspace iteration on the old covariance mixed with that of the samples."""
    (rows, dim), rank = samples.shape, len(old.basis)
    if settings.minibatches_history > 0:
        rate = min(1 / settings.minibatches_history, 1.0)
    else:
        rate = min(-math.expm1(-rows / settings.samples_history), _HIGHEST_RATE)
    image = np.multiply(samples.correlate(), rate / rows, dtype=np.float64)
    image += beside(image, (1 - rate) * (old.variances + old.floor))[:, None] * old.basis
    gram = to_host(image @ image.T)
    if not np.isfinite(gram).all():
        raise NotFinite
    squares, rotation = np.linalg.eigh(gram)
    sizes = np.sqrt(np.maximum(squares[::-1], ((1 - rate) * old.floor) ** 2 + _TINY**4))
    basis = beside(image, rotation[:, ::-1] / sizes).T @ image
    if squares[0] <= _TINY * squares[-1]:  # the weakest directions are lost in rounding
        basis = beside(image, np.linalg.qr(to_host(basis).T)[0].T)
    trace = rate / rows * energy + (1 - rate) * (dim * old.floor + old.variances.sum())
    floor, lowest = (trace - sizes.sum()) / (dim - rank), max(_TINY, _LOWEST_RATIO * sizes[0])
    variances = np.maximum(sizes - floor, lowest)
    basis = basis.astype(np.float32, order="C")
    return Estimate(basis, variances, float(max(floor, lowest)), old.steps)
