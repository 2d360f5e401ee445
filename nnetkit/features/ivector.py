"""Online i-vectors: every few frames, an estimate from the speaker's audio up to there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nnetkit.base.errors import NnetkitError, UsageError, located
from nnetkit.base.options import ignored_option, option
from nnetkit.features import _ivector, transforms
from nnetkit.features.checks import check_finite
from nnetkit.features.ivector_files import read_diagonal_gmm, read_subspace
from nnetkit.features.windowed_cmvn import OnlineCmvn, OnlineCmvnOptions, check_global_stats
from nnetkit.io.conf_file import ConfFile
from nnetkit.io.holders import DOUBLE_MATRIX, MATRIX
from nnetkit.io.scripts import read_value
from nnetkit.io.tokens import read_object

PITCH_DIM = 3  # columns that some recipes append, and that the extractor does not see
FILE_OPTIONS = (
    "lda_matrix",
    "global_cmvn_stats",
    "cmvn_config",
    "splice_config",
    "diag_ubm",
    "ivector_extractor",
)

_BLOCK_FRAMES = 512
_SOLVER_STEPS = 15  # part of the answer: Kaldi stops here, converged or not


@dataclass
class IvectorOptions:
    lda_matrix: str = option("", "The transform of spliced frames, usually final.mat")
    global_cmvn_stats: str = option("", "Statistics that start off the CMVN, global_cmvn.stats")
    cmvn_config: str = option("", "File of apply-cmvn-online options, usually online_cmvn.conf")
    splice_config: str = option("", "File of splice-feats options, usually splice.conf")
    diag_ubm: str = option("", "The GMM that aligns the frames, usually final.dubm")
    ivector_extractor: str = option("", "The extractor, usually final.ie")
    online_cmvn_iextractor: bool = option(False, "Normalize the extractor's input like the GMM's")
    ivector_period: int = option(10, "Frames from one i-vector to the next")
    num_gselect: int = option(5, "Most Gaussians that a frame is shared among")
    min_post: float = option(0.025, "Smallest share of a frame that a Gaussian keeps")
    posterior_scale: float = option(0.1, "What one frame counts for")
    max_count: float = option(0.0, "Scaled count beyond which the prior grows too; 0 is no limit")
    max_remembered_frames: float = option(1000.0, "Most frames' worth kept between utterances")
    greedy_ivector_extractor: bool = option(False, "Estimate every row from the whole utterance")
    use_most_recent_ivector: bool = ignored_option(True, "it is for Kaldi's online decoders")

    def check(self) -> None:
        for name in FILE_OPTIONS:
            if not getattr(self, name):
                raise UsageError(
                    f"--{name.replace('_', '-')} is not set; it usually comes from "
                    "--config=conf/ivector_extractor.conf"
                )
        for holds, rule in (
            (self.ivector_period > 0, "--ivector-period must be at least 1"),
            (self.num_gselect > 0, "--num-gselect must be at least 1"),
            (0 <= self.min_post < 0.5, "--min-post must be at least 0 and below 0.5"),
            (0 < self.posterior_scale <= 1, "--posterior-scale must be above 0 and at most 1"),
            (self.max_remembered_frames >= 0, "--max-remembered-frames cannot be negative"),
        ):
            if not holds:
                raise UsageError(rule)


def read_ivector_options(rxfilename: str) -> IvectorOptions:
    return ConfFile.read(rxfilename).fill(IvectorOptions())


@dataclass
class Speaker:
    """What one utterance hands on to the next."""

    cmvn: OnlineCmvn
    stats: np.ndarray  # the count, the linear term and the quadratic term, without the prior


class IvectorExtractor:
    """Holds the models, and no state: one object serves many speakers and threads."""

    def __init__(self, options: IvectorOptions, allow_commands: bool = False) -> None:
        options.check()
        self.options = options
        self._cmvn = ConfFile.read(options.cmvn_config, allow_commands).fill(OnlineCmvnOptions())
        # An extractor's own folder has splice_opts, in which the options share a line.
        splice_conf = ConfFile.read(options.splice_config, allow_commands, shared_lines=True)
        self.splice = splice_conf.fill(transforms.SpliceOptions())
        self._lda = read_value(options.lda_matrix, MATRIX, allow_commands)
        self._global_stats = read_value(options.global_cmvn_stats, DOUBLE_MATRIX, allow_commands)
        with read_object(options.diag_ubm, allow_commands) as reader:
            self._gmm = read_diagonal_gmm(reader)
        with read_object(options.ivector_extractor, allow_commands) as reader:
            self._subspace = read_subspace(reader)
        self.feature_dim: int = self._global_stats.shape[1] - 1
        self.dim: int = self._subspace.projections.shape[2]
        self._check_parts()

    def _check_parts(self) -> None:
        options, (rows, columns) = self.options, self._lda.shape
        with located(options.cmvn_config):
            self._cmvn.check()
        with located(options.splice_config):
            self.splice.check()
        with located(options.global_cmvn_stats):
            check_global_stats(self._global_stats, self._cmvn)
        check_finite(self._lda, options.lda_matrix)
        if columns - self.feature_dim * self.splice.width not in (0, 1):
            raise NnetkitError(
                f"{options.lda_matrix} has {columns} columns, but {options.splice_config} joins "
                f"{self.splice.width} frames of dimension {self.feature_dim}"
            )
        n_gaussians, dim, _ = self._subspace.projections.shape
        if not rows == self._gmm.dim == dim or n_gaussians != len(self._gmm.constants):
            raise NnetkitError(
                f"the files are from different extractors: {options.lda_matrix} gives dimension "
                f"{rows}, {options.diag_ubm} has {len(self._gmm.constants)} Gaussians of dimension "
                f"{self._gmm.dim}, and {options.ivector_extractor} has {n_gaussians} of {dim}"
            )

    def new_speaker(self) -> Speaker:
        stats = np.zeros(1 + self.dim + self._subspace.quadratics.shape[1])
        return Speaker(OnlineCmvn(self._cmvn, self._global_stats), stats)

    def __call__(
        self,
        features: np.ndarray,
        speaker: Speaker | None = None,
        weights: np.ndarray | None = None,
        repeat: bool = False,
    ) -> np.ndarray:
        """A row for every `ivector_period` frames of raw features, or with `repeat` for each.

        `speaker` is updated. `weights` say how much each frame counts.
        """
        period, n_frames = self.options.ivector_period, len(features)
        if not n_frames:
            return np.empty((0, self.dim), np.float32)
        features = self._checked(features)
        speaker = speaker or self.new_speaker()
        weights = np.ascontiguousarray(np.ones(n_frames) if weights is None else weights, "f4")
        if weights.shape != (n_frames,):
            raise NnetkitError(f"there are {weights.size} weights for {n_frames} frames")
        check_finite(weights, "the weights")
        greedy = self.options.greedy_ivector_extractor
        ends = range(n_frames, n_frames + 1) if greedy else range(1, n_frames + 1, period)
        # Kaldi never reads the frames after the last row, so the speaker does not learn them.
        blocks = self._blocks(features, weights, speaker.cmvn, n_frames if repeat else ends[-1])
        rows = np.empty((len(range(0, n_frames, period)), self.dim), np.float32)
        rows[:] = list(self._estimates(blocks, ends, speaker.stats))
        check_finite(rows, "the i-vectors; the features or weights are out of range")
        self._forget(speaker)
        return rows[np.arange(n_frames) // period] if repeat else rows

    def _checked(self, features: np.ndarray) -> np.ndarray:
        if features.ndim != 2 or features.shape[1] - self.feature_dim not in (0, PITCH_DIM):
            raise NnetkitError(
                f"the features have dimension {features.shape[-1]}, but the i-vector extractor "
                f"needs {self.feature_dim}; make them with the model's own feature config"
            )
        check_finite(features)
        return np.ascontiguousarray(features[:, : self.feature_dim], np.float32)

    def _blocks(
        self, features: np.ndarray, weights: np.ndarray, cmvn: OnlineCmvn, n_frames: int
    ) -> Iterator[tuple[int, int, _ivector.Frames]]:
        splice = self.splice
        raw, normalized = (
            transforms.windows(
                transforms.padded(each, splice.left_context, splice.right_context), splice.width
            )
            for each in (features, cmvn.accept(features))
        )
        for start in range(0, n_frames, _BLOCK_FRAMES):
            end = min(start + _BLOCK_FRAMES, n_frames)
            rows = slice(start, end)
            yield start, end, self.assign_to_gaussians(raw[rows], normalized[rows], weights[rows])

    def assign_to_gaussians(
        self, raw: np.ndarray, normalized: np.ndarray, weights: np.ndarray
    ) -> _ivector.Frames:
        """Spliced frames, each shared among its likeliest Gaussians."""
        options = self.options
        inputs = transforms.transform(normalized, self._lda)
        likelihoods = self._gmm.log_likelihoods(inputs)
        if not options.online_cmvn_iextractor:
            inputs = transforms.transform(raw, self._lda)
        return _ivector.Frames(
            self._subspace.projections,
            self._subspace.quadratics,
            inputs,
            likelihoods,
            weights,
            width=min(options.num_gselect, likelihoods.shape[1]),
            min_post=options.min_post,
            scale=options.posterior_scale,
        )

    def prior_mean(self) -> np.ndarray:
        mean = np.zeros(self.dim)
        mean[0] = self._subspace.prior_offset
        return mean

    def _estimates(
        self, blocks: Iterator[tuple[int, int, _ivector.Frames]], ends: range, stats: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Add the frames to `stats`, and estimate whenever their number is one of `ends`."""
        prior_mean = self.prior_mean()
        ivector, upcoming = prior_mean.copy(), iter(ends)
        stop = next(upcoming)
        for start, end, frames in blocks:
            done = start
            while done < stop <= end:
                frames.add_to(stats, done - start, stop - start)
                if stats[0] > 0:
                    self.improve(ivector, stats)
                else:
                    ivector[:] = prior_mean
                yield ivector - prior_mean
                done, stop = stop, next(upcoming, 0)
            frames.add_to(stats, done - start, end - start)

    def improve(self, ivector: np.ndarray, stats: np.ndarray) -> None:
        limit, offset = self.options.max_count, self._subspace.prior_offset
        prior = max(stats[0] / limit, 1.0) if limit > 0 else 1.0
        if _ivector.improve(ivector, stats, prior, offset, _SOLVER_STEPS):
            return
        if not np.isfinite(stats).all():
            raise NnetkitError("the features or weights are too large to estimate an i-vector")
        quadratic, lower = np.empty((self.dim, self.dim)), np.tri(self.dim, dtype=bool)
        quadratic[lower] = quadratic.T[lower] = stats[1 + self.dim :]
        linear = stats[1 : 1 + self.dim].copy()
        linear[0] += prior * offset
        ivector[:] = np.linalg.lstsq(quadratic + prior * np.eye(self.dim), linear, rcond=None)[0]

    def _forget(self, speaker: Speaker) -> None:
        most = self.options.max_remembered_frames
        speaker.cmvn.end_utterance(most)
        if speaker.stats[0] > most * self.options.posterior_scale:
            speaker.stats *= most * self.options.posterior_scale / speaker.stats[0]
