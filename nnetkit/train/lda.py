"""The LDA-like transform at the input of Kaldi's networks, and the statistics that it comes from.

It keeps all dimensions by default. It decorrelates them, and shrinks those that say little about
the class, so that training attends to the others first (Povey, Zhang and Khudanpur, 2015).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError, located
from nnetkit.base.options import option
from nnetkit.io.matrices import MAX_ELEMENTS, unexpected
from nnetkit.io.tokens import Reader, read_object, write_object
from nnetkit.train.egs.sparse import SparseMatrix

_SMOOTHING = 1e-3  # of the mean variance, added where the covariance is singular


@dataclass
class LdaStats:
    counts: FloatArray  # for each class
    sums: FloatArray  # of the features, a row for each class
    scatter: FloatArray  # the sum of the outer products of all features

    @classmethod
    def zeros(cls, num_classes: int, dim: int) -> LdaStats:
        if max(num_classes, dim) * dim > MAX_ELEMENTS:
            raise NnetkitError(f"{num_classes} classes of dimension {dim} are too many to hold")
        return cls(np.zeros(num_classes), np.zeros((num_classes, dim)), np.zeros((dim, dim)))

    def add_frames(self, features: FloatArray, posteriors: SparseMatrix) -> None:
        """`posteriors` has the weight of each class in each row of the features."""
        self._check_shape(posteriors.cols, features.shape[1])
        if not (np.isfinite(features).all() and np.isfinite(posteriors.weights).all()):
            raise NnetkitError("the network's output or the targets hold NaN or infinity")
        features = features.astype(np.float64)
        rows, labels, weights = posteriors.entry_rows, posteriors.labels, posteriors.weights
        self.counts += np.bincount(labels, weights, len(self.counts))
        self.scatter += features.T * np.bincount(rows, weights, len(features)) @ features
        by_class = labels.argsort(kind="stable")
        classes, starts = np.unique(labels[by_class], return_index=True)
        weighted = features[rows[by_class]] * weights[by_class, None]
        self.sums[classes] += np.add.reduceat(weighted, starts)

    def add(self, other: LdaStats) -> None:
        self._check_shape(*other.sums.shape)
        self.counts += other.counts
        self.sums += other.sums
        self.scatter += other.scatter

    def _check_shape(self, num_classes: int, dim: int) -> None:
        if (num_classes, dim) != self.sums.shape:
            raise NnetkitError(
                f"it has {num_classes} classes of dimension {dim}, but what came before has "
                f"{len(self.sums)} of dimension {self.sums.shape[1]}"
            )

    def scatter_of_class_means(self) -> FloatArray:
        """What `scatter` would be if each frame lay at the mean of its class."""
        seen = self.counts != 0
        result: FloatArray = self.sums[seen].T / self.counts[seen] @ self.sums[seen]
        return result


def write_lda_stats(stats: LdaStats, wxfilename: str, binary: bool) -> None:
    """The file holds the scatter around the class means, which loses less in single precision."""
    with write_object(wxfilename, binary) as writer:
        writer.token("<LDAACCS>", "<VECSIZE>")
        writer.int(stats.sums.shape[1])
        writer.token("<NUMCLASSES>")
        writer.int(len(stats.counts))
        writer.token("<ZERO_ACCS>")
        writer.vector(stats.counts.astype(np.float32))
        writer.token("<FIRST_ACCS>")
        writer.matrix(stats.sums.astype(np.float32))
        writer.token("<SECOND_ACCS>")
        writer.packed_matrix((stats.scatter - stats.scatter_of_class_means()).astype(np.float32))
        writer.token("</LDAACCS>")


def _read_stats(reader: Reader) -> LdaStats:
    if reader.peek_token() != "<LDAACCS>":
        raise unexpected(reader, "LDA statistics, as nnet-acc-lda-stats writes them")
    reader.expect("<LDAACCS>", "<VECSIZE>")
    dim = reader.int()
    reader.expect("<NUMCLASSES>")
    num_classes = reader.int()
    reader.expect("<ZERO_ACCS>")
    counts = reader.vector(np.float64)
    reader.expect("<FIRST_ACCS>")
    sums = reader.matrix(np.float64)
    reader.expect("<SECOND_ACCS>")
    scatter = reader.packed_matrix(np.float64)
    reader.expect("</LDAACCS>")
    shapes = counts.shape, sums.shape, scatter.shape
    if not sums.size or shapes != ((num_classes,), (num_classes, dim), (dim, dim)):
        raise reader.error(f"the statistics are not of {num_classes} classes and dimension {dim}")
    if not all(np.isfinite(each).all() for each in (counts, sums, scatter)):
        raise reader.error("the statistics hold NaN or infinity")
    stats = LdaStats(counts.copy(), sums.copy(), scatter)
    stats.scatter = scatter + stats.scatter_of_class_means()
    return stats


def read_lda_stats(rxfilenames: Sequence[str]) -> LdaStats:
    """The sum of the statistics in these files."""
    with read_object(rxfilenames[0]) as reader:
        total = _read_stats(reader)
    for rxfilename in rxfilenames[1:]:
        with read_object(rxfilename) as reader:
            stats = _read_stats(reader)
        with located(reader.source):
            total.add(stats)
    return total


@dataclass
class TransformOptions:
    dim: int = option(-1, "If positive, keep only this many dimensions")
    within_class_factor: float = option(
        0.001, "Each direction's variance is this plus its variance between classes; 1 is plain LDA"
    )
    max_singular_value: float = option(5.0, "If positive, stretch no direction by more than this")
    remove_offset: bool = option(True, "Add a last column that moves the mean to zero")


def within_class_cholesky(stats: LdaStats) -> FloatArray:
    """The lower triangular L for which L @ L.T is the covariance within the classes."""
    count = stats.counts.sum()
    if count <= 0:
        raise NnetkitError("the statistics are of no frames")
    within = (stats.scatter - stats.scatter_of_class_means()) / count
    smoothing = _SMOOTHING * within.trace() / len(within)
    for added in (0, smoothing):
        try:
            return np.linalg.cholesky(within + added * np.eye(len(within)))
        except np.linalg.LinAlgError:
            log.info(f"The covariance within the classes, plus {added:g} I, is singular")
    raise NnetkitError("the features do not vary within their classes")


def estimate_transform(
    stats: LdaStats, cholesky: FloatArray, options: TransformOptions
) -> FloatArray:
    """`cholesky` is the `within_class_cholesky` of the statistics."""
    count, dim = stats.counts.sum(), len(cholesky)
    if options.dim > dim:
        raise UsageError(f"--dim={options.dim} is more than the features' dimension, {dim}")
    if options.within_class_factor < 0:
        raise UsageError("--within-class-factor cannot be negative")
    mean = stats.sums.sum(0) / count
    between = stats.scatter_of_class_means() / count - np.outer(mean, mean)

    # After whitening, every direction has variance 1 within the classes. The axes are then
    # turned so that the variance between the classes falls from the first to the last.
    whitening = np.linalg.inv(cholesky)
    axes, variances, _ = np.linalg.svd(whitening @ between @ whitening.T)
    kept = options.dim if options.dim > 0 else dim
    log.info(
        f"From {count:g} frames; the variance between classes is {variances.sum():g}, "
        f"of which {variances[:kept].sum():g} is kept"
    )
    scales = np.sqrt((options.within_class_factor + variances) / (1 + variances))
    transform: FloatArray = (scales[:, None] * axes.T @ whitening)[:kept]

    if options.max_singular_value > 0:
        left, stretches, right = np.linalg.svd(transform, full_matrices=False)
        if stretches[0] > options.max_singular_value:
            transform = left * np.minimum(stretches, options.max_singular_value) @ right
    if options.remove_offset:
        transform = np.column_stack((transform, -transform @ mean))
    return transform.astype(np.float32)
