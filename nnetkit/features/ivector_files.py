"""The two models of an i-vector extractor, read into the form that estimation needs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nnetkit.io.matrices import unexpected
from nnetkit.io.tokens import Reader, refuse_converted_line_endings

MAX_IVECTOR_DIM = 2048


class DiagonalGmm(NamedTuple):
    """A frame's log-likelihoods are constants + frame @ linear + frame squared @ quadratic.

    A Gaussian is kept or dropped at a threshold, where the last bit can matter. So the sums
    here are rounded in the order that Kaldi's are.
    """

    constants: np.ndarray
    linear: np.ndarray
    quadratic: np.ndarray

    @property
    def dim(self) -> int:
        return len(self.linear)

    def log_likelihoods(self, frames: np.ndarray) -> np.ndarray:
        result: np.ndarray = frames @ self.linear
        result += self.constants
        result += (frames * frames) @ self.quadratic
        return result


class Subspace(NamedTuple):
    """How an i-vector moves the Gaussians' means; native/ivector.h has the layouts."""

    projections: np.ndarray
    quadratics: np.ndarray
    prior_offset: float


def read_diagonal_gmm(reader: Reader) -> DiagonalGmm:
    if not (reader.accept("<DiagGMM>") or reader.accept("<DiagGMMBegin>")):
        raise unexpected(reader, "a diagonal GMM, such as final.dubm")
    refuse_converted_line_endings(reader)
    if reader.accept("<GCONSTS>"):
        reader.vector()  # they follow from the rest
    reader.expect("<WEIGHTS>")
    shares = reader.vector(np.float64)
    reader.expect("<MEANS_INVVARS>")
    scaled_means = reader.matrix(np.float64)
    reader.expect("<INV_VARS>")
    precisions = reader.matrix(np.float64)
    if not reader.accept("<DiagGMMEnd>"):
        reader.expect("</DiagGMM>")
    if not 0 < len(shares) == len(precisions) or scaled_means.shape != precisions.shape:
        raise reader.error("the GMM's weights, means and variances differ in size")
    with np.errstate(all="ignore"):
        log_shares, log_precisions = (np.log(each).astype("f4") for each in (shares, precisions))
        constants = log_shares + np.float32(-np.log(2 * np.pi) * precisions.shape[1] / 2)
        for term in ((log_precisions - scaled_means**2 / precisions) / 2).T:
            constants = (constants + term).astype(np.float32)
        weights = np.array([scaled_means.T, -precisions.T / 2], np.float32, order="C")
    if not (np.isfinite(weights).all() and np.isfinite(constants.max())):
        raise reader.error("the GMM has NaN, infinity, or a negative weight or variance")
    return DiagonalGmm(constants, *weights)


def read_subspace(reader: Reader) -> Subspace:
    if not reader.accept("<IvectorExtractor>"):
        raise unexpected(reader, "an i-vector extractor, such as final.ie")
    refuse_converted_line_endings(reader)
    reader.expect("<w>")
    if reader.matrix().size:
        raise reader.error("online i-vectors need an extractor trained with --use-weights=false")
    reader.expect("<w_vec>")
    reader.vector()
    reader.expect("<M>")
    bases = [reader.matrix(np.float64) for _ in range(reader.count("the list of Gaussians"))]
    if len({basis.shape for basis in bases}) != 1 or not 0 < bases[0].shape[1] <= MAX_IVECTOR_DIM:
        raise reader.error(f"the Gaussians need one i-vector dimension, up to {MAX_IVECTOR_DIM}")
    feature_dim, dim = bases[0].shape
    lower = np.flatnonzero(np.tri(dim, dtype=bool))
    projections = np.empty((len(bases), feature_dim, dim), np.float32)
    quadratics = np.empty((len(bases), len(lower)), np.float32)
    reader.expect("<SigmaInv>")
    for number, basis in enumerate(bases):
        precision = reader.packed_matrix(np.float64)
        if len(precision) != feature_dim:
            raise reader.error(f"a variance has dimension {len(precision)}, not {feature_dim}")
        with np.errstate(all="ignore"):
            projections[number] = projection = precision @ basis
            quadratics[number] = (basis.T @ projection).take(lower)
    reader.expect("<IvectorOffset>")
    prior_offset = reader.double()
    reader.expect("</IvectorExtractor>")
    if not (np.isfinite(quadratics).all() and np.isfinite(prior_offset)):
        raise reader.error("the extractor holds NaN or infinity")
    return Subspace(projections, quadratics, prior_offset)
